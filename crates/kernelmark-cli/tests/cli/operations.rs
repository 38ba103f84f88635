//! Operations that kernel files declare for themselves.

use kernelmark::record::CheckKind;
use kernelmark::{Status, Verdict};

use super::Folder;

/// Integers in and out, and two results, of which one is in place.
const QUANTISE: &str = r#"// [kernelmark]
// pattern = "quantise"
// entry = "quantise"
// args = ["table", "ids", "codes", "total", "n", "f32:step"]
// tensors.table = { shape = ["vocab"], range = [-4, 4] }
// tensors.ids = { shape = ["n"], dtype = "i64", range = [0, "vocab - 1"] }
// tensors.codes = { shape = ["n"], dtype = "i8", role = "out" }
// tensors.total = { shape = [1], role = "inout" }
// defaults.step = 0.07
// flops = "2 * n"

#include <math.h>
#include <stdint.h>

void quantise(const float *table, const int64_t *ids, int8_t *codes, float *total, int n, float step) {
    double sum = *total;
    for (int i = 0; i < n; i++) codes[i] = rintf(table[ids[i]] / step), sum += table[ids[i]];
    *total = sum;
}
"#;
const CASE: &str = "quantise:vocab=200000,n=100001 --warmup 1ms --time 5ms";

/// `plain.c`, and `k.c` with these changes.
fn folder(changes: &[(&str, &str)]) -> Folder {
    let changed = changes.iter().fold(QUANTISE.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    });
    Folder::new().with("plain.c", QUANTISE).with("k.c", &changed)
}

const WITH_REFERENCE: (&str, &str) = ("// flops", "// reference = 'plain.c'\n// flops");
const ROUNDS_OTHERWISE: [(&str, &str); 2] =
    [("/ step", "* (1 / step)"), ("double sum", "float sum")];

#[test]
fn honest_rounding_passes_and_each_output_is_checked() {
    let honest = folder(&[WITH_REFERENCE, ROUNDS_OTHERWISE[0], ROUNDS_OTHERWISE[1]])
        .record(&format!("run k.c {CASE}"));
    let result = &honest.results[0];
    assert_eq!(
        (result.status, &*result.case, result.flops),
        (Status::Ok, "quantise:vocab=200000,n=100001,step=0.07", 200_002)
    );
    for (change, words) in [
        (("rintf", "floorf"), "outputs in `codes` are wrong"),
        (("= *total", "= 20 + *total"), "outputs in `total` are wrong"),
        (
            ("*total = sum", "codes[n] = 0, *total = sum"),
            "past the end of `codes`, from index 100001",
        ),
    ] {
        folder(&[WITH_REFERENCE, change]).assert_exits(&format!("run k.c {CASE}"), 3, words);
    }
}

#[test]
fn with_no_reference_a_run_is_unverified_and_arms_check_each_other() {
    let honest = folder(&ROUNDS_OTHERWISE);
    let result = &honest.record(&format!("run k.c {CASE}")).results[0];
    assert!(result.status == Status::Unverified && result.median_ns.is_some());
    let record = honest.record(&format!("compare plain.c k.c {CASE}"));
    assert!(record.results.iter().all(|result| result.status == Status::Unverified
        && result.check.as_ref().unwrap().kind == CheckKind::Peer));
    assert_ne!(record.comparisons[0].finding.verdict, Verdict::None);
    for order in ["plain.c k.c", "k.c plain.c"] {
        folder(&[("rintf", "floorf")]).assert_exits(
            &format!("compare {order} {CASE}"),
            3,
            "no reference says which is right",
        );
    }
}

#[test]
fn expected_tensors_stand_in_for_a_reference() {
    let expects = ("// flops", "// expected = 'right.safetensors'\n// flops");
    for (change, code, words) in
        [(ROUNDS_OTHERWISE[1], 0, "1 ok"), (("rintf", "floorf"), 3, "`codes` are wrong")]
    {
        let folder = folder(&[expects, change]);
        folder.stdout("check plain.c quantise:vocab=50,n=99 --dump right.safetensors");
        folder.assert_exits("run k.c --time 5ms", code, words);
    }
}

