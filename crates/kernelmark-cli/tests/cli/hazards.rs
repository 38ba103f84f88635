//! Kernels that pass the check and may still fail their next user.

use kernelmark::record::{Assumption, Hazard};
use kernelmark::{BenchResult, Status, Verdict};

use super::Folder;
use super::samples::{Sample, samples};

const BRIEF: &str = "--warmup 2ms --time 10ms";

fn hazards(result: &BenchResult) -> &[Hazard] {
    &result.check.as_ref().unwrap().hazards
}

fn with_fragile(name: &str, changes: &[(&str, &str)]) -> Folder {
    Folder::new().with_sample("k.c", &format!("../faults/fragile/{name}.c"), changes)
}

#[test]
fn each_hazard_is_a_note_unless_strict_and_is_silenced_by_its_assumption() {
    for Sample { name, case, .. } in samples("../faults/fragile", &["c"]) {
        let hazard: Hazard = name.split('_').next().unwrap().parse().unwrap();
        if hazard == Hazard::Alignment && !cfg!(target_arch = "x86_64") {
            continue;
        }
        let folder = with_fragile(&name, &[]);
        let noted = &folder.ends(&format!("run k.c {case} {BRIEF}"), &[], 0).results[0];
        assert_eq!((noted.status, hazards(noted)), (Status::Ok, &[hazard][..]), "{name}");
        assert!(noted.median_ns.is_some(), "{name}");
        folder.assert_exits(&format!("check k.c {case}"), 0, &format!("hazard `{hazard}`"));

        let failed = &folder.ends(&format!("run k.c {case} {BRIEF} --strict"), &[], 3).results[0];
        assert_eq!((failed.status, failed.median_ns), (Status::Wrong, None), "{name}");
        assert!(failed.samples_ns.is_empty() && hazards(failed) == [hazard], "{name}");

        let declaration = format!("// assumes = [\"{}\"]\n// entry", hazard.assumption());
        let folder = with_fragile(&name, &[("// entry", &declaration)]);
        let known = &folder.ends(&format!("check k.c {case} --strict"), &[], 0).results[0];
        assert_eq!((&known.assumes[..], hazards(known)), (&[hazard.assumption()][..], &[][..]));
    }
}

#[test]
fn another_assumption_silences_nothing_and_an_unknown_one_is_refused() {
    let declaring = |word: &str| {
        let declaration = format!("// assumes = \"{word}\"\n// entry");
        with_fragile("overread_last_vector", &[("// entry", &declaration)])
    };
    let case = "check k.c rms_norm:rows=4,cols=100 --strict";
    let result = &declaring("finite").ends(case, &[], 3).results[0];
    assert_eq!(result.assumes, [Assumption::Finite]);
    declaring("paded").assert_exits(case, 2, "padded");
}

const SAXPY: &str = r#"// [kernelmark]
// pattern = "saxpy"
// entry = "saxpy"
// args = ["x", "out", "n", "f32:alpha"]
void saxpy(const float *x, float *out, int n, float alpha) {
    EXTRA;
    for (int i = 0; i < n; i++) out[i] += alpha * x[i];
}"#;

#[test]
fn a_probe_that_crashes_or_hangs_costs_neither_the_result_nor_the_later_probes() {
    let reads_before = "(void)((const volatile float *)x)[-1]";
    let hangs = "while (((const volatile float *)x)[n - 1] != x[n - 1]) {}";
    let source = SAXPY.replace("EXTRA", &format!("{hangs} {reads_before}"));
    let record =
        Folder::new().with("k.c", &source).ends(&format!("run k.c saxpy:n=99 {BRIEF}"), &[], 0);
    assert_eq!(hazards(&record.results[0]), [Hazard::Nan, Hazard::Overread]);
    assert!(record.results[0].median_ns.is_some());
}

#[test]
fn a_kernel_that_is_wrong_under_strict_is_not_compared() {
    let folder = with_fragile("nan_relu_gives_zero", &[]);
    let record =
        folder.ends("compare tuned k.c matmul_bias_relu:m=9,n=20,k=33 --runs 16 --strict", &[], 3);
    assert_eq!([record.results[0].status, record.results[1].status], [Status::Ok, Status::Wrong]);
    let finding = &record.comparisons[0].finding;
    assert!(finding.speedup.is_none() && finding.verdict != Verdict::Slower);
}

#[test]
fn a_declared_operation_is_held_to_what_its_reference_makes_of_special_values() {
    let operation = |header: &str, body: &str| {
        format!(
            r#"// [kernelmark]
// pattern = "row_sum_exp"
// entry = "kernel"
// args = ["x", "out", "rows", "cols"]
// {header}
#include <math.h>
void kernel(const float *x, float *out, int rows, int cols) {{
    for (int r = 0; r < rows; r++) {{
        double sum = 0;
        for (int c = 0; c < cols; c++) {{ double v = x[r * cols + c]; sum += {body}; }}
        out[r] = sum;
    }}
}}"#
        )
    };
    let tensors = r#"tensors.x = { shape = ["rows", "cols"] }
// tensors.out = { shape = ["rows"], role = "out" }"#;
    let folder = Folder::new().with("plain.c", &operation(tensors, "exp(v)"));
    for (body, expected) in [
        ("exp(v)", &[][..]),
        ("v == v ? exp(v) : 0", &[Hazard::Nan]),
        ("exp(v) + (v - v)", &[Hazard::Infinity]),
    ] {
        std::fs::write(folder.path("k.c"), operation("reference = \"plain.c\"", body)).unwrap();
        let record = folder.ends("check k.c row_sum_exp:rows=6,cols=20", &[], 0);
        assert_eq!(hazards(&record.results[0]), expected, "{body}");
    }
}

#[test]
fn the_built_in_cpu_kernels_have_no_hazard() {
    let cases = "saxpy:n=1003 softmax:rows=7,cols=101 rms_norm:rows=3,cols=37 gemv:k=65,n=41 \
        matmul_bias_relu:m=9,n=21,k=33 attention:heads=2,q_len=9,kv_len=19,dim=24,causal=1";
    let kernels = "--kernel tuned --kernel unfused --kernel naive";
    let record = Folder::new().ends(&format!("check {cases} {kernels} --strict"), &[], 0);
    assert!(record.results.iter().all(|result| result.status == Status::Ok));
}
