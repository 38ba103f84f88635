//! `overhead`, with `--device wgpu`.

use std::collections::BTreeSet;

use kernelmark::device::{Binding, KernelChoice};
use kernelmark::record::{Record, Style};
use kernelmark::{ErrorKind, Status, ToProblem, open_device};

use crate::commands::{kernelmark, stdout};
use crate::support::{Own, assert_mentions, case};

#[test]
fn every_probe_but_the_graph_runs() {
    let Some(_own) = Own::open() else { return };
    let words = "overhead --device wgpu --elements 5003 --layers 3 --warmup 0 --runs 3 --json -";
    let record = Record::parse(stdout(&mut kernelmark(words)).as_bytes()).unwrap();
    let (ran, skipped): (Vec<_>, Vec<_>) =
        record.results.iter().partition(|result| result.status == Status::Ok);
    let mut names: Vec<&str> = ran.iter().map(|result| result.pattern.as_str()).collect();
    names.dedup();
    assert_eq!(
        names.join(" "),
        "device_open buffer_create shader_compile encode submit dispatch_sync dispatch_batch \
         dispatch_pipelined transfer saxpy inference_sim"
    );
    let [raw, graph] = skipped[..] else { panic!("{skipped:?}") };
    assert_eq!(raw.probe.as_ref().unwrap().style, Some(Style::Raw));
    assert_mentions(&graph.reason, "wgpu has no graphs");
    let batches = ran.iter().filter(|result| result.pattern == "dispatch_batch");
    let sizes: BTreeSet<u64> = batches.filter_map(|result| result.probe.as_ref()?.batch).collect();
    assert_eq!(sizes, [1, 10, 100, 1000].into());
    assert_mentions(record.overhead_advice(), "launching dominates a kernel under");
}

/// Such a device has a handler of its errors, where a user's has scopes.
#[test]
fn a_device_that_kernelmark_opened_returns_its_errors_and_then_works() {
    let Some(_own) = Own::open() else { return };
    let (device, problem) =
        (open_device("wgpu").unwrap(), case("gelu:n=999").to_problem().unwrap());
    let kernel = device.kernel(&KernelChoice::named("tuned", 1)).unwrap();
    let prepare = |bytes| {
        let mut tensors = [(); 2].map(|()| Binding::allocate(device.as_ref(), bytes).unwrap());
        // They claim the tensors' size, so that only the driver can find a buffer too short.
        tensors.iter_mut().for_each(|binding| binding.bytes = 999 * 4);
        kernel.prepare(device.as_ref(), &problem, &[tensors.into()]).err()
    };
    let error = prepare(256).unwrap();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert_mentions([error.message()], "while binding");
    assert_eq!(prepare(4096), None);
}