#[test]
fn a_broken_reference_or_case_is_named() {
    let (crashing, failing) = (
        QUANTISE.replace("double sum", "__builtin_trap(); double sum"),
        QUANTISE.replace("double", "doubel"),
    );
    folder(&[WITH_REFERENCE]).with("plain.c", &crashing).assert_exits(
        &format!("run k.c {CASE}"),
        4,
        "during the reference's run",
    );
    folder(&[WITH_REFERENCE]).with("plain.c", &failing).assert_exits(
        &format!("run k.c {CASE}"),
        4,
        "the reference plain.c",
    );
    folder(&[]).assert_exits("run k.c", 2, "k.c:5 reads `vocab`");
    folder(&[]).assert_exits("run k.c quantise:vocab=5,n=5,stpe=1", 2, "did you mean `step`");
    folder(&[]).assert_exits("run k.c quantise:vocab=5,n=0", 2, "a side cannot be 0");
    folder(&[(r#", range = [0, "vocab - 1"]"#, "")]).assert_exits(
        &format!("run k.c {CASE}"),
        2,
        "have no `range`",
    );
    folder(&[("\"i8\"", "\"u8\"")]).assert_exits(
        &format!("compare plain.c k.c {CASE}"),
        2,
        "must agree",
    );
    assert_eq!(folder(&[]).stdout("list k.c quantise:vocab={5,6},n=2..8x2").lines().count(), 6);
}

/// `plain.c` and `k.c`, each a function of `x`, `y`, `z` and `n` with its own body.
fn pair(tensors: [&str; 3], more: &str, plain: &str, other: &str) -> Folder {
    let file = |reference: &str, body: &str| {
        let [x, y, z] = tensors;
        let header = format!(
            "[kernelmark]\npattern = 'op'\nentry = 'op'\nargs = ['x', 'y', 'z', 'n']\n{reference}\n{more}\ntensors.x = {{ shape = ['n'], {x} }}\ntensors.y = {{ {y} }}\ntensors.z = {{ {z} }}"
        );
        let start = "\n\n#include <math.h>\n#include <string.h>\n#define EACH for (int i = 0; i < n; i++)\n";
        format!(
            "// {}{start}void op(float *x, float *y, float *z, int n) {{ {body} }}\n",
            header.replace('\n', "\n// ")
        )
    };
    Folder::new()
        .with("plain.c", &file("", plain))
        .with("k.c", &file("reference = 'plain.c'", other))
}

const ELEMENTWISE: [&str; 3] = ["role = 'in'", "shape = ['n'], role = 'out'", "shape = [1]"];

#[test]
fn neither_nan_nor_a_mask_nor_a_noisy_reference_blinds_the_check() {
    pair(ELEMENTWISE, "", "EACH y[i] = logf(x[i]);", "EACH y[i] = 42;").assert_exits(
        "check k.c op:n=999",
        4,
        "give the inputs a `range`",
    );
    let masked = |value: &str| format!("EACH y[i] = i % 9 ? -1e9f : {value};");
    pair(ELEMENTWISE, "", &masked("x[i]"), &masked("0")).assert_exits(
        "check k.c op:n=999",
        3,
        "are wrong",
    );
    let sum = |kind: &str, step: u32| {
        format!(
            "{kind} sum = 0; for (int i = 0; i < n; i += {step}) sum += x[i]; *y = sum * {step};"
        )
    };
    let tensors = ["role = 'in'", "shape = [1], role = 'out'", "shape = [1]"];
    pair(tensors, "flops = 'n'", &sum("float", 1), &sum("double", 1)).assert_exits(
        "check k.c op:n=4000000",
        0,
        "1 ok",
    );
    let positive = ["range = [0, 1]", tensors[1], tensors[2]];
    pair(positive, "", &sum("float", 1), &sum("double", 1)).assert_exits(
        "check k.c op:n=100000",
        0,
        "1 ok",
    );
    pair(tensors, "flops = 'n'", &sum("float", 1), &sum("float", 8)).assert_exits(
        "check k.c op:n=4000000",
        3,
        "are wrong",
    );
}

#[test]
fn a_small_loss_of_precision_is_told_the_least_that_would_pass() {
    let (plain, rough) = ("EACH y[i] = x[i];", "EACH y[i] = x[i] * 1.00003f;");
    pair(ELEMENTWISE, "", plain, rough).assert_exits("check k.c op:n=999", 3, "`precision = 1e-5`");
    pair(ELEMENTWISE, "precision = 1e-5", plain, rough).assert_exits(
        "check k.c op:n=999",
        0,
        "1 ok",
    );
}

#[test]
fn no_output_and_no_in_place_tensor_escapes_the_audit() {
    const WORK: &str = "EACH for (int turn = 0; turn < 50; turn++) x[i] = cosf(x[i]);";
    const RUN: &str = "run k.c op:n=999 --warmup 1ms --time 5ms";
    let in_place =
        ["role = 'inout'", "shape = [1], role = 'scratch'", "shape = [2], role = 'scratch'"];
    let remembers = format!(
        "static float was[999], is[999]; if (memcmp(was, x, 4 * n)) {{ memcpy(was, x, 4 * n); {WORK} memcpy(is, x, 4 * n); }} memcpy(x, is, 4 * n);"
    );
    let folder = pair(in_place, "", WORK, &remembers).on_a_scripted_clock();
    folder.assert_exits(RUN, 3, "but a repeat only");
    let adds = "EACH for (int turn = 0; turn < 50; turn++) y[i] += cosf(x[i] + turn);";
    let folder =
        pair(ELEMENTWISE, "out_init = 'zero'", adds, &format!("if (y[0] != 0) return; {adds}"))
            .on_a_scripted_clock();
    let result = &folder.record(RUN).results[0];
    assert!(
        result.calls_per_sample == Some(1)
            && result.warnings[0].contains("quicker on data that it has already processed"),
        "{result:?}"
    );
    let two = ["role = 'in'", "shape = ['n'], role = 'out'", "shape = ['n'], role = 'out'"];
    let lazy = "static float last; EACH y[i] = x[i]; if (isnan(*z) || *x != last) EACH z[i] = -x[i]; last = *x;";
    pair(two, "", "EACH y[i] = x[i], z[i] = -x[i];", lazy).assert_exits(RUN, 3, "leaves `z` stale");
}

#[test]
fn a_file_keeps_its_own_operation_when_a_built_in_pattern_has_the_same_name() {
    let source = r#"// [kernelmark]
// pattern = "gelu"
// entry = "twice"
// args = ["values", "out", "len"]
// tensors.values = { shape = ["len"] }
// tensors.out = { shape = ["len"], role = "out" }
void twice(const float *values, float *out, int len) {
    for (int i = 0; i < len; i++) out[i] = 2 * values[i];
}"#;
    let checked = source.replace("// entry", "// reference = \"plain.c\"\n// entry");
    let folder = Folder::new().with("plain.c", source).with("k.c", &checked);
    let result = &folder.ends("check k.c gelu:len=50", &[], 0).results[0];
    assert_eq!((&*result.case, result.status), ("gelu:len=50", kernelmark::Status::Ok));
}
