//! When to hold the stream, which readings to believe, and what to say when neither works.

use std::time::Instant;

use kernelmark_core::Result;
use kernelmark_core::clock::{HOST_CLOCK, HostTimer};
use kernelmark_core::device::{Clock, Timer};

use super::context::Context;
use super::stopwatch::Stopwatch;

/// Each failure to hold costs the spinning kernel's whole deadline.
const FAILURES_BEFORE_GIVING_UP: u32 = 3;

pub struct EventTimer<'a> {
    stopwatch: &'a Stopwatch,
    /// Loading code on first use waits for the stream, so the first lap is never held.
    is_warm: bool,
    failures_in_a_row: u32,
    laps: u64,
    unheld_laps: u64,
}

impl<'a> EventTimer<'a> {
    pub fn new(stopwatch: &'a Stopwatch) -> Self {
        Self { stopwatch, is_warm: false, failures_in_a_row: 0, laps: 0, unheld_laps: 0 }
    }
}

impl Timer for EventTimer<'_> {
    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn step_ns(&self) -> f64 {
        self.stopwatch.step_ns
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        let was_warm = std::mem::replace(&mut self.is_warm, true);
        let holds = was_warm && self.failures_in_a_row < FAILURES_BEFORE_GIVING_UP;
        let began = Instant::now();
        self.stopwatch.start(holds)?;
        work().inspect_err(|_| self.stopwatch.abandon())?;
        let lap = self.stopwatch.stop()?;
        if was_warm {
            self.laps += 1;
            self.unheld_laps += u64::from(!lap.was_held);
            self.failures_in_a_row =
                if lap.was_held { 0 } else { self.failures_in_a_row.saturating_add(1) };
        }
        // The host's clock ran from before the first event until after the second.
        let longest_ns = 1.1 * began.elapsed().as_nanos() as f64 + 2.0 * self.step_ns();
        Ok((lap.ns > 0.0 && lap.ns <= longest_ns).then_some(lap.ns))
    }

    fn take_warnings(&mut self) -> Vec<String> {
        const EFFECT: &str = "so these times may include the host's delay in launching";
        let (laps, unheld) =
            (std::mem::take(&mut self.laps), std::mem::take(&mut self.unheld_laps));
        match &self.stopwatch.hold {
            Err(error) => vec![format!(
                "the GPU could not be made to wait until all the work was queued ({}), {EFFECT}; {}",
                error.message().lines().next().unwrap_or_default(),
                error.help().unwrap_or("use larger sizes")
            )],
            // A host that was preempted now and then does not move the median.
            Ok(_) if 10 * unheld > laps => vec![format!(
                "the work waits for the GPU or queues too much, {EFFECT}; launch without synchronising"
            )],
            Ok(_) => Vec::new(),
        }
    }
}

/// The host's clock, in place of events that cannot be trusted.
pub struct FallbackTimer<'a> {
    context: &'a Context,
    warning: String,
}

impl<'a> FallbackTimer<'a> {
    pub fn new(context: &'a Context, cause: &str) -> Self {
        let warning =
            format!("{cause}, so these times are by the host's clock and include submission");
        Self { context, warning }
    }
}

impl Timer for FallbackTimer<'_> {
    fn clock(&self) -> Clock {
        Clock::Host
    }

    fn step_ns(&self) -> f64 {
        HOST_CLOCK.step_ns
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        HostTimer::new(|| self.context.synchronize()).time(work)
    }

    fn take_warnings(&mut self) -> Vec<String> {
        vec![self.warning.clone()]
    }
}
