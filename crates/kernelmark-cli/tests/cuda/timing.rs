//! The commands that time, on a simulated clock whose true answers are known.

use kernelmark::device::Clock;
use kernelmark::{BenchResult, Status, Verdict};

use crate::hardware::SETTINGS;
use crate::machine::{AMD, Machine, NVIDIA};

/// Every built-in kernel takes 2 µs, and launching it apart from a graph leaves a gap of 3 µs.
const SCRIPTED: &str = "kernel_ns=2000 gap_ns=3000";

#[track_caller]
fn run(settings: &str, options: &str) -> Option<BenchResult> {
    let machine = Machine::nvidia(&format!("{SCRIPTED} {settings}"))?;
    let result =
        machine.record(&format!("run --device cuda --runs 20 {options}"), 0).results.remove(0);
    assert_eq!(result.status, Status::Ok);
    Some(result)
}

/// Every sample, and not only the median. The events add 20 ns to a batch.
#[track_caller]
fn assert_takes(result: &BenchResult, ns: f64) {
    let is_right = |sample: &f64| (ns - 1.0..=ns + 21.0).contains(sample);
    assert!(result.clock == Clock::Device && result.samples_ns.iter().all(is_right), "{result:?}");
}

#[test]
fn short_warm_kernels_are_replayed_and_making_the_graph_is_not_timed() {
    let Some(replayed) = run("", "--cache warm gelu:n=9") else { return };
    assert_takes(&replayed, 2000.0);
    assert_takes(&run("", "--cache warm --kernel unfused glu:n=9").unwrap(), 4000.0);
    assert_takes(&run("graphs=off", "--cache warm gelu:n=9").unwrap(), 5000.0);
    assert_eq!(replayed.ceiling.unwrap().level, "L2");
}

#[test]
fn eviction_is_outside_the_clock_whatever_its_size() {
    for l2_mib in [32, 64] {
        let Some(cold) = run(&format!("l2_mib={l2_mib} memory_mib=300"), "gelu:n=9") else {
            return;
        };
        // Nor does the kernel pay for writing the eviction back.
        assert_takes(&cold, 5000.0);
        assert_eq!((cold.cache.name(), cold.ceiling.unwrap().level.as_str()), ("cold", "DRAM"));
        assert_eq!(cold.warnings, [""; 0]);
    }
    let short = run("memory_mib=40", "gelu:n=9").unwrap();
    assert!(short.warnings[0].starts_with("GPU memory is short"), "{:?}", short.warnings);
}

#[test]
fn the_host_clock_modes_wait_for_the_device() {
    for timing in ["dispatch", "end-to-end"] {
        let Some(machine) = Machine::nvidia("kernel_ns=300000") else { return };
        let args = format!("run --device cuda --cache warm --runs 5 --timing {timing} gelu:n=9");
        let result = machine.record(&args, 0).results.remove(0);
        assert!(
            result.clock == Clock::Host && result.samples_ns.iter().all(|ns| *ns > 3e5),
            "{result}"
        );
    }
}

#[test]
fn a_clock_that_stands_still_gives_way_to_the_hosts_and_says_so() {
    let Some(result) = run("clock=zero", "--cache warm gelu:n=9") else { return };
    assert!(result.clock == Clock::Host && result.median_ns.unwrap() > 5000.0);
    assert!(result.warnings.iter().any(|warning| warning.contains("clock is unusable")));
}

#[test]
fn readings_that_run_backwards_or_outrun_the_host_are_dropped_and_counted() {
    let Some(result) = run("clock=flaky", "--cache warm gelu:n=9") else { return };
    assert_takes(&result, 2000.0);
    assert!(result.warnings.iter().any(|warning| warning.ends_with("were dropped")));
}

#[test]
fn coarse_ticks_get_larger_batches() {
    let Some(result) = run("clock=coarse", "--cache warm gelu:n=9") else { return };
    assert!(result.calls_per_sample.unwrap() * 2000 > 99 * 65536, "{result:?}");
    assert!(result.samples_ns.iter().all(|ns| (ns / 2000.0 - 1.0).abs() < 0.011), "{result:?}");
}

#[test]
fn compare_finds_the_true_ratio_on_one_card_and_across_two() {
    let Some(machine) = Machine::nvidia(&format!("{SCRIPTED} devices=2")) else { return };
    for (arms, verdict, speedup) in [
        ("unfused tuned --device cuda", Verdict::Faster, 2.0),
        ("tuned@cuda tuned@cuda:1", Verdict::Equivalent, 1.0),
    ] {
        let record = machine.record(&format!("compare {arms} --cache warm glu:n=9"), 0);
        let finding = &record.comparisons[0].finding;
        assert!(
            finding.verdict == verdict && (finding.speedup.unwrap() - speedup).abs() < 0.002,
            "{finding}"
        );
    }
}

