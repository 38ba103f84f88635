//! Where a front end keeps the problems, kernels and devices that a task names.

use kernelmark_core::device::{Device, Kernel, KernelChoice};
use kernelmark_core::{Problem, Result, Tensor};

use super::{Contender, Task};

/// Turns the names in a task into the things themselves.
pub trait Catalog {
    fn problem(&self, task: &Task) -> Result<Problem>;

    /// The contender's kernel, if it is in a file.
    fn load_kernel(&self, _contender: &Contender) -> Option<Result<Box<dyn Kernel>>> {
        None
    }

    /// The program's own kernel of this name, which comes before a built-in one.
    fn own_kernel(&self, _case: &str, _name: &str) -> Option<&dyn Kernel> {
        None
    }

    /// The program's own device, which comes before the one that a task names.
    fn open_own_device(&self) -> Option<Result<Box<dyn Device>>> {
        None
    }

    /// Each of the program's own cases with each of its kernels.
    fn list(&self) -> Result<Vec<(String, KernelChoice)>> {
        Ok(Vec::new())
    }

    /// Whether the inputs and `out` of one call are wanted for [`dump`](Self::dump).
    fn wants_dump(&self) -> bool {
        false
    }

    /// If the call failed its check, `failure` is the note that says how it was judged.
    fn dump(
        &self,
        _case: &str,
        _tensors: &[(String, Tensor)],
        _failure: Option<&str>,
    ) -> Result<()> {
        Ok(())
    }
}

pub enum ChosenKernel<'a> {
    Own(&'a dyn Kernel),
    Loaded(Box<dyn Kernel>),
}

impl<'a> ChosenKernel<'a> {
    pub fn find(
        catalog: &'a dyn Catalog,
        task: &Task,
        contender: &Contender,
        device: &dyn Device,
    ) -> Result<Self> {
        if let Some(own) = catalog.own_kernel(&task.case, &contender.kernel.name) {
            return Ok(Self::Own(own));
        }
        catalog
            .load_kernel(contender)
            .unwrap_or_else(|| device.kernel(&contender.kernel))
            .map(Self::Loaded)
    }

    pub fn get(&self) -> &dyn Kernel {
        match self {
            Self::Own(kernel) => *kernel,
            Self::Loaded(kernel) => kernel.as_ref(),
        }
    }
}
