//! BLAS libraries as kernels. They run only what is wholly theirs, so that no time of ours is ever
//! reported under their name.

mod handicaps;
mod library;
mod primitive;

use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch};
use kernelmark_core::graph::{Plan, Step};
use kernelmark_core::{Error, Precision, Problem, Result};

use self::handicaps::Vectors;
use self::library::{Library, Vendor, hold_settings};
use self::primitive::{Product, Shape};
use super::program::{Executor, PreparedPlan, products, unsupported};
use super::views::{Frame, ensure_f32};
use crate::backends::support::{bound_graph, bound_mixed_graph};
use crate::platform::Bystanders;

pub(super) fn survey() -> Vec<(&'static str, Result<String>)> {
    Vendor::ALL
        .iter()
        .map(|vendor| (vendor.name(), Library::load(*vendor).and_then(|library| library.version())))
        .collect()
}

pub(super) struct Peer {
    vendor: Vendor,
    asked_threads: usize,
    /// Those that it really uses, so that the record and the ceiling are true.
    threads: usize,
}

impl Peer {
    pub fn choose(choice: &KernelChoice) -> Option<Self> {
        let vendor = Vendor::ALL.into_iter().find(|vendor| vendor.name() == choice.name)?;
        let used =
            (choice.threads > 1).then(|| Library::load(vendor).ok()?.threads_used(choice.threads));
        let threads = used.flatten().unwrap_or(choice.threads);
        Some(Self { vendor, asked_threads: choice.threads, threads })
    }

    fn primitive_for(&self, problem: &Problem) -> Option<Shape> {
        (self.vendor == Vendor::OneDnn).then(|| Shape::of(problem))?
    }

    fn calls(&self) -> Result<Calls> {
        let library = Library::load(self.vendor)?;
        let set_threads = library.thread_setter(self.threads)?;
        let old = library.core_name().zip(Vectors::of_this_cpu());
        let handicaps = [
            old.and_then(|(core, cpu)| handicaps::old_instructions(self.vendor, &core, cpu)),
            handicaps::fewer_threads(self.vendor, self.asked_threads, self.threads),
        ];
        let mut calls = Calls {
            library,
            set_threads: set_threads.into(),
            handicaps: handicaps.into_iter().flatten().collect(),
            is_threaded: self.threads > 1,
            bystanders: Bystanders::default(),
        };
        // A pool spins when it is first made, even if it is then never used.
        calls.resume();
        calls.rest();
        Ok(calls)
    }
}

impl Kernel for Peer {
    fn name(&self) -> &str {
        self.vendor.name()
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn precision_on(&self, problem: &Problem) -> Option<Precision> {
        self.primitive_for(problem)?.precision()
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        if let Some(shape) = self.primitive_for(problem) {
            bound_mixed_graph(problem, copies)?;
            let mut calls = self.calls()?;
            // SAFETY: the bindings were just found to suit the problem.
            let product = |copy: &Vec<_>| unsafe { Product::new(&calls.library, &shape, copy) };
            let products = copies.iter().map(product).collect::<Result<_>>()?;
            calls.rest();
            return Ok(Box::new(Primitives { products, calls }));
        }
        let plan = Plan::fused(bound_graph(problem, copies)?);
        ensure_f32(problem)?;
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
        let lens = problem.tensors().iter().map(|tensor| tensor.elements());
        if lens.chain(plan.temporaries.iter().copied()).any(|len| i32::try_from(len).is_err()) {
            return Err(Error::unsupported(format!("{} counts elements in 32 bits", self.name())));
        }
        PreparedPlan::prepare(plan, problem, copies, self.calls()?)
    }
}

/// oneDNN's primitives, for each copy of the tensors.
struct Primitives {
    products: Vec<Product>,
    calls: Calls,
}

impl Launch for Primitives {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.products[copy].run()
    }

    fn resume(&mut self) {
        self.calls.resume();
    }

    fn rest(&mut self) {
        self.calls.rest();
    }

    fn caveats(&self) -> Vec<String> {
        self.calls.caveats()
    }

    fn detail(&self) -> Option<String> {
        self.calls.detail()
    }
}

#[derive(Clone)]
struct Calls {
    library: Library,
    set_threads: Rc<dyn Fn()>,
    handicaps: Vec<String>,
    is_threaded: bool,
    bystanders: Bystanders,
}

impl Executor for Calls {
    fn duplicate(&self) -> Option<Self> {
        Some(self.clone())
    }

    fn caveats(&self) -> Vec<String> {
        self.handicaps.iter().cloned().chain(self.bystanders.caveat()).collect()
    }

    fn run(&mut self, step: &Step, frame: Frame) -> Result<()> {
        let ([out], read) = frame.split([step.out()]);
        match *step {
            Step::MatMul { dims, a, b, .. } => products(&dims, read(a), read(b), out)
                .try_for_each(|(a, b, out)| self.library.multiply(&dims, a, b, out)),
            Step::Axpy { alpha, x, .. } => self.library.axpy(alpha, read(x), out),
            _ => Err(unsupported(step)),
        }
    }

    fn batch(&mut self, steps: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let _held = hold_settings();
        steps(self)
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