#[test]
fn a_run_with_no_device_named_sweeps_every_card_and_records_them() {
    for (libraries, backend) in [(NVIDIA, "cuda"), (AMD, "rocm")] {
        let Some(machine) = Machine::with(libraries, &format!("{SCRIPTED} devices=2")) else {
            return;
        };
        let record = machine.record("run --runs 5 --cache warm gelu:n=9", 0);
        let on_gpus: Vec<_> =
            record.results.iter().filter(|result| result.device == backend).collect();
        assert_eq!((record.results[0].device.as_str(), on_gpus.len()), ("cpu", 2));
        on_gpus.iter().for_each(|result| assert_takes(result, 2000.0));
        assert!(
            record.machines[0].gpus.windows(2).any(|two| two == ["Simulator 0", "Simulator 1"])
        );
        assert!(
            record.machines[0]
                .drivers
                .iter()
                .any(|line| line.starts_with(&format!("{backend}:1: ")))
        );
    }
}

#[test]
fn peak_measures_arithmetic_memory_and_transfers() {
    let Some(machine) = Machine::nvidia("") else { return };
    let peak = machine.record("peak --device cuda", 0).peaks.remove(0);
    let levels: Vec<_> = peak.ceilings.iter().map(|ceiling| ceiling.level.as_str()).collect();
    let rates: Vec<_> = peak.rates.iter().map(|rate| rate.name.as_str()).collect();
    // The simulator runs no PTX, so it has neither paired halves nor matrix units.
    assert_eq!(
        (levels, rates),
        (vec!["L2", "DRAM"], vec!["f64 FMA", "DRAM copy", "upload", "readback"])
    );
    assert!(
        peak.rates.iter().all(|rate| rate.per_s.is_normal())
            && !peak.ceilings[0].covers_matrix_units
    );
}

#[test]
fn selftest_catches_every_planted_fault() {
    let Some(machine) = Machine::nvidia("kernel_ns=2000") else { return };
    let (code, text) = machine.run("selftest --device cuda --trials 1 --time 0");
    assert!(code == 0 && text.contains("device clock: step 500 ns"), "{text}");
    assert_eq!(text.matches("caught").count(), 7, "{text}");
    // No false alarm, both equivalent and slower found, and both intervals cover the truth.
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows =
        |change: &str| words.matches(&format!("0 of 1 1 of 1 {change} 1 of 1 2 of 2")).count();
    assert_eq!([rows("1%"), rows("2%")], [2, 1], "{text}");
}

#[test]
#[ignore = "slow, and needs Python; `.ci/cuda` runs it"]
fn the_hardware_script_runs_to_its_table_of_targets() {
    // Any quicker, and the kernels would beat the ceilings that the simulator really measures.
    let Some(machine) = Machine::nvidia(&format!("kernel_ns=60000 {SETTINGS}")) else { return };
    let (packed, scripts) =
        (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts"));
    for (name, original) in [
        ("hardware-test", format!("{scripts}/hardware-test").into()),
        ("hardware-step", format!("{scripts}/hardware-step").into()),
        ("hardware_targets.py", format!("{scripts}/hardware_targets.py").into()),
        ("kernelmark", env!("CARGO_BIN_EXE_kernelmark").into()),
        ("kernels", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels").into()),
        ("gpu-tests", std::env::current_exe().unwrap()),
    ] {
        std::os::unix::fs::symlink(original, packed.path().join(name)).unwrap();
    }
    let mut script = machine.command(packed.path().join("hardware-test"));
    let output = script.arg("--small").current_dir(&packed).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("every test passed on: cuda;"), "{text}");
    let targets =
        std::fs::read_to_string(packed.path().join("hardware-results/cuda/targets.txt")).unwrap();
    let count = |words| targets.lines().filter(|line| line.contains(words)).count();
    assert_eq!(
        ["false alarms in 3 trials", "of copy", "of cuBLAS", "of Triton", "unmeasured"].map(count),
        [1, 7, 2, 2, 2],
        "{targets}"
    );
    assert!(text.contains("skipped: they are for the first wgpu adapter"), "{text}");

    // One step alone adds to the same summary, and a failed one does not stop the next.
    std::fs::remove_file(packed.path().join("gpu-tests")).unwrap();
    let mut script = machine.command(packed.path().join("hardware-test"));
    script.args(["--small", "--only", "timing", "--only", "targets"]).current_dir(&packed);
    assert_eq!(script.output().unwrap().status.code(), Some(1));
    let summary = std::fs::read_to_string(packed.path().join("hardware-results/summary.txt"));
    let endings: Vec<_> =
        summary.as_ref().unwrap().lines().map(|it| it.rsplit(' ').next()).collect();
    assert_eq!(endings[13..], [Some("FAILED"), Some("passed")], "{summary:?}");
    assert!(packed.path().join("hardware-results.tar.gz").exists());
}
