//! Kernels with host code, structures, constants and clusters, on the simulator.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use kernelmark::Status;

use crate::machine::{AMD, Machine};

const BRIEF: &str = "--cache warm --warmup 0 --runs 3";
const CONSTANT: &str = include_str!("../kernels/hosted/gemv_constant.cu");

/// Its launch takes 2 ms, on the stream that `ON` names.
const HOST_CODE: &str = r#"
extern "C" int simulatorEnqueue(void *stream, void (*)(void *), void *, long long ns), cuStreamCreate(void **, unsigned);
struct Job { const float *x; float *y; int n; float alpha; };
static void *side_stream() { static void *made; if (!made) cuStreamCreate(&made, 1); return made; }
extern "C" void saxpy(Job job, void *stream) {
    auto add = [](void *data) {
        Job *job = (Job *)data;
        for (int i = 0; i < job->n; i++) job->y[i] += job->alpha * job->x[i];
        delete job;
    };
    simulatorEnqueue(ON, add, new Job(job), 2000000);
}
"#;

fn write(machine: &Machine, name: &str, text: &str) {
    fs::write(machine.folder().join(name), text).unwrap();
}

fn header(start: &str, last: &str) -> String {
    format!(
        "{start}\npattern = 'saxpy'\nentry = 'saxpy'\nargs = [['x', 'out', 'n', 'f32:alpha'], '{last}']"
    )
}

#[test]
fn a_ready_librarys_work_is_inside_the_time_or_is_caught() {
    let (Some(nvidia), Some(amd)) = (Machine::nvidia(""), Machine::with(AMD, "")) else { return };
    for (machine, device, on, last, code) in [
        (&nvidia, "cuda", "stream", "stream", 0),
        (&amd, "rocm", "stream", "stream", 0),
        (&nvidia, "cuda", "nullptr", "null", 0),
        (&nvidia, "cuda", "nullptr", "stream", 3),
        (&nvidia, "cuda", "side_stream()", "null", 3),
    ] {
        write(machine, "k.cpp", HOST_CODE);
        let mut compiler = Command::new("g++");
        compiler.args(["-shared", "-fPIC", "k.cpp", "-o", "k.so", &format!("-DON={on}")]);
        assert!(compiler.current_dir(machine.folder()).status().unwrap().success());
        write(machine, "k.toml", &header(&format!("source = 'k.so'\ndevice = '{device}'"), last));
        let result = &machine.record(&format!("run k.toml saxpy:n=9 {BRIEF}"), code).results[0];
        let is_caught = result.reason.as_ref().is_some_and(|it| it.contains("on another stream"));
        let is_timed = result.median_ns.is_some_and(|ns| (1.99e6..2.2e6).contains(&ns));
        assert_eq!(
            (is_timed, is_caught, &*result.device),
            (code == 0, code == 3, device),
            "{result}"
        );
    }
}

/// It hands the source and the output to g++, with the little of the runtime that our caller uses.
const NVCC: &str = r#"#!/bin/sh
[ "$1" != --version ] || exec echo 'release 13.0, V13.0.1'
exec g++ -std=c++17 -shared -fPIC -include "${0%/*}/runtime.h" -x c++ "$1" "$2" "$3"
"#;
const RUNTIME: &str = "typedef int cudaError_t; static int last_error;
    inline int cudaGetLastError() { return last_error; }
    inline const char *cudaGetErrorString(int) { return \"invalid configuration argument\"; }";

#[test]
fn a_source_with_host_code_is_built_by_nvcc_and_its_errors_are_named() {
    let Some(machine) = Machine::nvidia("") else { return };
    write(&machine, "k.cu", HOST_CODE);
    let run = |on: &str| {
        write(
            &machine,
            "k.toml",
            &header(&format!("source = 'k.cu'\nlaunch = 'host'\ndefines.ON = '{on}'"), "stream"),
        );
        let mut command = machine.command(env!("CARGO_BIN_EXE_kernelmark"));
        command.current_dir(machine.folder()).env("CUDACXX", machine.folder().join("nvcc"));
        let output = command.args(["check", "k.toml", "saxpy:n=9"]).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let (code, text) = run("stream");
    assert!(code == 2 && text.contains("pip install nvidia-cuda-nvcc"), "{text}");
    write(&machine, "runtime.h", RUNTIME);
    write(&machine, "nvcc", NVCC);
    fs::set_permissions(machine.folder().join("nvcc"), fs::Permissions::from_mode(0o755)).unwrap();
    for (on, wanted, words) in [
        ("stream", 0, "1 ok"),
        ("(last_error = 9, stream)", 4, "with the runtime: invalid configuration argument"),
        ("missing", 4, "k.cu:11:"),
    ] {
        let (code, text) = run(on);
        assert!(code == wanted && text.contains(words), "{on}: {text}");
    }
}

#[test]
fn a_structure_is_passed_and_a_constant_array_follows_its_tensor() {
    let Some(machine) = Machine::nvidia("") else { return };
    write(&machine, "k.cu", CONSTANT);
    let record = machine.record(&format!("run k.cu gemv:k={{31,1025}},n=67 --strict {BRIEF}"), 0);
    assert_eq!((record.results[0].status, record.results[1].status), (Status::Ok, Status::Skipped));
    assert!(record.results[1].reason.as_ref().unwrap().ends_with("`factors` holds 4096"));
}

#[test]
fn a_cluster_reaches_the_kernel_on_a_card_that_has_them() {
    let (Some(ampere), Some(hopper)) = (Machine::nvidia(""), Machine::nvidia("major=9")) else {
        return;
    };
    let text = CONSTANT.replace("= sum;", "= sum * clusterDim.x / 2;");
    for (machine, size, code, words) in [
        (&hopper, 2, 0, "1 ok"),
        (&hopper, 3, 4, "a grid of [4, 1, 1] does not split into clusters of [3, 1, 1]"),
        (&ampere, 2, 2, "clusters need sm_90 or later, and this card is sm_80"),
    ] {
        write(
            machine,
            "k.cu",
            &text.replace("// block", &format!("// cluster = {size}\n// block")),
        );
        let (exit, output) = machine.run("check k.cu gemv:k=5,n=67");
        assert!(exit == code && output.contains(words), "{output}");
    }
}
