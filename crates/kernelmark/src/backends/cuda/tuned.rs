//! The built-in CUDA C kernels, as `tuned` and `unfused`.

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::{Problem, Result};

use super::Gpu;
use super::compiler::OPERATIONS;
use super::lower::{Argument, Dispatch, Schedule};
use super::module::{Function, Module};
use super::program::{Enqueue, Places, PreparedSteps};
use super::vendor::Vendor;
use crate::backends::support::bound_graph;

pub struct Tuned {
    pub fuses: bool,
}

impl Kernel for Tuned {
    fn name(&self) -> &str {
        if self.fuses { "tuned" } else { "unfused" }
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let gpu = Gpu::of(device)?;
        let (graph, card) = (bound_graph(problem, copies)?, &gpu.context.card);
        let has_mma = gpu.context.driver.vendor == Vendor::Nvidia && card.architecture[0] >= 8;
        let schedule = Schedule::new(graph, self.fuses, card.multiprocessors, has_mma)?;
        // The kernels load 16 bytes at a time, and a misaligned load is fatal to the context.
        copies.iter().flatten().try_for_each(|binding| binding.ensure_aligned(16))?;
        let (kernels, compiler) = (schedule.kernels(), gpu.compiler()?);
        gpu.context.enter()?;
        let binary = compiler.compile(&OPERATIONS, &kernels)?;
        let module = Module::load(&gpu.context, &binary)?;
        let function_of = |dispatch: &Dispatch| {
            let index = kernels.partition_point(|kernel| **kernel < *dispatch.kernel);
            module.function(&binary.symbols[index], &dispatch.kernel)
        };
        let functions: Vec<Function> =
            schedule.dispatches.iter().map(function_of).collect::<Result<_>>()?;
        let places = Places::new(gpu, problem, copies, &schedule.temporaries)?;
        let detail = format!("{}: {}", compiler.name, kernels.join(", "));
        PreparedSteps::prepare(gpu, places, detail, |places, copy| {
            let word = |argument: &Argument| match *argument {
                Argument::Slot(slot) => places.address(copy, slot),
                Argument::Bits(bits) => bits,
            };
            let bind = |(dispatch, function): (&Dispatch, &Function)| {
                let arguments = dispatch.arguments.iter().map(word).collect();
                // SAFETY: the schedule fits each kernel to the sizes of its slots, and the program
                // keeps those allocated.
                let call = unsafe { function.bind(dispatch.grid, arguments) }?;
                Ok(Box::new(move || call.launch()) as Enqueue)
            };
            schedule.dispatches.iter().zip(&functions).map(bind).collect()
        })
    }
}
