//! Commands, options and exit codes.

use std::process::Stdio;

use kernelmark::{Cache, Status, Timing};

use crate::Folder;

const BRIEF: &str = "--device cpu --warmup 1ms --runs 16";

#[test]
fn run_writes_the_documented_record() {
    let json = Folder::new().stdout(&format!("run matmul:m=8,n=64,k=64 {BRIEF} --json -"));
    let record: serde_json::Value = serde_json::from_str(&json).unwrap();
    let expected = serde_json::json!({
        "id": "r1", "machine": 0, "case": "matmul:m=8,n=64,k=64", "pattern": "matmul",
        "params": {"m": 8, "n": 64, "k": 64, "batch": 1, "ta": 0, "tb": 0, "dtype": "f32"},
        "device": "cpu", "kernel": "tuned", "threads": 1, "cache": "warm", "timing": "kernel", "clock": "host",
        "status": "ok", "reason": null, "flops": 65536, "bytes": 20480,
    });
    let result = &record["results"][0];
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(result.get(key), Some(value), "{key}"));
    assert_eq!(
        (
            &record["format"],
            &result["check"]["kind"],
            result["samples_ns"].as_array().unwrap().len()
        ),
        (&1.into(), &"full".into(), 16)
    );
    assert!(
        result["peak_fraction"].as_f64().unwrap() > 0.0
            && result["median_ns"].as_f64().unwrap() > 0.0
    );
    assert!(!json.contains(env!("CARGO_MANIFEST_DIR")));
}

#[test]
fn the_table_shows_time_rate_ceiling_and_check_with_no_colour_in_a_pipe() {
    let table =
        Folder::new().stdout(&format!("run gemv:k=64,n=64 --kernel tuned --kernel naive {BRIEF}"));
    let row = table.lines().find(|line| line.starts_with("gemv:k=64,n=64  naive")).unwrap();
    assert!(
        ["±", "/s", "% of ", "ok, ", "% of tolerance"].iter().all(|part| row.contains(part))
            && !table.contains('\x1b'),
        "{table}"
    );
}

#[test]
fn options_reach_the_measurement() {
    let result = Folder::new()
        .record(&format!(
            "run saxpy:n=99 {BRIEF} --cache cold --timing end-to-end --threads 2 --seed 9"
        ))
        .results
        .remove(0);
    assert_eq!(
        (result.status, result.cache, result.timing, result.threads, result.seed),
        (Status::Ok, Cache::Cold, Timing::EndToEnd, 2, 9)
    );
}

#[test]
fn check_and_list_time_nothing() {
    let folder = Folder::new();
    for (args, status) in [
        ("check gelu:n=9 --device cpu", Status::Ok),
        ("check gelu:n=9 --once", Status::Ok),
        ("list gelu:n=9", Status::Planned),
    ] {
        let result = folder.record(args).results.remove(0);
        assert_eq!((result.status, result.median_ns), (status, None));
    }
    assert_eq!(
        folder.stdout("list rms_norm --filter 0"),
        "rms_norm:rows=1,cols=4096\nrms_norm:rows=1,cols=11008\n"
    );
}

#[test]
fn each_arm_of_a_comparison_has_its_own_settings() {
    let record = Folder::new()
        .record(&format!("compare naive tuned[threads=2]@cpu matmul:size={{128,160}} {BRIEF}"));
    let threads = record.comparisons.iter().map(|comparison| {
        assert_eq!(comparison.finding.pairs, 16);
        [&comparison.a, &comparison.b].map(|id| record.result(id).unwrap().threads)
    });
    assert!(threads.eq([[1, 2]; 2]));
}

#[test]
fn diff_reads_saved_records() {
    let folder = Folder::new();
    folder.stdout(&format!("run gelu:n={{8,9}} {BRIEF} --json out/old.json"));
    folder.stdout(&format!("run gelu:n={{9,10}} {BRIEF} --json out/new.json"));
    let report = folder.stdout("diff out/old.json out/new.json");
    assert!(
        ["new: gelu:n=10", "removed: gelu:n=8", "kernelmark compare"]
            .iter()
            .all(|part| report.contains(part)),
        "{report}"
    );
    folder.assert_exits(
        "diff out/old.json out/new.json --json out/../out/old.json",
        2,
        "would be overwritten",
    );
    folder.assert_exits("diff out/old.json missing.json", 2, "cannot read missing.json");
}

