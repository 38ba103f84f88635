//! The host's clock, and what it can resolve.

use std::sync::LazyLock;
use std::time::Instant;

use crate::Result;
use crate::device::{Clock, Timer};

/// How fine the host's clock is, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct HostClock {
    /// The smallest difference between two readings: its tick or its cost, whichever is more.
    pub step_ns: f64,
    /// The cost of one reading.
    pub overhead_ns: f64,
}

pub static HOST_CLOCK: LazyLock<HostClock> = LazyLock::new(|| {
    const READINGS: u32 = 100;
    let step = || {
        let start = Instant::now();
        std::iter::repeat_with(|| start.elapsed().as_nanos()).find(|ns| *ns > 0).unwrap_or(1) as f64
    };
    let overhead = || {
        let start = Instant::now();
        (0..READINGS).for_each(|_| _ = std::hint::black_box(Instant::now()));
        start.elapsed().as_nanos() as f64 / f64::from(READINGS)
    };
    let least = |probe: &dyn Fn() -> f64| (0..20).map(|_| probe()).fold(f64::INFINITY, f64::min);
    let overhead_ns = least(&overhead);
    HostClock { step_ns: least(&step).max(overhead_ns), overhead_ns }
});

/// Times work by the host's clock, with the device idle before it and done after it.
pub struct HostTimer<F> {
    synchronize: F,
}

impl<F: FnMut() -> Result<()>> HostTimer<F> {
    pub fn new(synchronize: F) -> Self {
        Self { synchronize }
    }
}

impl<F: FnMut() -> Result<()>> Timer for HostTimer<F> {
    fn clock(&self) -> Clock {
        Clock::Host
    }

    fn step_ns(&self) -> f64 {
        HOST_CLOCK.step_ns
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        (self.synchronize)()?;
        let start = Instant::now();
        work()?;
        (self.synchronize)()?;
        Ok(Some(start.elapsed().as_nanos() as f64))
    }
}
