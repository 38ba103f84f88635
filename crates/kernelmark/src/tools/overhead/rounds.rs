//! A few calls to a driver as an arm, with the clock around only some of them.

use std::time::Duration;

use kernelmark_core::Result;
use kernelmark_core::arm::{Arm, Checked, Traits};
use kernelmark_core::check::Probe;
use kernelmark_core::clock::HOST_CLOCK;
use kernelmark_core::device::{Cache, Clock, Device, GpuPeak};
use kernelmark_core::record::{Check, CheckKind};
use kernelmark_core::sampler::Wall;

/// What a round does outside its clock may take thousands of times longer than what is inside.
const MOST_ROUNDS: u64 = 16;

/// What `work` returns, which is dropped outside the clock, and how long it took.
pub(super) fn timed<T>(clock: Wall, work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = clock();
    let made = work()?;
    Ok((made, clock() - start))
}

pub(super) struct Rounds<'a> {
    round: Box<dyn FnMut() -> Result<Duration> + 'a>,
    verify: Box<dyn FnMut(u64) -> Result<()> + 'a>,
    /// A round's time is shared out over this many. It is fixed, so that what a round costs
    /// whatever its length weighs the same in every run.
    launches: u64,
    /// The device that runs them, if there are any.
    launching_on: Option<&'a dyn Device>,
}

impl<'a> Rounds<'a> {
    /// `round` returns the time inside its clock. `verify` makes the same calls and looks at what
    /// they did, with a new number each time.
    pub fn new(
        round: impl FnMut() -> Result<Duration> + 'a,
        verify: impl FnMut(u64) -> Result<()> + 'a,
    ) -> Self {
        Self { round: Box::new(round), verify: Box::new(verify), launches: 1, launching_on: None }
    }

    pub fn launching(self, launches: u64, device: &'a dyn Device) -> Self {
        Self { launches, launching_on: Some(device), ..self }
    }
}

impl Arm for Rounds<'_> {
    fn traits(&self) -> Traits {
        Traits {
            clock: Clock::Host,
            step_ns: HOST_CLOCK.step_ns / self.launches as f64,
            cache: Cache::Warm,
            max_calls: MOST_ROUNDS,
            ramp: self.launching_on.map_or(Duration::ZERO, |device| device.info().ramp),
            is_renewable: false,
            family_rounds: 0,
        }
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        let number = match probe {
            Probe::First => 0,
            Probe::Fresh(round) => round + 1,
            Probe::Large | Probe::Small | Probe::Countable | Probe::Family(_) => return Ok(None),
        };
        Ok(Some(Checked { check: Check::new(CheckKind::Full), verdict: (self.verify)(number) }))
    }

    fn sample(&mut self, rounds: u64, after_switch: bool) -> Result<Option<f64>> {
        if after_switch {
            (self.round)()?;
        }
        let total: Duration = (0..rounds).map(|_| (self.round)()).sum::<Result<_>>()?;
        Ok(Some(total.as_nanos() as f64 / self.launches as f64))
    }

    fn take_readings(&mut self) -> Option<GpuPeak> {
        self.launching_on?.take_peak_readings()
    }
}
