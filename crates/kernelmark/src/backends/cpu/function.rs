//! A Rust closure as a kernel.

use std::cell::RefCell;
use std::hint::black_box;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::record::Assumption;
use kernelmark_core::{Precision, Problem, Result};

use super::views::{Views, ensure_f32};
use crate::closure::{Fallible, Movable, repeat_aligned};
use crate::platform::{Bystanders, FloatModes};

type Prepare<'a> = dyn Fn(&Problem, Views, bool) -> Box<dyn Launch + 'a> + 'a;

/// A closure over f32 slices, as a CPU kernel that can be checked and timed.
///
/// The closure gets the inputs and parameters in the order declared, and `out`.
///
/// ```
/// use kernelmark::{BenchOptions, Case, Cpu, FnKernel, Status, run_kernel};
///
/// let saxpy = FnKernel::new("mine", |inputs, out| {
///     out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out += 2.0 * x);
/// });
/// let case: Case = "saxpy:n=4096".parse()?;
/// let result = run_kernel(&case, &Cpu::new(), &saxpy, &BenchOptions::default())?;
/// assert_eq!(result.status, Status::Ok);
/// # Ok::<(), kernelmark::Error>(())
/// ```
#[must_use]
pub struct FnKernel<'a> {
    name: String,
    threads: usize,
    precision: Option<Precision>,
    input_limit: Option<f32>,
    assumes: Vec<Assumption>,
    prepare: Box<Prepare<'a>>,
}

impl<'a> FnKernel<'a> {
    /// A kernel that calls `call`.
    pub fn new<R: Fallible>(
        name: impl Into<String>,
        call: impl FnMut(&[&[f32]], &mut [f32]) -> R + 'a,
    ) -> Self {
        let call = Rc::new(RefCell::new(Movable::new(call)));
        Self::preparing(name.into(), move |_| Rc::clone(&call))
    }

    /// A kernel whose closure comes from `setup`, which runs untimed, once for each case that is
    /// not filtered out. It is the place to read the case's sizes and to allocate. If the closure
    /// keeps a copy of a parameter, `setup` runs again when the check tries other values for it.
    pub fn with_setup<R: Fallible, F>(
        name: impl Into<String>,
        setup: impl Fn(&Problem) -> F + 'a,
    ) -> Self
    where
        F: FnMut(&[&[f32]], &mut [f32]) -> R + 'a,
    {
        Self::preparing(name.into(), move |problem| {
            Rc::new(RefCell::new(Movable::new(setup(problem))))
        })
    }

    fn preparing<R: Fallible, F>(
        name: String,
        make: impl Fn(&Problem) -> Rc<RefCell<Movable<F>>> + 'a,
    ) -> Self
    where
        F: FnMut(&[&[f32]], &mut [f32]) -> R + 'a,
    {
        let prepare = move |problem: &Problem, views, is_threaded| -> Box<dyn Launch + 'a> {
            Box::new(Calls {
                call: make(problem),
                views,
                is_threaded,
                bystanders: Bystanders::default(),
                modes: FloatModes::default(),
                _vacated: None,
            })
        };
        Self {
            name,
            threads: 1,
            precision: None,
            input_limit: None,
            assumes: Vec::new(),
            prepare: Box::new(prepare),
        }
    }

    /// Declares how many threads the closure uses, so that it is held to the right ceiling.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// Declares that the closure computes below f32 on purpose.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Declares that the closure is meant only for inputs up to this magnitude.
    pub fn input_limit(self, limit: f32) -> Self {
        Self { input_limit: Some(limit), ..self }
    }

    /// Declares one thing that the closure relies on, which silences the matching hazards.
    pub fn assumes(mut self, assumption: Assumption) -> Self {
        self.assumes.push(assumption);
        self
    }
}

impl Kernel for FnKernel<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn precision(&self) -> Option<Precision> {
        self.precision
    }

    fn input_limit(&self) -> Option<f32> {
        self.input_limit
    }

    fn assumes(&self) -> Vec<Assumption> {
        self.assumes.clone()
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        ensure_f32(problem)?;
        Ok((self.prepare)(problem, Views::new(problem, copies, &[], &[])?, self.threads > 1))
    }
}

struct Calls<F> {
    call: Rc<RefCell<Movable<F>>>,
    views: Views,
    is_threaded: bool,
    bystanders: Bystanders,
    modes: FloatModes,
    _vacated: Option<Movable<F>>,
}

impl<R: Fallible, F: FnMut(&[&[f32]], &mut [f32]) -> R> Launch for Calls<F> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    // Never inlined, so that the one copy of the closure is both the one checked and the one timed.
    #[inline(never)]
    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        let mut views = self.views.lend()?;
        let (inputs, out) = views.inputs_and_out(copy);
        let mut call = self.call.borrow_mut();
        let call = call.get();
        // The slices are hidden from the optimiser, which would otherwise keep only the last call.
        let once = || call(black_box(inputs), black_box(&mut *out)).into_result();
        self.modes.around(|| repeat_aligned(calls, once))
    }

    fn can_relocate(&self) -> bool {
        true
    }

    fn relocated<'a>(&self, _moves_code: bool) -> Option<Box<dyn Launch + 'a>>
    where
        Self: 'a,
    {
        Some(Box::new(Self {
            call: Rc::clone(&self.call),
            views: self.views.relocated().ok()?,
            bystanders: self.bystanders.clone(),
            _vacated: Some(self.call.try_borrow_mut().ok()?.relocate()),
            ..*self
        }))
    }

    fn caveats(&self) -> Vec<String> {
        self.modes.caveat().into_iter().chain(self.bystanders.caveat()).collect()
    }

    fn rest(&mut self) {
        self.bystanders.wait(self.is_threaded);
    }
}
