//! BLAS libraries as kernels. They run only what is wholly theirs, so that no time of ours is ever
//! reported under their name.

mod library;

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch};
use kernelmark_core::graph::{Plan, Step};
use kernelmark_core::{Error, Problem, Result};

use self::library::{Library, Vendor};
use super::buffer::Frame;
use super::program::{Executor, Program, products, unsupported};
use crate::backends::graph_of;
use crate::platform::Bystanders;

pub(super) fn survey() -> Vec<(&'static str, Result<String>)> {
    Vendor::ALL
        .iter()
        .map(|vendor| (vendor.name(), Library::load(*vendor).and_then(|library| library.version())))
        .collect()
}

pub(super) struct Peer {
    vendor: Vendor,
    threads: usize,
}

impl Peer {
    pub fn choose(choice: &KernelChoice) -> Option<Self> {
        Vendor::ALL
            .into_iter()
            .find(|vendor| vendor.name() == choice.name)
            .map(|vendor| Self { vendor, threads: choice.threads })
    }
}

impl Kernel for Peer {
    fn name(&self) -> &str {
        self.vendor.name()
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let plan = Plan::fused(graph_of(problem)?);
        let is_blas = |step: &Step| {
            matches!(
                step,
                Step::MatMul { bias: None, activation: None, residual: None, .. }
                    | Step::Axpy { .. }
            )
        };
        if !plan.steps.iter().all(is_blas) {
            return Err(Error::unsupported(format!(
                "{} has no {}",
                self.name(),
                problem.pattern()
            )));
        }
        if problem.tensors().iter().any(|tensor| i32::try_from(tensor.elements()).is_err()) {
            return Err(Error::unsupported(format!("{} counts elements in 32 bits", self.name())));
        }
        let library = Library::load(self.vendor)?;
        let set_threads = library.thread_setter(self.threads)?;
        let mut calls = Calls {
            library,
            set_threads,
            is_threaded: self.threads > 1,
            bystanders: Bystanders::default(),
        };
        // A pool spins when it is first made, even if it is then never used.
        calls.resume();
        calls.rest();
        Program::prepare(plan, problem, copies, calls)
    }
}

struct Calls {
    library: Library,
    set_threads: Box<dyn Fn()>,
    is_threaded: bool,
    bystanders: Bystanders,
}

impl Executor for Calls {
    fn run(&mut self, step: &Step, frame: Frame) -> Result<()> {
        let ([out], read) = frame.split([step.out()]);
        match *step {
            Step::MatMul { dims, a, b, .. } => products(&dims, read(a), read(b), out)
                .try_for_each(|(a, b, out)| self.library.multiply(&dims, a, b, out)),
            Step::Axpy { alpha, x, .. } => self.library.axpy(alpha, read(x), out),
            _ => Err(unsupported(step)),
        }
    }

    fn resume(&mut self) {
        (self.set_threads)();
    }

    fn rest(&mut self) {
        self.bystanders.wait(self.is_threaded);
    }

    fn detail(&self) -> Option<String> {
        self.library.version().ok()
    }
}
