//! The names that kernel authors give to operations, tensors and sizes. All are in lower case.

use kernelmark_core::patterns::{Pattern, find};

/// The first pattern with a word that is part of the name.
const PATTERNS: [(&str, &str); 10] = [
    ("rms_norm", "rms"),
    ("layer_norm", "layernorm layer_norm"),
    ("attention", "attention attn"),
    ("softmax", "softmax soft_max"),
    ("glu", "glu"),
    ("gelu", "gelu"),
    ("gemv", "gemv matvec mat_vec"),
    ("matmul", "gemm matmul mat_mul mul_mat mmul mmult matrix_mul matrixmul"),
    ("linear", "linear"),
    ("saxpy", "axpy"),
];

const TENSORS: [(&str, &str); 12] = [
    ("out", "out output o dst dest y c result res xout"),
    ("x", "x inp input in src src1 a vec"),
    ("gate", "gate src0 a"),
    ("gamma", "gamma weight w g scale"),
    ("beta", "beta bias b shift"),
    ("bias", "bias"),
    ("a", "a lhs inp x src0"),
    ("b", "b rhs weight w src1"),
    ("w", "w weight b"),
    ("query", "query q"),
    ("key", "key k"),
    ("value", "value v"),
];

const LENGTHS: &str = "size len length count num numel nelem num_elements elements";

/// Each expression with the names that it is passed for. It applies to a pattern that has its keys,
/// and the first that applies wins.
const INTEGERS: [(&str, &str); 17] = [
    ("m", "rows t"),
    ("k", "lda c"),
    ("n", "ldb ldc cols oc"),
    ("rows", "nrows num_rows n_rows m t tokens batch outer ne1"),
    ("cols", "ncols num_cols n_cols n c d dim hidden channels ne0 stride ld"),
    ("cols", LENGTHS),
    ("rows * cols", "ne"),
    ("n", "ne ne0"),
    ("n", LENGTHS),
    ("heads", "h nh n_heads num_heads"),
    ("kv_len", "n t seq_len seqlen"),
    ("dim", "d head_dim head_size hs"),
    ("ta", "transa trans_a"),
    ("tb", "transb trans_b"),
    ("threads", "nthreads num_threads n_threads nth"),
    ("1", "b batch ne1 ne2 ne3 incx incy"),
    ("256", "block_size blocksize"),
];

fn has(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| word == name)
}

pub fn pattern_named(name: &str) -> Option<&'static Pattern> {
    let name = name.to_lowercase();
    find(PATTERNS.iter().find(|(_, words)| words.split(' ').any(|word| name.contains(word)))?.0)
        .ok()
}

/// A product with weights is a model's layer, which keeps them with a row for each output.
pub fn refine<'a>(
    pattern: &'static Pattern,
    mut parameters: impl Iterator<Item = &'a str>,
) -> &'static Pattern {
    let is_layer = pattern.name == "matmul"
        && parameters.any(|name| has("w weight weights", &name.to_lowercase()));
    find("linear").ok().filter(|_| is_layer).unwrap_or(pattern)
}

/// Whether a parameter of this name is likely to be that tensor.
pub fn names_tensor(name: &str, tensor: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.trim_matches('_').trim_start_matches("d_").trim_end_matches("_ptr");
    name == tensor || TENSORS.iter().any(|(known, words)| *known == tensor && has(words, name))
}

/// What to pass for an integer of this name.
pub fn integer(name: &str, pattern: &Pattern) -> Option<&'static str> {
    let name = name.to_lowercase();
    let has_key = |word: &str| pattern.key_names().any(|key| key == word);
    let is_usable = |expression: &str| {
        expression
            .split(" * ")
            .all(|word| has_key(word) || word == "threads" || word.parse::<u32>().is_ok())
    };
    let listed =
        INTEGERS.iter().find(|(expression, words)| has(words, &name) && is_usable(expression));
    // A stride that ends in 0 is between neighbours, and in 1 between rows. Later sides have one element, so any will do.
    let stride = || match (name.ends_with('1') && has_key("cols"), has_key("cols")) {
        _ if name.ends_with('0') => "1",
        (true, _) => "cols",
        (_, true) => "rows * cols",
        _ => "n",
    };
    (pattern.keys.iter().map(|key| key.0).find(|key| *key == name))
        .or(listed.map(|(expression, _)| *expression))
        .or(name.starts_with("offset").then_some("0"))
        .or((name.ends_with("_ne0") && has_key("cols")).then_some("cols"))
        .or(name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("ne").then_some("1"))
        .or((name.starts_with("stride") && (has_key("cols") || has_key("n"))).then(stride))
}

/// What to pass for a real of this name.
pub fn real(name: &str, pattern: Option<&Pattern>) -> &'static str {
    let has_key = |word: &str| pattern.is_some_and(|it| it.key_names().any(|key| key == word));
    match &*name.to_lowercase() {
        name if name.starts_with("eps") && has_key("eps") => "eps",
        name if name.starts_with("eps") => "1e-5",
        _ if has_key("alpha") => "alpha",
        name if name.contains("scale") && has_key("dim") => "1 / sqrt(dim)",
        name if name.contains("scale") || name == "alpha" => "1",
        _ => "0",
    }
}
