//! The methods of a [`KernelFile`] that need a backend.

use kernelmark_core::{Problem, Result};

use crate::backends::{DeviceChoice, implied_backend};
use crate::files::KernelFile;
use crate::measure::problem_for_files;

impl KernelFile {
    /// The backend that its language implies, for [`open_device`](crate::open_device).
    pub fn backend(&self) -> &'static str {
        implied_backend(self)
    }

    /// One case of its pattern, with the reference or expected tensors that the header names.
    pub fn problem(&self, case: &str) -> Result<Problem> {
        problem_for_files(case, &[(self.kernel("")?, DeviceChoice::implied_by(self))], &[])
    }
}
