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
