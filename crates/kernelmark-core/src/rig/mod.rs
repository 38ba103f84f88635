//! A problem set up on a device, ready to lend its buffers to kernels.

mod audit;
mod checking;
mod kernel_arm;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use kernel_arm::KernelArm;

use crate::check::{Standard, Workspace};
use crate::device::{Cache, Device, Kernel, Timing};
use crate::problem::Definition;
use crate::{BenchOptions, Precision, Problem, Result};

pub struct Rig<'a> {
    device: &'a dyn Device,
    workspace: Rc<RefCell<Workspace>>,
    cache: Cache,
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
        Ok(Self { device, workspace, cache, timing, arms: Cell::new(0) })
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
            workspace.answers(Standard::new(precision))?;
        }
        Ok(())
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
