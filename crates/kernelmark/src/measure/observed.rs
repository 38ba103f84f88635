//! Telling an observer of each step before it starts, so that a crash or a hang can be blamed on the
//! right kernel.

use kernelmark_core::arm::{Arm, Audit, Checked, Traits};
use kernelmark_core::check::Probe;
use kernelmark_core::device::{GpuPeak, ThreadPool};
use kernelmark_core::{Error, Result};

/// What the pipeline is about to do. A worker publishes its number, so new phases go last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    StartUp,
    SetUp,
    Prepare,
    Check,
    Timing,
    Audit,
    Reference,
}

impl Phase {
    const ALL: [(Self, &str); 7] = [
        (Self::StartUp, "start-up"),
        (Self::SetUp, "set-up"),
        (Self::Prepare, "preparation"),
        (Self::Check, "check"),
        (Self::Timing, "timing"),
        (Self::Audit, "audit"),
        (Self::Reference, "the reference's run"),
    ];

    pub fn from_number(number: u8) -> Self {
        Self::ALL.get(usize::from(number)).map_or(Self::StartUp, |known| known.0)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// It hears of each phase, with the side that the phase is for: 0 for A and 1 for B. It is called
/// between samples, so it must not wait or make a system call.
pub type Observer<'a> = &'a dyn Fn(Phase, usize);

pub const UNOBSERVED: Observer = &|_, _| {};

/// An arm that reports each of its steps.
pub struct Observed<'a, A: ?Sized> {
    arm: Box<A>,
    observer: Observer<'a>,
    side: usize,
}

impl<'a, A: Arm + 'a> Observed<'a, A> {
    pub fn new(arm: A, observer: Observer<'a>, side: usize) -> Self {
        Self { arm: Box::new(arm), observer, side }
    }

    /// Hides the arm's type, so that it can be compared with an arm of another.
    pub fn erased(self) -> Observed<'a, dyn Arm + 'a> {
        Observed { arm: self.arm, observer: self.observer, side: self.side }
    }
}

impl<A: ?Sized> Observed<'_, A> {
    pub(super) fn enter(&mut self, phase: Phase) -> &mut A {
        (self.observer)(phase, self.side);
        &mut self.arm
    }
}

impl<A: Arm + ?Sized> Arm for Observed<'_, A> {
    fn traits(&self) -> Traits {
        self.arm.traits()
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        self.enter(Phase::Check).check(probe)
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        self.enter(Phase::Check).inspect()
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        self.enter(Phase::Timing).sample(calls, after_switch)
    }

    fn take_readings(&mut self) -> Option<GpuPeak> {
        self.arm.take_readings()
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        self.enter(Phase::Timing).usable_batch(calls)
    }

    fn rest(&mut self) -> Result<()> {
        self.arm.rest()
    }

    fn thread_pool(&self) -> Option<ThreadPool> {
        self.arm.thread_pool()
    }

    fn hand_over(&mut self) -> Result<()> {
        self.arm.hand_over()
    }

    fn share_next_eviction(&mut self) -> Result<u64> {
        self.enter(Phase::Timing).share_next_eviction()
    }

    fn can_relocate(&self) -> bool {
        self.arm.can_relocate()
    }

    fn relocate(&mut self, call_ns: f64) -> Result<()> {
        self.enter(Phase::Prepare).relocate(call_ns)
    }

    fn renew(&mut self) -> Result<()> {
        self.arm.renew()
    }

    fn audit(&mut self, median_ns: f64) -> Result<Audit> {
        self.enter(Phase::Audit).audit(median_ns)
    }
}
