//! A problem set up on a device, ready to lend its buffers to kernels.

mod audit;
mod checking;
mod cold;
mod diagnosis;
mod hazards;
mod kernel_arm;
mod parameters;
mod rare_faults;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use diagnosis::Failure;
pub use hazards::SpecialValues;
pub use kernel_arm::KernelArm;

use self::cold::ColdCopies;
use crate::check::{Depth, Standard, Workspace};
use crate::device::{Cache, Device, Kernel, Timing};
use crate::problem::Definition;
use crate::{BenchOptions, Error, Precision, Problem, Result};

pub struct Rig<'a> {
    device: &'a dyn Device,
    workspace: Rc<RefCell<Workspace>>,
    cache: Cache,
    cold_copies: Rc<Cell<ColdCopies>>,
    timing: Timing,
    /// How many arms it has made.
    arms: Cell<usize>,
}

impl<'a> Rig<'a> {
    pub fn new(device: &'a dyn Device, problem: Problem, options: &BenchOptions) -> Result<Self> {
        let cache = options.cache.unwrap_or(device.info().default_cache);
        let workspace =
            Rc::new(RefCell::new(Workspace::new(device, problem, cache, options.seed)?));
        let timing = options.timing.unwrap_or(Timing::Kernel);
        Ok(Self {
            device,
            workspace,
            cache,
            cold_copies: Rc::default(),
            timing,
            arms: Cell::new(0),
        })
    }

    /// Keeps the answers to the probes of a check, for a search through many kernels.
    pub fn remember_answers(&self) {
        self.workspace.borrow_mut().answers.outlive_their_probe = true;
    }

    /// Runs a reference kernel now, so that its own failure is not laid at another's door. A peer's
    /// failure is left for its own check to name.
    pub fn try_reference(&self, precision: Option<Precision>) -> Result<()> {
        let mut workspace = self.workspace.borrow_mut();
        if let Definition::Kernel { peer: None, .. } = workspace.problem.definition {
            let standard = Standard { precision, input_limit: workspace.problem.input_limit };
            workspace.answers(standard, Depth::Outputs)?;
        }
        Ok(())
    }

    /// Fits the inputs to the `input_limit` of each of these kernels. It must come before the first of
    /// several is prepared, after which the parameters can no longer change.
    pub fn admit_all<'k>(&self, kernels: impl IntoIterator<Item = &'k dyn Kernel>) {
        // A kernel that cannot be admitted hears so when it is prepared.
        kernels.into_iter().for_each(|kernel| _ = self.admit(kernel));
    }

    fn admit(&self, kernel: &dyn Kernel) -> Result<Standard> {
        let mut workspace = self.workspace.borrow_mut();
        let own = kernel.input_limit().unwrap_or(f32::INFINITY);
        if own.is_nan() || own <= 0.0 {
            return Err(Error::invalid(format!("the input limit cannot be {own}")).with_help(
                "give the largest magnitude that the kernel is meant for, such as 100",
            ));
        }
        workspace.limit_inputs(own, self.arms.get() == 0)?;
        Ok(Standard {
            precision: kernel
                .precision_on(&workspace.problem)
                .map(Precision::validate)
                .transpose()?,
            input_limit: own.min(workspace.problem.input_limit),
        })
    }

    pub fn precision_of(&self, kernel: &dyn Kernel) -> Option<Precision> {
        kernel.precision_on(&self.workspace.borrow().problem)
    }

    /// Prepares a kernel on the rig's buffers.
    pub fn arm(&self, kernel: &'a dyn Kernel) -> Result<KernelArm<'a>> {
        KernelArm::new(self, kernel)
    }
}

/// In a tensor file, the name of an in-place tensor's contents before the call.
pub fn name_before(name: &str) -> String {
    format!("{name}_before")
}
