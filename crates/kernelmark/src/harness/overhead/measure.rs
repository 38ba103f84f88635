//! One probe, in the process that opens the device.

use kernelmark_core::arm::Arm;
use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice};
use kernelmark_core::record::{Entry, Finding, Style};
use kernelmark_core::rig::Rig;
use kernelmark_core::sampler::{self, Pairing, Wall, real_time};
use kernelmark_core::{Error, Result};

use super::kernels::{Inference, Saxpy};
use super::launches::Submission;
use super::probe::EMPTY;
use super::rounds::Rounds;
use super::{Probe, resources};
use crate::closure::order_seed;
use crate::harness::protocol::Pulse;
use crate::harness::worker::Watched;
use crate::harness::{Contender, Task};

/// Runs one of [`task`](super::task)'s tasks here. `clock` is read at both ends of whatever is
/// timed, except by the two probes that compute.
pub fn measure(probe: Probe, task: &Task, clock: Wall) -> Result<Entry> {
    measure_watched(probe, task, clock, None)
}

pub(in crate::harness) fn measure_watched(
    probe: Probe,
    task: &Task,
    clock: Wall,
    pulse: Option<&Pulse>,
) -> Result<Entry> {
    let device = task.contenders[0].device.open()?;
    let device = device.as_ref();
    let out = Binding::allocate(device, 256)?;
    let rig = probe.problem()?.map(|problem| Rig::new(device, problem, &task.options));
    let rig = rig.transpose()?;
    let kernels: Vec<_> =
        task.contenders.iter().map(|contender| kernel(probe, device, &contender.kernel)).collect();

    let mut results = probe.planned(task)?;
    let mut arms: Vec<(usize, Box<dyn Arm>)> = Vec::new();
    for (side, result) in results.iter_mut().enumerate() {
        result.adapter = Some(device.info().adapter.clone());
        let arm: Result<Box<dyn Arm>> = match (&rig, &kernels[side]) {
            (_, Some(Err(error))) => Err(error.clone()),
            (Some(rig), Some(Ok(kernel))) => {
                Watched::prepare(rig, kernel.as_ref(), pulse, side).map(|arm| Box::new(arm) as _)
            }
            _ => rounds(probe, &task.contenders[side], device, &out, clock)
                .map(|arm| Box::new(Watched::new(arm, pulse, side)) as _),
        };
        match arm {
            Ok(arm) => arms.push((side, arm)),
            Err(error) => result.fail(&error),
        }
    }
    let mut finding = (results.len() == 2).then(Finding::default);
    let outcomes: Vec<_> = match &mut arms[..] {
        [(_, a), (_, b)] => {
            let Pairing { outcomes, finding: found } = sampler::compare(
                [a.as_mut(), b.as_mut()],
                &task.comparing,
                order_seed(),
                &real_time(),
            );
            finding = Some(found);
            outcomes.into()
        }
        arms => (arms.iter_mut())
            .map(|(_, arm)| sampler::measure(arm.as_mut(), &task.options, &real_time()))
            .collect(),
    };
    let is_inference = matches!(probe, Probe::Inference(_));
    for ((side, _), mut outcome) in arms.iter().zip(outcomes) {
        // So little work is near no ceiling.
        outcome.audit.ceiling.take_if(|_| is_inference);
        results[*side].conclude(outcome);
    }
    if let Some(layers) = results.last_mut().and_then(|result| result.probe.as_mut()) {
        let share = finding.as_ref().and_then(|finding| finding.speedup).filter(|_| is_inference);
        layers.overhead_share = share.map(|share| share.min(1.0));
    }
    Ok(Entry { results, finding })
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
