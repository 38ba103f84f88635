//! WGSL kernel files.

use std::fs;
use std::path::Path;

use kernelmark::Status;
use kernelmark::record::{Record, Stage};

use crate::commands::{kernelmark, stdout};
use crate::samples::{STARTERS, samples};
use crate::support::Own;

const BRIEF: &str = "--cache warm --warmup 1ms --time 5ms";

#[track_caller]
fn record(folder: &Path, words: &str, code: i32) -> Record {
    let output = kernelmark(words).args(["--json", "-"]).current_dir(folder).output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(code),
        "{words}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Record::parse(&output.stdout).unwrap()
}

#[test]
fn samples_are_judged_rightly_alone_and_as_either_arm() {
    let Some(_own) = Own::open() else { return };
    for (kind, status, code) in [("right", Status::Ok, 0), ("wrong", Status::Wrong, 3)] {
        for sample in samples(kind, &["wgsl"]) {
            let (folder, file) = (sample.path.parent().unwrap(), format!("{}.wgsl", sample.name));
            for (words, side) in [
                (format!("run {file}"), 0),
                (format!("compare {file} tuned"), 0),
                (format!("compare tuned {file}"), 1),
            ] {
                let record = record(folder, &format!("{words} {} {BRIEF}", sample.case), code);
                assert!(record.results.iter().all(|result| result.device == "wgpu"));
                assert_eq!(record.results[side].status, status, "{words}");
            }
        }
    }
}

#[test]
fn every_starter_is_right() {
    let Some(_own) = Own::open() else { return };
    for (pattern, cases) in STARTERS {
        let folder = tempfile::tempdir().unwrap();
        stdout(kernelmark(&format!("new {pattern} k.wgsl")).current_dir(&folder));
        let record = record(folder.path(), &format!("check k.wgsl {cases}"), 0);
        assert!(record.results.iter().all(|result| result.status == Status::Ok), "{pattern}");
    }
}

fn tiled_matmul(old: &str, new: &str) -> tempfile::TempDir {
    let sample =
        samples("right", &["wgsl"]).into_iter().find(|sample| sample.name == "matmul_tiled");
    let (folder, text) =
        (tempfile::tempdir().unwrap(), fs::read_to_string(sample.unwrap().path).unwrap());
    assert!(text.contains(old), "{old}");
    fs::write(folder.path().join("k.wgsl"), text.replace(old, new)).unwrap();
    folder
}

#[test]
fn mistakes_are_caught_before_launch_with_the_users_own_lines() {
    let Some(_own) = Own::open() else { return };
    for (old, new, words) in [
        ("var sum = 0.0", "var sum = missing", "k.wgsl:23:"),
        ("\"main\"", "\"mian\"", "unknown entry point `mian`"),
        (", \"out\"]", "]", "k.wgsl:7: `out` is binding 3"),
        (
            "\"n\", \"k\"]",
            "\"n\"]",
            "a list of 2, but `main` binds it to `dims`, which holds 3 scalars",
        ),
        ("\"k\"]", "\"f32:k\"]", "`k` is u32 and is given the f32 `k`"),
        ("[\"m\", \"n\", \"k\"], \"a\"", "\"a\", [\"m\", \"n\", \"k\"]", "which is a uniform"),
        ("@group(0) @binding(3)", "@group(1) @binding(0)", "not in @group(0)"),
    ] {
        let record = record(tiled_matmul(old, new).path(), "check k.wgsl matmul:size=8", 4);
        assert!(
            record.results[0].reason.as_ref().unwrap().contains(words),
            "{:?}",
            record.results[0].reason
        );
    }
}

#[test]
fn a_tile_past_the_devices_limit_fails_and_another_wins() {
    let Some(_own) = Own::open() else { return };
    let folder = tiled_matmul("", "");
    let log = record(folder.path(), "tune k.wgsl matmul:size=64 --cache warm --time 20ms", 0);
    let largest = log.results.iter().find(|result| result.kernel == "k.wgsl[TILE=64]").unwrap();
    assert_eq!(largest.status, Status::Failed);
    assert!(largest.reason.as_ref().unwrap().contains("max_compute_invocations_per_workgroup"));
    let winner =
        log.results.iter().find(|result| result.trial.as_ref().unwrap().stage == Stage::Winner);
    let used = record(folder.path(), "check k.wgsl matmul:size=64 --tuned", 0);
    assert_eq!(used.results[0].kernel, winner.unwrap().kernel);
}
