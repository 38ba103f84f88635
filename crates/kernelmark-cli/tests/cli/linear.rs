//! The `linear` pattern: its weight formats, and kernels that round their activations to 8 bits.

use kernelmark::{DType, Status};

use super::Folder;

fn formats() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| dtype.is_for_weights())
}

/// q4_0 or q8_0 weights by 8-bit activations with f16 scales, as ggml multiplies them.
const INT8: &str = r#"// [kernelmark]
// pattern = "linear"
// entry = "linear"
// args = ["x", "w", "out", "m", "n", "k", "weights == 'q4_0'"]
// precision = "int8"
// assumes = ["finite"]
// flags = ["-O1"]

#include <math.h>
#define BLOCK 32

static float from_half(const unsigned char *p) {
    int exponent = p[1] >> 2 & 31, mantissa = (p[1] & 3) << 8 | p[0];
    float size = exponent ? ldexpf(1024 + mantissa, exponent - 25) : ldexpf(mantissa, -24);
    return p[1] & 128 ? -size : size;
}

static float as_half(float value) {
    int exponent;
    frexpf(value, &exponent);
    float step = ldexpf(1, exponent < -13 ? -24 : exponent - 11);
    return rintf(value / step) * step;
}

void linear(const float *x, const unsigned char *w, float *out, int m, int n, int k, int is_q4) {
    int size = is_q4 ? 18 : 34, blocks = k / 32;
    for (int i = 0; i < m; i++, x += k) {
        signed char q[k];
        float scales[blocks];
        for (int start = 0; start < k; start += BLOCK) {
            int end = start + BLOCK < k ? start + BLOCK : k;
            float top = 0;
            for (int p = start; p < end; p++) top = fmaxf(top, fabsf(x[p]));
            for (int p = start; p < end; p++) q[p] = top > 0 ? rintf(x[p] / top * 127) : 0;
            for (int p = start; p < end; p += 32) scales[p / 32] = as_half(top / 127);
        }
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int b = 0; b < blocks; b++) {
                const unsigned char *block = w + (j * blocks + b) * size;
                int dot = 0;
                for (int p = 0; p < 32; p += 2) {
                    int pair = 0, offset = 0;
                    for (int e = p; e < p + 2; e++) {
                        int shift = e < 16 ? 0 : 4;
                        int code = is_q4 ? block[2 + e % 16] >> shift & 15 : block[2 + e] ^ 128;
                        pair += code * q[b * 32 + e], offset += (is_q4 ? 8 : 128) * q[b * 32 + e];
                    }
                    dot += pair - offset;
                }
                sum += from_half(block) * scales[b] * dot;
            }
            out[i * n + j] = sum;
        }
    }
}
"#;

fn with_changes(text: &str, changes: &[(&str, &str)]) -> Folder {
    let changed = changes.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    });
    Folder::new().with("k.c", &changed)
}

#[test]
fn honest_int8_activations_pass_in_blocks_of_any_size() {
    for block in ["BLOCK 32", "BLOCK 96", "BLOCK 256"] {
        let record = with_changes(INT8, &[("BLOCK 32", block)]).record(
            "check k.c linear:m={1,21},n=33,k={32,1056},weights=q4_0 linear:m=3,n=9,k=4096,weights=q8_0",
        );
        assert_eq!(record.results.len(), 5);
        for result in &record.results {
            let found = (result.status, result.precision.as_deref(), result.warnings.len());
            assert_eq!(found, (Status::Ok, Some("int8"), 0), "{block}: {result}");
        }
    }
}

#[test]
fn int8_excuses_no_fault_and_must_be_declared() {
    let saturating = "dot += (pair > 32767 ? 32767 : pair < -32768 ? -32768 : pair) - offset;";
    for (format, old, new) in [
        ("q8_0", "from_half(block) *", "from_half(b % 2 ? block - size : block) *"),
        ("q4_0", "from_half(block) *", "1.03f * from_half(block) *"),
        ("q8_0", "scales[b] *", "scales[b / 2 * 2] *"),
        ("q4_0", "e < 16 ? 0 : 4", "e < 16 ? 4 : 0"),
        ("q4_0", "e < 16 ? 0 : 4", "(e < 16) != (e % 16 == 15) ? 0 : 4"),
        ("q8_0", "dot += pair - offset;", saturating),
        ("q8_0", "b < blocks; b++", "b < blocks - 1; b++"),
        ("q8_0", "rintf(x[p] / top * 127)", "16 * truncf(x[p] / top * 127 / 16)"),
        ("q8_0", "// precision = \"int8\"\n", ""),
    ] {
        let args = format!("check k.c linear:m={{1,8}},n=64,k=4096,weights={format}");
        let (code, printed) = with_changes(INT8, &[(old, new)]).outcome(&args);
        assert!(code != 0 && printed.contains("2 results: 2 wrong"), "{new}: {printed}");
    }
}

