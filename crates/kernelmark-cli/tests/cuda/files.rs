//! CUDA and HIP kernel files.

use std::fs;

use kernelmark::Status;

use crate::machine::{AMD, Machine};
use crate::samples::{STARTERS, samples};

const BRIEF: &str = "--cache warm --warmup 0 --runs 2";

/// With the samples beside each other, in the folder that the machine runs in.
fn with_samples(machine: Machine) -> Machine {
    for sample in [samples("right", &["cu"]), samples("wrong", &["cu"])].into_iter().flatten() {
        fs::copy(&sample.path, machine.folder().join(format!("{}.cu", sample.name))).unwrap();
        _ = fs::copy(sample.path.with_file_name("reduce.cuh"), machine.folder().join("reduce.cuh"));
    }
    machine
}

#[test]
fn samples_are_judged_rightly_alone_and_as_either_arm() {
    let Some(machine) = Machine::nvidia("").map(with_samples) else { return };
    for sample in samples("right", &["cu"]) {
        let result = &machine
            .record(&format!("run {}.cu {} {BRIEF}", sample.name, sample.case), 0)
            .results[0];
        assert_eq!((result.status, &*result.device), (Status::Ok, "cuda"));
        assert!(result.detail.as_ref().unwrap().contains(" registers, "), "{result:?}");
    }
    let (right, wrong, case) =
        ("matmul_tiled.cu", "matmul_missing_barrier.cu", "matmul:m=17,n=19,k=33");
    for (words, side) in [
        (format!("run {wrong}"), 0),
        (format!("compare {wrong} {right}"), 0),
        (format!("compare cublas {wrong}"), 1),
    ] {
        assert_eq!(
            machine.record(&format!("{words} {case} {BRIEF}"), 3).results[side].status,
            Status::Wrong
        );
    }
}

#[test]
fn every_starter_is_right_and_hip_goes_to_rocm() {
    let (Some(nvidia), Some(amd)) = (Machine::nvidia(""), Machine::with(AMD, "")) else { return };
    let all = STARTERS.iter().map(|starter| (&nvidia, "cu", "cuda", starter));
    for (index, (machine, extension, device, (pattern, cases))) in
        all.chain([(&amd, "hip", "rocm", &STARTERS[9])]).enumerate()
    {
        assert_eq!(machine.run(&format!("new {pattern} {index}.{extension}")).0, 0);
        let record = machine.record(&format!("check {index}.{extension} {cases}"), 0);
        assert!(
            record
                .results
                .iter()
                .all(|result| result.status == Status::Ok && result.device == device),
            "{pattern}"
        );
    }
}

#[test]
fn limits_and_mistakes_are_named_before_launch() {
    let Some(machine) = Machine::nvidia("").map(with_samples) else { return };
    let text = fs::read_to_string(machine.folder().join("gemv_split_k.cu")).unwrap();
    for (old, new, words) in [
        (
            "65536\n",
            "200000\n",
            "needs 200000 bytes of shared memory, and its limit on this card is 166912",
        ),
        ("[8, 2, 2]", "[64, 32]", "needs 2048 threads in a block"),
        (
            "\"k\", \"n\"]",
            "\"k\", \"f32:n\"]",
            "k.cu:8: argument 5 is the f32 `n`, but `ops::gemv<3>` takes an integer",
        ),
        ("= 0;\n    for", "= missing;\n    for", "k.cu:28:"),
    ] {
        assert!(text.contains(old), "{old}");
        fs::write(machine.folder().join("k.cu"), text.replace(old, new)).unwrap();
        let (code, output) = machine.run("check k.cu gemv:k=5,n=3");
        assert!(code == 4 && output.contains(words), "{output}");
    }
}

fn only_build(machine: &Machine) -> std::path::PathBuf {
    let entries = machine.folder().join(".cache/kernelmark/builds").read_dir().unwrap();
    let mut paths = entries.map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().unwrap() == "gpu").unwrap()
}

#[test]
fn a_damaged_build_is_made_again() {
    let Some(machine) = Machine::nvidia("") else { return };
    machine.run("new gemv k.cu");
    machine.record("check k.cu gemv:k=5,n=3", 0);
    let path = only_build(&machine);
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&[][..], &whole[..whole.len() / 2], &flipped] {
        fs::write(&path, damaged).unwrap();
        machine.record("check k.cu gemv:k=5,n=3", 0);
        assert!(fs::read(&path).unwrap() == whole);
    }
}

#[test]
fn a_ready_image_runs_and_is_held_to_the_sizes_of_its_parameters() {
    let Some(machine) = Machine::nvidia("") else { return };
    let folder = machine.folder();
    machine.run("new gemv k.cu");
    machine.record("check k.cu gemv:k=5,n=3", 0);
    // A build is kept as its compiler's name, its symbol, and then its image.
    let build = fs::read(only_build(&machine));
    fs::write(
        folder.join("k.ptx"),
        build.unwrap().strip_prefix(b"NVRTC 13.0\ngemv_kernel\n").unwrap(),
    )
    .unwrap();
    for (entry, last, code, words) in [
        ("gemv_kernel", "'n'", 0, "1 ok"),
        ("gemv_kernel", "'i64:n'", 4, "takes 4 bytes there"),
        ("gemv_kernel", "'n', 'null'", 4, "takes 5 arguments, and `args` has 6"),
        ("other", "'n'", 4, "k.ptx has no kernel called `other`"),
    ] {
        let header = format!(
            "source = 'k.ptx'\npattern = 'gemv'\nentry = '{entry}'\nargs = ['x', 'b', 'out', 'k', {last}]\ngrid = 1\nblock = 32"
        );
        fs::write(folder.join("k.toml"), header).unwrap();
        let (exit, output) = machine.run("check k.toml gemv:k=5,n=3");
        assert!(exit == code && output.contains(words), "{output}");
    }
}

#[test]
fn a_search_builds_ahead_and_names_a_winner() {
    let Some(machine) = Machine::nvidia("").map(with_samples) else { return };
    let (code, output) = machine.run("tune gemv_split_k.cu gemv:k=9,n=2 --cache warm --time 1ms");
    assert!(code == 0 && output.contains("winner: gemv_split_k.cu[SPLIT="), "{output}");
}
