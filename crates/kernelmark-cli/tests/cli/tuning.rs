//! `tune`, its log and its winners.

use std::fs;
use std::time::Duration;

use kernelmark::record::{Record, Stage};
use kernelmark::{KernelFile, Status, TuneOptions, tune};

use super::Folder;

/// It does its work `REPEATS` times, so 1 is far the best. The values past 100 go wrong, and 106
/// is the quickest of all.
const KERNEL: &str = r#"// [kernelmark]
// pattern = "gemv"
// entry = "gemv"
// args = ["x", "b", "out", "k", "n"]
// tune.REPEATS = [VALUES]
// require = "REPEATS != 7"

#include <math.h>

_Static_assert(REPEATS != 101, "too many");

void gemv(const float *x, const float *b, volatile float *out, int k, int n) {
    if (REPEATS == 102) __builtin_trap();
    while (REPEATS == 103) out[0] = 0;
    if (REPEATS == 106 && !isnan(out[0])) return;
    for (int repeat = 0; repeat < (REPEATS > 100 ? 1 : REPEATS); repeat++)
        for (int j = 0; j < n; j++) {
            out[j] = REPEATS == 104;
            for (int p = 0; p < k; p++) out[j] += x[p] * b[p * n + j];
        }
}
"#;
const CASE: &str = "gemv:k=64,n=64";

fn folder(values: &str) -> Folder {
    Folder::new().on_a_scripted_clock().with("k.c", &KERNEL.replace("VALUES", values))
}

/// Each value of `REPEATS` with how it ended, in order.
fn endings(record: &Record) -> Vec<(u32, Status, Stage)> {
    let ending = |result: &kernelmark::BenchResult| {
        let trial = result.trial.as_ref().unwrap();
        (trial.settings["REPEATS"].parse().unwrap(), result.status, trial.stage)
    };
    let mut all: Vec<_> = record.results.iter().map(ending).collect();
    all.sort_by_key(|ending| ending.0);
    all
}

#[test]
fn bad_configurations_are_recorded_and_never_rank() {
    let record = folder("8, 106, 101, 102, 103, 104, 1, 7, 64")
        .record(&format!("tune k.c {CASE} --timeout 4s"));
    let all = endings(&record);
    let bad = [
        (101, Status::Failed),
        (102, Status::Crashed),
        (103, Status::Timeout),
        (104, Status::Wrong),
        (106, Status::Suspect),
    ];
    assert_eq!(all[3..], bad.map(|(value, status)| (value, status, Stage::Rejected)));
    assert_eq!(
        (all[0], all[2]),
        ((1, Status::Ok, Stage::Winner), (64, Status::Ok, Stage::Dropped))
    );
    let gain = &record.comparisons[0];
    assert!(
        record.result(&gain.a).unwrap().trial.as_ref().unwrap().is_default
            && gain.finding.speedup > Some(2.0)
    );
    folder("104, 102").assert_exits(&format!("tune k.c {CASE}"), 4, "2 rejected");
    folder("7").assert_exits(&format!("tune k.c {CASE}"), 2, "every configuration was ruled out");
}

#[test]
fn run_uses_a_winner_until_the_source_or_the_device_changes() {
    let folder = folder("8, 1");
    folder.assert_exits(&format!("run k.c {CASE} --tuned"), 2, "has no winner");
    folder.assert_exits(&format!("tune k.c {CASE}"), 0, "winner: k.c[REPEATS=1]");
    folder.stdout("tune k.c gemv:k=32,n=32");
    let record = folder.record(&format!("compare k.c[REPEATS=8] k.c {CASE} --tuned"));
    assert_eq!(
        [0, 1].map(|side| &*record.results[side].kernel),
        ["k.c[REPEATS=8]", "k.c[REPEATS=1]"]
    );
    let saved = fs::read_to_string(folder.path("k.c.tuned.json")).unwrap();
    let folder = folder
        .with("other.json", &saved.replace(record.results[0].adapter.as_ref().unwrap(), "Abacus"));
    folder.assert_exits(
        &format!("run k.c {CASE} --winners other.json"),
        2,
        "another device: Abacus",
    );
    folder.assert_exits(
        &format!("tune k.c {CASE} --winners k.c.tuning.json"),
        2,
        "not a file of tuning winners",
    );
    let folder = folder.with("k.c", &KERNEL.replace("VALUES", "8, 1, 2"));
    folder.assert_exits(&format!("run k.c {CASE} --tuned"), 2, "has changed since");
    folder.assert_exits(&format!("tune k.c {CASE} --resume"), 2, "not a log of k.c as that is now");
}