#[test]
fn bad_usage_exits_with_2_and_says_where() {
    let folder = Folder::new();
    for (args, words) in [
        ("run matmull", "did you mean `matmul`?"),
        ("run gelu:n=0", "in `gelu:n=0`"),
        ("run matmul:m=1..1000,n=1..1000,k=1", "the limit is 100000"),
        ("run --kernel tunde", "did you mean `tuned`?"),
        ("run --kernel tuned[thread=2]", "did you mean `threads`?"),
        ("run --kernel tuned[isa=avx3]", "unknown instruction set"),
        ("run --device gpu", "--device: unknown device `gpu`"),
        ("run --threads 0", "--threads: `0`"),
        ("run --runs -3", "--runs: `-3`"),
        ("run --time 100", "--time: `100` is not a duration"),
        ("run --runs 5 --time 1s", "both say when to stop"),
        ("run --cache warm --cache cold", "given twice"),
        ("run --resume", "no record to finish"),
        ("run --filter (", "not a regular expression"),
        ("run --filter conv", "matches no case"),
        ("run matmul --dump x.safetensors", "saves one result"),
        ("compare tuned", "needs two kernels"),
        ("compare naive tuned --fail-slower 2", "not a percentage"),
        ("compare --builds /no/such /bench", "cannot read /no/such"),
    ] {
        folder.assert_exits(args, 2, words);
    }
}

#[test]
fn a_case_too_large_is_skipped_with_its_size_and_spares_the_rest() {
    let folder = Folder::new();
    let record = folder.record(&format!("run matmul:size={{4,4000000,5}} {BRIEF}"));
    assert!(record.results.iter().map(|result| result.status).eq([
        Status::Ok,
        Status::Skipped,
        Status::Ok
    ]));
    assert!(record.results[1].reason.as_ref().unwrap().contains("TiB of memory"));
    folder.assert_exits("run matmul:size=4000000 --device cpu", 2, "nothing ran");
    folder.assert_exits("compare tuned cublas matmul:size=4", 2, "nothing ran");
}

#[test]
fn a_debug_build_is_not_quiet() {
    if !cfg!(debug_assertions) {
        return test_support::skip("debug-build", "this is a release build");
    }
    Folder::new().assert_exits("run gelu:n=9 --device cpu --require-quiet", 5, "debug build");
}

#[test]
fn a_closed_pipe_is_quiet() {
    for args in ["list gelu:n=1..50000", "check gelu:n=1..50000 --device cpu"] {
        let folder = Folder::new();
        let mut child =
            folder.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0), "{output:?}");
    }
}

#[test]
fn devices_peak_and_selftest_report_on_the_cpu() {
    let folder = Folder::new();
    let devices = folder.stdout("devices");
    assert!(
        ["cpu", "wgpu", "cuda", "rocm", "metal", "mlx", "openblas"]
            .iter()
            .all(|name| devices.contains(&format!("\n  {name}"))),
        "{devices}"
    );
    let peaks = folder.record("peak --device cpu --threads 1").peaks;
    assert!(
        peaks[0]
            .ceilings
            .iter()
            .all(|ceiling| ceiling.flops_per_s > 0.0 && ceiling.bytes_per_s > 0.0)
            && !peaks[0].ceilings.is_empty()
    );
    let report = folder.stdout("selftest --trials 1 --time 20ms");
    assert_eq!(
        (report.matches("caught").count(), report.matches("passed").count()),
        (7, 1),
        "{report}"
    );
}

#[test]
fn profile_shows_each_level_of_the_variant_asked_for() {
    let folder = Folder::new();
    let report = folder
        .stdout("profile matmul:m=70,n=50,k=90,ta=1 --kernel broadcast-b --warmup 1ms --time 1ms");
    assert!(
        [
            "  broadcast-b on 1 thread",
            "reading the clock",
            "  macro",
            "  middle",
            "  micro",
            "  packing"
        ]
        .iter()
        .all(|part| report.contains(part)),
        "{report}"
    );
    folder.assert_exits("profile gelu:n=4", 2, "not one plain matrix product");
    folder.assert_exits("profile matmul:size=4 --kernel naive", 2, "no levels to profile");
}
