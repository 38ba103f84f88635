//! What is said when something is missing or goes wrong, and that no time comes with it.

use std::path::PathBuf;
use std::process::Command;

use kernelmark::device::{Binding, KernelChoice, Launch};
use kernelmark::{BenchOptions, BenchResult, Case, Device, Kernel, Problem, Status};

use crate::machine::{Machine, NVIDIA, in_process};

#[track_caller]
fn assert_ended(result: &BenchResult, status: Status, words: &str) {
    assert!(result.status == status && result.reason.as_ref().unwrap().contains(words), "{result}");
    assert!(result.help.is_some() && result.median_ns.is_none() && result.samples_ns.is_empty());
}

#[test]
fn each_fault_ends_its_own_case_and_the_next_is_measured() {
    for (settings, code, status, words) in [
        ("typo=gated", 4, Status::Failed, "NVRTC 13.0 cannot compile operations.cu"),
        (
            "refuse=701@gated",
            4,
            Status::Failed,
            "launching gated<float>: the launch is past a limit",
        ),
        ("fault=700@gated", 4, Status::Failed, "illegal memory access (ILLEGAL_ADDRESS)"),
        // By now the checks have passed, and a graph is being replayed.
        ("fault=700@gated healthy_launches=40", 4, Status::Failed, "illegal memory access"),
        ("fault=999@gated", 4, Status::Failed, "the device was lost (error 999)"),
        ("fault=702@gated", 4, Status::Timeout, "watchdog"),
    ] {
        let Some(machine) = Machine::nvidia(&format!("{settings} kernel_ns=4000")) else { return };
        let args = "run --device cuda --cache warm --runs 5 glu:n=9 gelu:n=9";
        let results = machine.record(args, code).results;
        assert_ended(&results[0], status, words);
        assert!(
            results[1].status == Status::Ok && results[1].median_ns.is_some(),
            "{}",
            results[1]
        );
    }
}

#[test]
fn a_case_too_large_for_the_card_is_skipped() {
    let Some(machine) = Machine::nvidia("memory_mib=8") else { return };
    // Only the kernel knows that the second needs room for all its scores.
    let cases = "gelu:n=2000000 attention:q_len=2000,kv_len=2000,dim=1 gelu:n=9";
    let results =
        machine.record(&format!("check --device cuda --kernel unfused {cases}"), 0).results;
    assert_ended(&results[0], Status::Skipped, "of device memory, and 8.00 MiB is free");
    assert_ended(&results[1], Status::Skipped, "allocating 15.3 MiB: the GPU is out of memory");
    assert_eq!(results[2].status, Status::Ok);
}

#[test]
fn a_device_opened_after_a_fault_works_and_nothing_leaks() {
    in_process(NVIDIA, "fault=700@gated kernel_ns=4000", || {
        let run = |case: &str| {
            let (device, case) =
                (kernelmark::open_device("cuda").unwrap(), case.parse::<Case>().unwrap());
            let options =
                BenchOptions::default().timing(kernelmark::Timing::Kernel).clear_cache(false);
            kernelmark::run_benchmark(&case, &*device, &options.runs(5)).unwrap().status
        };
        assert_eq!([run("glu:n=9"), run("gelu:n=9")], [Status::Failed, Status::Ok]);
        // SAFETY: the library is the simulator, and this is its function's type.
        let live_objects = unsafe {
            let simulator = libloading::Library::new("libcuda.so.1").unwrap();
            simulator.get::<extern "C" fn() -> i32>("simulatorLiveObjects").unwrap()()
        };
        assert_eq!(live_objects, 0);
    });
}

#[test]
fn devices_says_what_is_missing_and_how_to_get_it() {
    let mut cases = vec![
        (NVIDIA, "devices=0", ["the CUDA driver finds no device", "CUDA_VISIBLE_DEVICES"]),
        (
            NVIDIA,
            "devices=2",
            ["cuda:1    Simulator 1 (CUDA 13.0, NVRTC 13.0, sm_80", "L2 1.00 MiB"],
        ),
    ];
    let has_real_libraries =
        ["/dev/nvidiactl", "/dev/kfd", "/usr/local/cuda", "/opt/cuda", "/opt/rocm"]
            .iter()
            .any(|path| std::path::Path::new(path).exists());
    if has_real_libraries {
        test_support::skip("bare-machine", "a real CUDA or ROCm would be found in place of none");
    } else {
        cases.extend([
            (&[][..], "", ["no CUDA driver: cannot find libcuda.so.1", "install ROCm"]),
            (&NVIDIA[..1], "", ["Simulator 0: no usable NVRTC: cannot find", "pip install"]),
            (NVIDIA, "driver=12040", ["NVRTC 13.0 is too new for a CUDA 12.4 driver", "-cu12"]),
        ]);
    }
    for (libraries, settings, expected) in cases {
        let Some(machine) = Machine::with(libraries, settings) else { return };
        let (code, text) = machine.run("devices");
        assert!(code == 0 && expected.iter().all(|words| text.contains(words)), "{text}");
    }
    let Some(machine) = Machine::with(&NVIDIA[..1], "").filter(|_| !has_real_libraries) else {
        return;
    };
    let args = "run --device cuda --device cuda:1 --device rocm --kernel tuned --kernel cublas gemv:k=2,n=2";
    let expected =
        ["NVRTC", "no usable cuBLAS", "there is no cuda:1", "cuda:1", "no HIP driver", "HIP"];
    let results = machine.record(args, 2).results;
    assert_eq!(results.len(), expected.len());
    results
        .iter()
        .zip(expected)
        .for_each(|(result, words)| assert_ended(result, Status::Skipped, words));
}

#[test]
fn the_real_drivers_load_and_find_no_device() {
    let Some(toolkits) = std::env::var_os("KERNELMARK_TOOLKITS").map(PathBuf::from) else {
        return test_support::skip("cuda-drivers", "KERNELMARK_TOOLKITS is not set");
    };
    let mut devices = Command::new(env!("CARGO_BIN_EXE_kernelmark"));
    devices.arg("devices").env("LD_LIBRARY_PATH", toolkits.join("nvidia/cuda-compat"));
    devices.env("ROCM_PATH", toolkits.join("rocm"));
    devices.env("CUDA_VISIBLE_DEVICES", "").env("HIP_VISIBLE_DEVICES", "-1");
    let text = String::from_utf8(devices.output().unwrap().stdout).unwrap();
    for words in [
        "CUDA driver finds no device (CUDA_ERROR_NO_DEVICE)",
        "HIP driver finds no device (hipError",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

/// The `tuned` kernel, on tensors that are moved four bytes from where they were allocated.
struct Shifted(Box<dyn Kernel>);

impl Kernel for Shifted {
    fn name(&self) -> &str {
        "shifted"
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> kernelmark::Result<Box<dyn Launch + 'a>> {
        let mut copies = copies.to_vec();
        copies.iter_mut().flatten().for_each(|binding| binding.offset += 4);
        let error = self.0.prepare(device, problem, &copies).err().expect("it was accepted");
        Err(kernelmark::Error::unsupported(error.message()))
    }
}

#[test]
fn tensors_that_vector_loads_would_fault_on_are_refused() {
    in_process(NVIDIA, "", || {
        let device = kernelmark::open_device("cuda").unwrap();
        let shifted = Shifted(device.kernel(&KernelChoice::named("tuned", 1)).unwrap());
        let case: Case = "saxpy:n=64".parse().unwrap();
        let result = kernelmark::check_kernel(&case, &*device, &shifted, &Default::default());
        assert!(result.unwrap().reason.unwrap().contains("not aligned to 16 bytes"));
    });
}