#[test]
fn a_killed_search_resumes_and_keeps_what_it_measured() {
    // The search is killed while it waits for the one that hangs.
    let (folder, args) = (folder("8, 103, 1, 16"), format!("tune k.c {CASE}"));
    let mut child = folder.command(&args).stdout(std::process::Stdio::null()).spawn().unwrap();
    let so_far =
        || Record::load(folder.path("k.c.tuning.json")).ok().filter(|log| !log.results.is_empty());
    let after_a_pause = |_| {
        std::thread::sleep(Duration::from_millis(10));
        so_far()
    };
    let earlier = (0..6000).find_map(after_a_pause).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    folder.assert_exits(&format!("{args} --resume --timeout 4s"), 0, "from the log");
    let log = Record::load(folder.path("k.c.tuning.json")).unwrap();
    assert!(
        log.complete
            && log.results.len() == 4
            && log.results[0].kernel == earlier.results[0].kernel
    );
    assert_eq!(endings(&log)[0], (1, Status::Ok, Stage::Winner));
}

#[test]
fn the_parts_of_a_space_merge_and_run_off() {
    let folder = folder("8, 16, 1, 32, 4");
    for part in ["1/2", "2/2"] {
        folder.stdout(&format!("tune k.c {CASE} --shard {part}"));
    }
    assert!(!folder.path("k.c.tuned.json").exists());
    folder.stdout("report k.c.tuning.1-of-2.json k.c.tuning.2-of-2.json -o all.json");
    folder.assert_exits(
        &format!("tune k.c {CASE} --json all.json --resume"),
        0,
        "5 configurations, 5 from the log",
    );
    let all = endings(&Record::load(folder.path("all.json")).unwrap());
    assert_eq!(
        all.iter()
            .filter(|ending| ending.2 == Stage::Winner)
            .map(|ending| ending.0)
            .collect::<Vec<_>>(),
        [1]
    );
}

#[test]
fn a_huge_space_needs_a_budget_and_keeps_to_it() {
    let axes: String = (0..12).map(|axis| format!("// tune.A{axis} = [0, 1, 2, 3]\n")).collect();
    let folder = Folder::new().with(
        "k.c",
        &KERNEL.replace("VALUES", "1, 4").replace("// require", &(axes + "// require")),
    );
    folder.assert_exits(&format!("tune k.c {CASE}"), 2, "--budget");
    folder.assert_exits(&format!("tune k.c {CASE} --budget 300ms --time 10ms"), 0, "not reached");
}

#[test]
fn the_library_tunes_through_a_worker() {
    let folder = folder("8, 102, 1");
    let file = KernelFile::load(folder.path("k.c")).unwrap();
    assert!(
        tune(&file, CASE, &TuneOptions::default())
            .unwrap_err()
            .to_string()
            .contains("serve_tuning")
    );
    // The worker is the command, behind a script that gives it the scripted clock. Another process
    // writes the script: were it open here, a fork in another test could keep it from being run.
    let settings: String =
        folder.1.iter().map(|(name, value)| format!("{name}='{value}' ")).collect();
    let script = format!("#!/bin/sh\n{settings}exec '{}' \"$@\"", env!("CARGO_BIN_EXE_kernelmark"));
    let mut writer = std::process::Command::new("sh");
    writer.args(["-c", r#"printf '%s\n' "$0" >worker && chmod +x worker"#, &script]);
    assert!(writer.current_dir(&folder.0).status().unwrap().success());
    let tuning = tune(&file, CASE, &TuneOptions::default().worker(folder.path("worker"))).unwrap();
    assert_eq!(endings(&tuning.record)[2], (102, Status::Crashed, Stage::Rejected));
    let (kernel, result) = tuning.winner.unwrap();
    assert!(result.kernel.ends_with("k.c[REPEATS=1]"));
    let again = kernelmark::check_kernel(
        &file.problem(CASE).unwrap(),
        &kernelmark::Cpu::new(),
        &kernel,
        &Default::default(),
    );
    assert_eq!(again.map(|again| (again.kernel, again.status)), Ok((result.kernel, Status::Ok)));
}

#[test]
fn winners_of_format_1_are_still_used() {
    let saved = |name: &str| {
        fs::read_to_string(format!("{}/tests/fixtures/tuning-1/{name}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let folder = Folder::new().with("k.c", &saved("k.c"));
    // As if they had been saved on this processor.
    let here = folder.record("check k.c saxpy:n=4096").results.remove(0).adapter.unwrap();
    let folder = folder.with("k.c.tuned.json", &saved("k.c.tuned.json").replace("AMD EPYC", &here));
    assert_eq!(folder.record("check k.c saxpy:n=4096 --tuned").results[0].kernel, "k.c[STEP=1]");
    let folder = folder
        .with("newer.json", &saved("k.c.tuned.json").replace("\"format\": 1", "\"format\": 99"));
    folder.assert_exits("check k.c saxpy:n=4096 --winners newer.json", 2, "it has format 99");
    let folder = folder.with("cut.json", r#"{"format": 1, "winners": [{"median_ns": 1."#);
    folder.assert_exits("check k.c saxpy:n=4096 --winners cut.json", 2, "it is cut short");
}
