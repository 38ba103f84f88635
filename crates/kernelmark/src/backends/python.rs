//! Kernels that need a Python interpreter: `.py` files, and PyTorch as a peer.
//!
//! This crate does not link Python. The Python package hands over its way to run them when it starts
//! as a worker, and they then run on any device that shows its addresses.

use std::sync::OnceLock;

use kernelmark_core::device::{Kernel, KernelChoice};
use kernelmark_core::{Error, Result};

use super::BuiltInKernels;
use crate::files::Runner;

pub const PEER: &str = BuiltInKernels::TORCH.names[0];

/// Why a kernel was skipped when it was to be timed. A front end then checks it without timing it.
pub const NOT_A_SPEED: &str =
    "it runs in Triton's interpreter, whose times say nothing of a GPU's, so it is not timed";

pub struct Interpreter {
    pub runner: Runner,
    pub peer: fn(&KernelChoice) -> Box<dyn Kernel>,
}

pub static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

pub(super) fn interpreter() -> Result<&'static Interpreter> {
    INTERPRETER.get().ok_or_else(|| {
        Error::unsupported("it needs Python, which this program does not link")
            .with_help("run it with the `kernelmark` command, or from Python")
    })
}

pub(super) fn peer(choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
    Ok((interpreter()?.peer)(choice))
}
