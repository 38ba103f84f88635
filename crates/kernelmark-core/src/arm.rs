//! All that the sampler sees of what it measures.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::check::Probe;
use crate::device::{Cache, Ceiling, Clock, GpuPeak, ThreadPool};
use crate::record::Check;
use crate::{Error, Result};

/// How an arm has to be sampled.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Traits {
    pub clock: Clock,
    pub step_ns: f64,
    pub cache: Cache,
    /// The most calls in one sample.
    pub max_calls: u64,
    /// The shortest warm-up.
    pub ramp: Duration,
    /// The arm lives in a process of its own, whose luck with addresses lasts until
    /// [`Arm::renew`].
    pub is_renewable: bool,
    /// How many rounds of [`Probe::Family`] it has. An arm of an earlier release does not say.
    #[serde(default)]
    pub family_rounds: u32,
}

/// The figures of one check, and whether it passed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checked {
    pub check: Check,
    pub verdict: Result<()>,
}

/// What an arm has to say once its samples are in.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Audit {
    pub ceiling: Option<Ceiling>,
    pub warnings: Vec<String>,
}

/// A prepared kernel, a closure, a kernel in another process or a scripted fake.
pub trait Arm {
    fn traits(&self) -> Traits;

    /// Checks one call on the probe's contents. `None` if there is nothing to check.
    fn check(&mut self, _probe: Probe) -> Result<Option<Checked>> {
        Ok(None)
    }

    /// Finds and mends what the timed calls did to the guards and the inputs. It comes before a
    /// check, whose new contents would hide that.
    fn inspect(&mut self) -> Result<Option<Error>> {
        Ok(None)
    }

    /// The nanoseconds that `calls` calls take together, or `None` for an unusable reading. With
    /// `after_switch`, something else has run since the last sample.
    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>>;

    /// See [`Device::take_peak_readings`](crate::device::Device::take_peak_readings).
    fn take_readings(&mut self) -> Option<GpuPeak> {
        None
    }

    /// The largest batch, up to `calls`, that leaves the data fit to be timed.
    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        Ok(calls)
    }

    /// Gets out of the way of another arm.
    fn rest(&mut self) -> Result<()> {
        Ok(())
    }

    /// See [`Launch::thread_pool`](crate::device::Launch::thread_pool).
    fn thread_pool(&self) -> Option<ThreadPool> {
        None
    }

    /// Gets out of the way of an arm with the same thread pool.
    fn hand_over(&mut self) -> Result<()> {
        self.rest()
    }

    /// Lets one eviction of the caches serve the next samples of all the arms that have its buffers.
    /// Returns how many calls those may make in all, or 0 if each sample must evict for itself.
    fn share_next_eviction(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// Whether [`relocate`](Self::relocate) does anything.
    fn can_relocate(&self) -> bool {
        false
    }

    /// Moves what is private to the arm to new addresses. No arm's call takes over `call_ns`.
    fn relocate(&mut self, _call_ns: f64) -> Result<()> {
        Ok(())
    }

    /// Starts again in a new process.
    fn renew(&mut self) -> Result<()> {
        Ok(())
    }

    /// Fails as suspect if one call cannot honestly take `median_ns`.
    fn audit(&mut self, _median_ns: f64) -> Result<Audit> {
        Ok(Audit::default())
    }
}