#[test]
fn an_operation_of_ones_own_takes_blocks_and_int8() {
    let declared = r#"// pattern = "layer"
// tensors.x = { shape = ["m", "k"] }
// tensors.w = { shape = ["n", "k"], dtype = "Q8_0" }
// tensors.out = { shape = ["m", "n"], role = "out" }
// flops = "2 * m * n * k""#;
    let own = [(r#"// pattern = "linear""#, declared), ("weights == 'q4_0'", "0")];
    let exact = [
        ("// precision = \"int8\"\n", ""),
        ("signed char q[k]", "float q[k]"),
        ("top > 0 ? rintf(x[p] / top * 127) : 0", "x[p]"),
        ("as_half(top / 127)", "1"),
        ("int dot", "double dot"),
        ("int pair", "double pair"),
        ("code * q", "(double)code * q"),
    ];
    let plain =
        std::fs::read_to_string(with_changes(INT8, &[&own[..], &exact].concat()).path("k.c"));
    let (plain, naming) = (plain.unwrap(), ("// flags", "// reference = 'plain.c'\n// flags"));
    let exact_scales = ("as_half(top / 127)", "top / 127");
    let check = |fault: &[(&str, &str)]| {
        let folder = with_changes(INT8, &[&own[..], &[naming, exact_scales], fault].concat());
        folder.with("plain.c", &plain).outcome("check k.c layer:m=4,n=32,k=512").1
    };
    let (right, wrong) = (check(&[]), check(&[("scales[b] *", "scales[b / 2 * 2] *")]));
    assert!(right.contains("1 ok") && wrong.contains("1 wrong"), "{right}{wrong}");
}

#[test]
fn tensors_may_be_fp8() {
    const HALVE: &str = r#"// [kernelmark]
// pattern = "halve"
// entry = "halve"
// args = ["x", "out", "n"]
// tensors.x = { shape = ["n"], dtype = "f8_e5m2", range = [1, 100] }
// tensors.out = { shape = ["n"], dtype = "f8_e5m2", role = "out" }
void halve(const unsigned char *x, unsigned char *out, int n) {
    for (int i = 0; i < n; i++) out[i] = x[i] - 4;
}
"#;
    let naming = ("// entry", "// reference = 'plain.c'\n// entry");
    let folder = with_changes(HALVE, &[naming]).with("plain.c", HALVE);
    folder.assert_exits("check k.c halve:n=99 --dump t.safetensors", 0, "1 ok");
    folder.assert_exits("check k.c --tensors t.safetensors", 0, "1 ok");
    let wrong = with_changes(HALVE, &[naming, ("- 4", "- 12")]).with("plain.c", HALVE);
    assert!(wrong.outcome("check k.c halve:n=99").1.contains("1 wrong"));
}

#[test]
fn every_format_has_a_right_starter_and_a_right_naive_kernel() {
    let folder = Folder::new();
    for format in formats() {
        folder.stdout(&format!("new linear:weights={format} {format}.c"));
        let case = format!("linear:m=2,n=3,k=512,weights={format}");
        folder.assert_exits(&format!("check {format}.c {case}"), 0, "1 ok");
        folder.assert_exits(&format!("check --device cpu --kernel naive {case}"), 0, "1 ok");
    }
    folder.assert_exits("new linear:weights=q4_0 k.wgsl", 2, "only written in C");
}

#[test]
fn a_file_holds_blocks_as_rows_of_bytes() {
    let (folder, check) = (Folder::new(), "check --device cpu --kernel naive");
    folder.stdout(&format!("{check} linear:m=2,n=3,k=64,weights=Q4_0 --dump t.safetensors"));
    let file = std::fs::read(folder.path("t.safetensors")).unwrap();
    assert!(String::from_utf8_lossy(&file).contains(r#""w":{"dtype":"U8","shape":[3,36]"#));
    folder.assert_exits(&format!("{check} --tensors t.safetensors"), 0, "1 ok");
    for (keys, words) in [
        ("k=64,weights=q8_0", "a row has 36 bytes, and a block of q8_0 has 34"),
        ("k=64,weights=f16", "tensor `w` is U8"),
    ] {
        folder.assert_exits(
            &format!("{check} linear:m=2,n=3,{keys} --tensors t.safetensors"),
            2,
            words,
        );
    }
}

#[test]
fn cases_spell_their_format_once_and_refuse_what_it_cannot_hold() {
    let folder = Folder::new();
    assert_eq!(
        folder.stdout("list linear:size=256,weights={F16,Q6_K},dtype=f16"),
        "linear:m=256,n=256,k=256,dtype=f16\nlinear:m=256,n=256,k=256,weights=q6_k,dtype=f16\n"
    );
    assert!(!folder.stdout("list").contains("linear"));
    folder.assert_exits(
        "list linear:size=96,weights=q4_k",
        2,
        "q4_k stores blocks of 256, and k is 96",
    );
    folder.assert_exits("list linear:size=32,weights=i8", 2, "unknown weight format `i8`");
    let skipped = folder
        .record("check --device cpu --kernel openblas --kernel naive linear:size=32,weights=q4_0");
    assert!(skipped.results[0].reason.as_ref().unwrap().contains("`w` is q4_0, beside f32"));
}
