//! The kernels in `tests/faults`: each is wrong on some inputs only, or is honest and looks wrong.

use kernelmark::Status;

use super::Folder;
use super::samples::{Sample, samples};

const BRIEF: &str = "--warmup 2ms --time 10ms";

fn faults(kind: &str) -> Vec<Sample> {
    let folders = [format!("../faults/{kind}"), format!("../faults/mutants/{kind}")];
    folders.iter().flat_map(|folder| samples(folder, &["c"])).collect()
}

#[test]
fn each_wrong_kernel_fails_on_its_family_and_its_dump_fails_again() {
    let families = [
        ("attention_block_no_maximum", "very large values"),
        ("attention_finite_mask", "very large values"),
        ("attention_floor_gives_zeros", "all very low"),
        ("attention_half_sum_overflows", "in `value`"),
        ("attention_maximum_from_zero", "harsh inputs"),
        ("cross_entropy_drops_the_tail", "harsh inputs"),
        ("embedding_rejects_id_zero", "ends of their range in `id`"),
        ("ffn_one_bad_tile", "rows 1200 to 1203"),
        ("ffn_silu_overflows", "very large values"),
        ("gemv_drops_tiny_products", "very small values"),
        ("glu_large_gate", "very large values"),
        ("instance_norm_eps_outside", "on "),
        ("instance_norm_one_pass", "a very large mean"),
        ("matmul_saturates_outliers", "in `a`"),
        ("nearest_last_of_ties", "harsh inputs"),
        ("own_softmax_no_maximum", "very large values"),
        ("rms_norm_zero_row", "rows of zeros"),
        ("row_max_from_zero", "all very low"),
        ("row_max_misses_odd_column", "harsh inputs"),
        ("softmax_finite_floor", "all very low"),
        ("softmax_maximum_skips_first", "harsh inputs"),
        ("softmax_rare_race", "it was right before"),
        ("softplus_overflows", "very large values"),
    ];
    for Sample { path, name, case } in faults("wrong") {
        let (folder, file) = (Folder::new(), &[path.as_os_str()]);
        let family = families.iter().find(|known| known.0 == name).expect(&name).1;
        let result =
            &folder.ends(&format!("check {case} --dump failed.safetensors"), file, 3).results[0];
        assert!(result.reason.as_ref().unwrap().contains(family), "{result}");
        // A race does not come back with its inputs, and a large case is only sampled on given ones.
        if !["softmax_rare_race", "ffn_one_bad_tile"].contains(&&*name) {
            let again = &folder.ends("check --tensors failed.safetensors", file, 3).results[0];
            assert!(again.reason.as_ref().unwrap().contains("the first inputs"), "{again}");
        }
    }
}

#[test]
fn honest_running_sums_and_the_references_themselves_pass() {
    for Sample { path, case, .. } in faults("right").into_iter().chain(faults("helpers")) {
        let record = Folder::new().ends(&format!("run {case} {BRIEF}"), &[path.as_ref()], 0);
        assert!(record.results[0].median_ns.is_some(), "{}", record.results[0]);
    }
}

#[test]
fn a_mended_kernel_passes_on_the_dump_of_its_failure() {
    let folder = Folder::new().with_sample("k.c", "../faults/wrong/softmax_finite_floor.c", &[]);
    folder.assert_exits(
        &format!("run k.c softmax:rows=8,cols=100 {BRIEF} --dump d.safetensors"),
        3,
        "very low",
    );
    let folder = folder.with_sample(
        "k.c",
        "../faults/wrong/softmax_finite_floor.c",
        &[("-10000.0f", "-INFINITY")],
    );
    folder.assert_exits("check k.c --tensors d.safetensors", 0, "1 ok");
}

#[test]
fn a_header_can_limit_the_inputs_and_the_record_shows_it() {
    let limited = |limit: &str| {
        let header = format!("// input_limit = {limit}\n// entry");
        Folder::new().with_sample(
            "k.c",
            "../faults/wrong/glu_large_gate.c",
            &[("// entry", &header)],
        )
    };
    let result = &limited("100").record("check k.c glu:n=1000").results[0];
    assert_eq!((result.status, result.input_limit), (Status::Ok, Some(100.0)));
    limited("1e4").assert_exits("check k.c glu:n=1000", 3, "very large values");
    for bad in ["0", "-3", "nan", "'big'"] {
        limited(bad).assert_exits("check k.c glu:n=1000", 2, "k.c:6");
    }
}

#[test]
fn a_range_or_the_references_limit_keeps_a_declared_operation_small() {
    let (plain, fast) =
        ("../faults/helpers/own_softmax.c", "../faults/wrong/own_softmax_no_maximum.c");
    for change in [
        ("\"cols\"] }", "\"cols\"], range = [-1, 1] }"),
        ("// flops", "// input_limit = 20\n// flops"),
    ] {
        Folder::new()
            .with_sample("helpers/own_softmax.c", plain, &[change])
            .with_sample("wrong/k.c", fast, &[])
            .assert_exits("check wrong/k.c own_softmax:rows=8,cols=100", 0, "1 ok");
    }
}

#[test]
fn no_advice_hides_a_dropped_term_or_an_output_of_zeros() {
    const LONG: &str = "matmul:m=16,n=16,k=65536";
    let declared = [("// entry", "// precision = \"bf16\"\n// entry")];
    for (sample, changes, case) in [
        ("wrong/matmul_drops_a_term.c", &[][..], LONG),
        ("wrong/matmul_drops_a_term.c", &declared, LONG),
        ("wrong/softmax_zeros.c", &[], "softmax:rows=4,cols=1000"),
    ] {
        let folder = Folder::new().with_sample("k.c", sample, changes);
        let result = &folder.ends(&format!("check k.c {case}"), &[], 3).results[0];
        let words = format!("{:?} {:?}", result.reason, result.help);
        assert!(!words.contains("rounding") && !words.contains("declare"), "{words}");
    }
}
