//! Whether to believe a device's timestamps, and what they come to. Nothing here touches a device.

use kernelmark_core::units::time;
use kernelmark_core::{Error, Result};

/// The timestamps around some work, and its time on the host's clock from an idle device to an
/// idle device.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub ticks: [u64; 2],
    pub host_ns: f64,
}

/// A device's clock that has been seen to agree with the host's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticks {
    period_ns: f64,
    pub step_ns: f64,
    last: [u64; 2],
}

/// Apple's clock has steps of 41.67 ns and reports whole nanoseconds, which hides them.
const FINEST_STEP_NS: f64 = 42.0;
/// Submitting and waking up take far less than this, even on a busy host.
const LONG_ENOUGH_NS: f64 = 50e6;
/// The work of calibration is doubled at most this many times.
const MOST_DOUBLINGS: u32 = 16;

impl Ticks {
    /// Times more and more work by both clocks, until they agree or plainly never will.
    /// `run(amount)` does work in proportion to `amount`.
    pub fn calibrate(period_ns: f64, mut run: impl FnMut(u64) -> Result<Reading>) -> Result<Self> {
        let (mut seen, mut ever_stood_still) = (Vec::new(), false);
        let mut disagreement = String::new();
        for doublings in 0..=MOST_DOUBLINGS {
            let readings = (0..4).map(|_| run(1 << doublings)).collect::<Result<Vec<_>>>()?;
            let spans = readings.iter().map(|reading| reading.ticks);
            ever_stood_still |= spans.clone().any(|[start, end]| start == end && start != 0);
            seen.extend(spans.filter(|[start, end]| *start != 0 && start <= end).flatten());
            let step_ns = (step(&seen, ever_stood_still) as f64 * period_ns).max(FINEST_STEP_NS);
            let mut clock = Self { period_ns, step_ns, last: [0; 2] };
            // Delays on the host only ever lengthen its side, so one close reading is enough, but
            // it must be long against the step, or any period would do.
            let agrees = |reading: &Reading| {
                clock
                    .elapsed_ns(*reading)
                    .is_some_and(|ns| ns > 0.6 * reading.host_ns && ns > 10.0 * step_ns)
            };
            if readings.iter().any(agrees) {
                return Ok(clock);
            }
            let Reading { ticks: [start, end], host_ns } = readings
                .into_iter()
                .reduce(|a, b| if a.host_ns < b.host_ns { a } else { b })
                .expect("there are four");
            disagreement = match end.checked_sub(start) {
                Some(0) => "its timestamps do not advance".to_owned(),
                None => "its timestamps run backwards".to_owned(),
                Some(ticks) => format!(
                    "its timestamps gave {} for work that took {}",
                    time(ticks as f64 * period_ns),
                    time(host_ns)
                ),
            };
            if host_ns > LONG_ENOUGH_NS {
                break;
            }
        }
        Err(Error::unsupported(disagreement))
    }

    /// `None` if the ticks are zero, backward, left over from the last reading, or longer than the
    /// host waited.
    pub fn elapsed_ns(&mut self, Reading { ticks: [start, end], host_ns }: Reading) -> Option<f64> {
        let last = std::mem::replace(&mut self.last, [start, end]);
        let is_fresh = start != 0 && start != last[0];
        let ns = end.checked_sub(start).filter(|_| is_fresh)? as f64 * self.period_ns;
        (ns > 0.0 && ns <= 1.05 * host_ns + self.step_ns).then_some(ns)
    }
}

/// The ticks by which a clock moves, from timestamps that it gave.
fn step(timestamps: &[u64], ever_stood_still: bool) -> u64 {
    let gaps = timestamps.windows(2).map(|pair| pair[0].abs_diff(pair[1])).filter(|gap| *gap > 0);
    // Rounding can leave a coarse clock's gaps with no common divisor, but then it also stands still.
    let step = if ever_stood_still { gaps.min() } else { gaps.reduce(common_divisor) };
    step.unwrap_or(1)
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::{Reading, Result, Ticks};

    /// Calibrates against a device whose work takes 20 µs a unit, after about 100 µs of delay, and
    /// whose timestamp at each moment is `stamp(ns)`.
    fn calibrate(period_ns: f64, stamp: impl Fn(f64) -> u64) -> Result<Ticks> {
        let (mut now, mut runs) = (1e9, 0.0);
        Ticks::calibrate(period_ns, |amount| {
            runs += 1.0;
            let (delay, work) = (100e3 + 1237.0 * runs, 20e3 * amount as f64 + 13.0 * runs);
            now += delay + work;
            Ok(Reading { ticks: [stamp(now - work), stamp(now)], host_ns: delay + work })
        })
    }

    fn refusal(period_ns: f64, stamp: impl Fn(f64) -> u64) -> String {
        calibrate(period_ns, stamp).unwrap_err().message().to_owned()
    }

    #[test]
    fn ticks_are_scaled_by_the_period() {
        let mut clock = calibrate(83.333, |ns| (ns / 83.333) as u64).unwrap();
        assert_eq!(clock.step_ns, 83.333);
        assert_eq!(clock.elapsed_ns(Reading { ticks: [500, 1500], host_ns: 1e6 }), Some(83_333.0));
    }

    #[test]
    fn a_coarse_step_is_found() {
        let exact = calibrate(1.0, |ns| ns as u64 & !0xffff).unwrap();
        assert_eq!(exact.step_ns, 65_536.0);
        let rounded = calibrate(1.0, |ns| ((ns / 65_104.17).floor() * 65_104.17) as u64).unwrap();
        assert!((65_104.0..=2.0 * 65_105.0).contains(&rounded.step_ns), "{rounded:?}");
    }

    #[test]
    fn a_clock_that_is_stopped_backward_or_mis_scaled_is_refused() {
        assert!(refusal(1.0, |_| 0).contains("do not advance"));
        assert!(refusal(1.0, |_| 77).contains("do not advance"));
        assert!(refusal(1.0, |ns| u64::MAX - ns as u64).contains("backwards"));
        assert!(refusal(1.0, |ns| (ns / 83.333) as u64).contains("for work that took"));
        assert!(refusal(83.333, |ns| ns as u64).contains("for work that took"));
    }

    #[test]
    fn bad_readings_of_a_good_clock_are_dropped() {
        let mut clock = calibrate(1.0, |ns| ns as u64).unwrap();
        let mut read = |ticks| clock.elapsed_ns(Reading { ticks, host_ns: 1000.0 });
        assert_eq!(read([100, 600]), Some(500.0));
        assert_eq!(read([100, 600]), None, "left over");
        assert_eq!(read([0, 600]), None, "never begun");
        assert_eq!(read([700, 700]), None, "zero");
        assert_eq!(read([900, 800]), None, "backward");
        assert_eq!(read([1000, 9000]), None, "longer than the host waited");
        assert_eq!(read([9000, 9900]), Some(900.0));
    }
}
