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

/// A template with a preprocessor, which works in place and knows nothing of kernelmark.
const SHIPPED: &str = r#"#include "parts/common.tmpl"
@group(0) @binding(0) var<storage, read_write> src: array<TYPE>;
@group(0) @binding(1) var<uniform> params: Params;

@compute @workgroup_size(WG_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    if lane > 0 { return; }
    let start = params.offset + id.x * params.stride1;
    var top = src[start];
    var total = 0.0;
{% for turn in range(end=3) %}
    for (var i = start; i < start + {{ COLS }}u; i++) {
#if {{ turn }} == 0
        top = max(top, src[i]);
#elif {{ turn }} == 1
        total += exp(src[i] - top);
#else
        src[i] = exp(src[i] - top) / total;
#endif
    }
{% endfor %}
}
"#;
const COMMON: &str =
    "#ifdef TYPE_F32\n#define TYPE f32\n#endif\nstruct Params { offset: u32, stride1: u32 }\n";

#[test]
fn a_shipped_shader_gets_a_header_that_works_and_errors_at_its_own_lines() {
    let Some(_own) = Own::open() else { return };
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir(folder.path().join("parts")).unwrap();
    write("softmax.wgsl", SHIPPED);
    write("parts/common.tmpl", COMMON);
    stdout(kernelmark("new --from softmax.wgsl").current_dir(&folder));
    let check = |code| record(folder.path(), "check softmax.toml softmax:rows=3,cols={7,40}", code);
    assert!(check(0).results.iter().all(|result| result.status == Status::Ok));
    let built = stdout(kernelmark("build softmax.toml").current_dir(&folder));
    assert!(built.contains("main: workgroups of 256 × 1 × 1"), "{built}");
    for (name, text, place) in [
        ("softmax.wgsl", SHIPPED.replace("/ total", "/ totl"), "softmax.wgsl:18:"),
        ("parts/common.tmpl", COMMON.replace("stride1:", "stride1"), "parts/common.tmpl:4:"),
    ] {
        write(name, &text);
        let reason = check(4).results[0].reason.clone().unwrap();
        assert!(reason.contains(place), "{reason}");
    }
}
