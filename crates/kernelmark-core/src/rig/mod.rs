//! A problem set up on a device, ready to lend its buffers to kernels.

mod audit;
mod kernel_arm;

use std::cell::RefCell;
use std::rc::Rc;

pub use kernel_arm::KernelArm;

use crate::check::Workspace;
use crate::device::{Cache, Device, Kernel, Timing};
use crate::{BenchOptions, Problem, Result};

pub struct Rig<'a> {
    device: &'a dyn Device,
    workspace: Rc<RefCell<Workspace>>,
    cache: Cache,
    timing: Timing,
}

impl<'a> Rig<'a> {
    pub fn new(device: &'a dyn Device, problem: Problem, options: &BenchOptions) -> Result<Self> {
        let cache = options.cache.unwrap_or(device.info().default_cache);
        let workspace =
            Rc::new(RefCell::new(Workspace::new(device, problem, cache, options.seed)?));
        Ok(Self { device, workspace, cache, timing: options.timing.unwrap_or(Timing::Kernel) })
    }

    /// Prepares a kernel on the rig's buffers.
    pub fn arm(&self, kernel: &'a dyn Kernel) -> Result<KernelArm<'a>> {
        KernelArm::new(self, kernel)
    }
}

/// In a tensor file, the contents of an in-place `out` before the call.
pub const OUT_BEFORE: &str = "out_before";
