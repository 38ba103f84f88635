//! One probe, in the process that opens the device.

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice};
use kernelmark_core::record::{BenchResult, Entry, Style};
use kernelmark_core::sampler::Wall;
use kernelmark_core::{Error, Result};

use super::kernels::{Inference, Saxpy};
use super::launches::Submission;
use super::probe::EMPTY;
use super::rounds::Rounds;
use super::{Probe, resources};
use crate::measure::{Contender, Entrant, Observed, Observer, Task};

/// Runs one of [`task`](super::task)'s tasks here. `clock` is read at both ends of whatever is
/// timed, except by the two probes that compute.
pub fn measure(probe: Probe, task: &Task, clock: Wall, observer: Observer) -> Result<Entry> {
    let device = task.contenders[0].device.open()?;
    let device = device.as_ref();
    let out = Binding::allocate(device, 256)?;
    let kernels: Vec<_> =
        task.contenders.iter().map(|contender| kernel(probe, device, &contender.kernel)).collect();
    let method = task.method(observer);
    let setup = probe.problem()?.map(|problem| method.set_up(device, &problem));
    let enter = |(side, mut result): (usize, BenchResult)| {
        result.adapter = Some(device.info().adapter.clone());
        let arm = match (&setup, &kernels[side]) {
            (_, Some(Err(error))) => Err(error.clone()),
            (Some(setup), Some(Ok(kernel))) => {
                return setup.prepare(kernel.as_ref(), result, side).map(Observed::erased);
            }
            _ => rounds(probe, &task.contenders[side], device, &out, clock),
        };
        Entrant { result, arm }.map(|arm| Observed::new(arm, observer, side).erased())
    };
    let mut entrants: Vec<_> = probe.planned(task)?.into_iter().enumerate().map(enter).collect();
    let mut entry = method.sample(&mut entrants);
    if matches!(probe, Probe::Inference(_)) {
        // So little work is near no ceiling.
        entry.results.iter_mut().for_each(BenchResult::forget_ceiling);
        let share = entry.finding.as_ref().and_then(|finding| finding.speedup);
        if let Some(layers) = entry.results.last_mut().and_then(|result| result.probe.as_mut()) {
            layers.overhead_share = share.map(|share| share.min(1.0));
        }
    }
    Ok(entry)
}

/// The kernel of an arm that computes.
fn kernel(
    probe: Probe,
    device: &dyn Device,
    choice: &KernelChoice,
) -> Option<Result<Box<dyn Kernel>>> {
    match probe {
        Probe::Saxpy(_) => Some(choice.name.parse().map(|style| Box::new(Saxpy(style)) as _)),
        Probe::Inference(_) if choice.name != EMPTY => Some(device.kernel(choice)),
        _ => None,
    }
}

fn rounds<'a>(
    probe: Probe,
    contender: &'a Contender,
    device: &'a dyn Device,
    out: &'a Binding,
    clock: Wall<'a>,
) -> Result<Rounds<'a>> {
    match probe {
        Probe::OpenWarm => Ok(resources::opening(&contender.device, clock)),
        Probe::Create(len) | Probe::Touch(len) | Probe::Release(len) => {
            Ok(resources::buffer_life(probe, device, len, clock))
        }
        Probe::CompileUnique | Probe::CompileCached | Probe::FirstLaunch => {
            resources::compiling(probe, device, out, clock)
        }
        Probe::Launch(submission) => {
            submission.arm(device, out, contender.kernel.name.parse()?, clock)
        }
        Probe::Upload(len) | Probe::Readback(len) => resources::transfer(probe, device, len, clock),
        Probe::Inference(layers) => {
            let batch = Submission::Batch(Inference { layers }.launches());
            // The whole batch is one call, as the layers are.
            Ok(batch.arm(device, out, Style::Checked, clock)?.launching(1, device))
        }
        Probe::OpenCold | Probe::Saxpy(_) => {
            Err(Error::invalid(format!("{} cannot be measured in this way", probe.case())))
        }
    }
}
