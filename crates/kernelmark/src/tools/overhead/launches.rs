//! The ways to submit empty kernels, and what is inside the clock for each.

use std::time::Duration;

use kernelmark_core::device::{Binding, Device};
use kernelmark_core::launcher::{Launcher, Submitter, Work};
use kernelmark_core::record::Style;
use kernelmark_core::sampler::Wall;
use kernelmark_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::rounds::{Rounds, timed};

/// The launches in a round that has no batch of its own.
const MANY: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Submission {
    Encode,
    Many,
    Alone,
    Batch(u64),
    Pipelined,
    Graph(u64),
}

impl Submission {
    pub(super) fn launches(self) -> u64 {
        match self {
            Self::Alone => 1,
            Self::Batch(launches) | Self::Graph(launches) => launches,
            Self::Encode | Self::Many | Self::Pipelined => MANY,
        }
    }

    /// It finds the device idle, and leaves it so.
    fn round(self, submitter: &mut dyn Submitter, clock: Wall) -> Result<Duration> {
        let ((), taken) = timed(clock, || {
            match self {
                Self::Encode => return submitter.record(MANY),
                Self::Many => (0..MANY).try_for_each(|_| submitter.dispatch(1))?,
                Self::Alone | Self::Graph(_) => submitter.dispatch(1)?,
                Self::Batch(launches) => submitter.dispatch(launches)?,
                Self::Pipelined => (0..MANY).try_for_each(|_| submitter.dispatch_ahead())?,
            }
            submitter.wait()
        })?;
        if self == Self::Encode {
            submitter.submit()?;
            submitter.wait()?;
        }
        Ok(taken)
    }

    /// `out` is the buffer that the kernels are bound to. Both arms of a pair get the same.
    pub(super) fn arm<'a>(
        self,
        device: &'a dyn Device,
        out: &'a Binding,
        style: Style,
        clock: Wall<'a>,
    ) -> Result<Rounds<'a>> {
        let launcher = launcher_of(device)?;
        let prepare = |work| match self {
            Self::Graph(launches) => launcher.graph(work, launches),
            _ => launcher.submitter(work, style),
        };
        let (mut empty, mut counting) =
            (prepare(Work::Empty { out })?, prepare(Work::Count { out })?);
        // An empty kernel leaves no trace, so the same calls are checked on one that counts.
        let verify = move |_| {
            let mut count = 0f32.to_le_bytes();
            out.buffer.write(0, &count)?;
            device.synchronize()?;
            self.round(counting.as_mut(), &Duration::default)?;
            out.buffer.read(0, &mut count)?;
            let (ran, made) = (f32::from_le_bytes(count), self.launches());
            let lost = || Error::new(ErrorKind::Wrong, format!("{ran} of {made} launches ran"));
            (ran == made as f32).then_some(()).ok_or_else(lost)
        };
        let round = move || self.round(empty.as_mut(), clock);
        Ok(Rounds::new(round, verify).launching(self.launches(), device))
    }
}

pub(super) fn launcher_of(device: &dyn Device) -> Result<&dyn Launcher> {
    device.launcher().ok_or_else(|| {
        Error::unsupported(format!("{} has no driver to launch through", device.info().backend))
    })
}
