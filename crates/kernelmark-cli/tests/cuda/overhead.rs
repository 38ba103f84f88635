//! `overhead`: every probe end to end, and the driver's calls that fall inside each clock.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::time::Duration;

use kernelmark::Status;
use kernelmark::record::Style;
use kernelmark::session::Settings;
use kernelmark::tools::overhead::{self, Sizes};
use libloading::Library;

use crate::machine::{AMD, Machine, NVIDIA, in_process};

const SMALL: &str = "--elements 5003 --layers 3 --warmup 0 --runs 2";

/// The simulator's calls since this was last asked.
fn take_trace() -> String {
    // SAFETY: it is the simulator's function, which returns a string that lasts until its next call.
    unsafe {
        let library = Library::new("libcuda.so.1").unwrap();
        let take = *library.get::<extern "C" fn() -> *const c_char>("simulatorTakeTrace").unwrap();
        std::mem::forget(library);
        CStr::from_ptr(take()).to_str().unwrap().trim_end().to_owned()
    }
}

/// Measures one probe, and returns the calls between each reading of its clock and the next.
fn traces(case: &str, kernel: &str) -> Vec<String> {
    let mut settings = Settings::default();
    settings.options = settings.options.warmup_runs(1).runs(2);
    let probes = overhead::select(&settings, &[], Sizes { elements: 5003, layers: 3 }).unwrap();
    let probe = probes.into_iter().find(|probe| probe.case() == case).unwrap();
    let task = overhead::task(&settings, probe, &"cuda".parse().unwrap(), &[kernel]);
    let stretches = RefCell::new(Vec::new());
    let clock = || {
        stretches.borrow_mut().push(take_trace());
        Duration::from_millis(stretches.borrow().len() as u64)
    };
    take_trace();
    let result = &overhead::measure(probe, &task, &clock, kernelmark::measure::UNOBSERVED)
        .unwrap()
        .results[0];
    assert_eq!(result.status, Status::Ok, "{result}");
    clock();
    stretches.take()
}

#[track_caller]
fn assert_inside(case: &str, kernel: &str, calls: &str) {
    let inside: BTreeSet<String> = traces(case, kernel).into_iter().skip(1).step_by(2).collect();
    assert_eq!(inside, BTreeSet::from([calls.trim_end().to_owned()]), "{case}, {kernel}");
}

#[test]
fn each_way_of_launching_has_only_its_own_calls_inside_the_clock() {
    in_process(NVIDIA, "", || {
        for (style, enter) in [("checked", "enter "), ("raw", "")] {
            let launches = |count| format!("{enter}launch ").repeat(count);
            assert_inside("encode", style, &launches(100));
            assert_inside("submit", style, &format!("{}{enter}wait", launches(100)));
            assert_inside("dispatch_sync", style, &format!("{}{enter}wait", launches(1)));
            for batch in [1, 10, 100, 1000] {
                let calls = format!("{}{enter}wait", launches(batch));
                assert_inside(&format!("dispatch_batch:batch={batch}"), style, &calls);
            }
            let ahead = format!("{enter}launch {enter}mark {enter}wait_older ").repeat(100);
            assert_inside("dispatch_pipelined", style, &format!("{ahead}{enter}wait"));
        }
        assert_inside("graph_replay:batch=100", "checked", "enter replay enter wait");
        let empty_layers = format!("{}enter wait", "enter launch ".repeat(9));
        assert_inside("inference_sim:layers=3", "empty", &empty_layers);
    });
}

#[test]
fn each_part_of_a_resource_has_only_its_own_calls_inside_the_clock() {
    in_process(NVIDIA, "", || {
        let upload = "enter upload enter wait enter wait_all";
        for (case, calls) in [
            ("device_open:part=warm", "open enter stream"),
            ("buffer_create:part=create,bytes=4096", "enter allocate"),
            ("buffer_create:part=touch,bytes=4096", upload),
            ("buffer_create:part=release,bytes=4096", "enter wait enter free enter wait_all"),
            ("shader_compile:part=unique", "enter enter load enter"),
            ("shader_compile:part=cached", "enter enter load enter"),
            ("shader_compile:part=first_launch", "enter launch enter wait"),
            ("transfer:part=upload,bytes=4096", upload),
            ("transfer:part=readback,bytes=4096", "enter download enter wait"),
        ] {
            assert_inside(case, "checked", calls);
        }
    });
}

/// Their clock is the one of `--timing dispatch`, which starts and stops after a wait for all.
#[test]
fn the_probes_that_compute_have_only_launches_between_their_waits() {
    in_process(NVIDIA, "", || {
        for (case, kernel, calls) in [
            ("saxpy:n=5003", "checked", "enter launch enter wait ".to_owned()),
            ("saxpy:n=5003", "raw", "launch wait ".to_owned()),
            ("inference_sim:layers=3", "unfused", "enter launch ".repeat(9)),
        ] {
            let trace = traces(case, kernel).concat();
            // The ceilings come last, and start with a module of their own.
            let timed = trace.split(" load ").nth(1).unwrap_or_default();
            let stretches = timed.split("enter wait_all ").filter(|calls| calls.contains("launch"));
            let stretches: Vec<&str> = stretches.collect();
            assert!(stretches.contains(&calls.as_str()), "{case}: {stretches:?}");
            // The audit's two untimed stretches spoil an output between launches, and read it back.
            let mixed = stretches.iter().filter(|stretch| !stretch.replace(&calls, "").is_empty());
            let untimed = if case.starts_with("saxpy") { 0 } else { 2 };
            assert!(mixed.count() <= untimed && stretches.len() > 8, "{case}: {stretches:?}");
        }
    });
}

#[test]
fn every_probe_runs_on_both_vendors_and_ends_with_advice() {
    for (libraries, device) in [(NVIDIA, "cuda"), (AMD, "rocm")] {
        let Some(machine) = Machine::with(libraries, "") else { return };
        // With no device named, it is the GPU alone.
        let record = machine.record(&format!("overhead {SMALL}"), 0);
        let (ran, skipped): (Vec<_>, Vec<_>) =
            record.results.iter().partition(|result| result.status == Status::Ok);
        assert!(ran.iter().all(|result| result.device == device && result.median_ns > Some(0.0)));
        let mut names: Vec<&str> = ran.iter().map(|result| result.pattern.as_str()).collect();
        names.dedup();
        assert_eq!(
            names.join(" "),
            "device_open buffer_create shader_compile encode submit dispatch_sync dispatch_batch \
             dispatch_pipelined graph_replay transfer saxpy inference_sim"
        );
        let [lacking] = skipped[..] else { panic!("{skipped:?}") };
        assert_eq!(lacking.probe.as_ref().unwrap().style, Some(Style::Unchecked));
        assert_eq!(record.comparisons.len(), 10);
        assert!(record.comparisons.iter().all(|pair| pair.finding.speedup.is_some()));
        let share = ran.last().unwrap().probe.as_ref().unwrap().overhead_share.unwrap();
        assert!(share > 0.0 && share <= 1.0, "{share}");
        assert_eq!(record.overhead_advice().len(), 4);
    }
}

#[test]
fn a_driver_that_drops_launches_gets_no_time() {
    let Some(machine) = Machine::nvidia("lose=count") else { return };
    let record = machine.record(&format!("overhead submit transfer {SMALL}"), 3);
    for result in &record.results[..2] {
        assert_eq!((result.status, result.median_ns), (Status::Wrong, None));
        assert_eq!(result.reason.as_deref(), Some("50 of 100 launches ran"));
    }
    assert_eq!(record.results.last().unwrap().status, Status::Ok);
}

#[test]
fn a_refused_launch_fails_when_checked_and_is_wrong_when_raw() {
    let Some(machine) = Machine::nvidia("refuse=701@count") else { return };
    let record = machine.record(&format!("overhead dispatch_sync {SMALL}"), 4);
    assert_eq!([0, 1].map(|side| record.results[side].status), [Status::Failed, Status::Wrong]);
}

#[test]
fn with_no_gpu_it_says_what_to_do() {
    let Some(machine) = Machine::nvidia("devices=0") else { return };
    let (code, text) = machine.run("overhead");
    assert!(code == 2 && text.contains("no GPU to measure"), "{text}");
}
