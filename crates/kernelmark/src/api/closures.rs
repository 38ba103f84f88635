//! Timing closures on the host, with no check.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use kernelmark_core::arm::{Arm, Audit, Traits};
use kernelmark_core::clock::HOST_CLOCK;
use kernelmark_core::device::{Cache, Clock, Device};
use kernelmark_core::leftovers::Leftovers;
use kernelmark_core::{BenchOptions, CompareOptions, Measurement, Result};

use crate::backends::DeviceChoice;
use crate::closure::{self, Fallible, Movable, Paired};
use crate::measure::{debug_build_warning, placement_warning};
use crate::platform::{Bystanders, FloatModes};

/// Times a closure on the host's clock.
///
/// Calls too short for the clock are batched, and samples are per call. The closure's first error
/// ends the measurement. Nothing is checked: for that, see [`run_kernel`](crate::run_kernel).
///
/// ```
/// use kernelmark::{BenchOptions, do_bench};
/// use std::hint::black_box;
///
/// let data = vec![1.0f32; 4096];
/// let sum = do_bench(|| black_box(&data).iter().sum::<f32>(), &BenchOptions::default())?;
/// let [median, low, high] = sum.quantiles_ns([0.5, 0.2, 0.8]);
/// assert!(low <= median && median <= high);
/// # Ok::<(), kernelmark::Error>(())
/// ```
pub fn do_bench<R: Fallible>(
    mut closure: impl FnMut() -> R,
    options: &BenchOptions,
) -> Result<Measurement> {
    let evictor = evicting_host(options.cache)?;
    let batch = |calls| (0..calls).try_for_each(|_| closure().into_result());
    closure::time(&mut ClosureArm::new(batch, evictor.as_deref()), options)
}

/// Times two closures in pairs, in random order, until `b` is shown to be faster than `a`, slower
/// or equivalent, or the time runs out.
///
/// Both are lent `state`. Keep the data there: with an allocation each, where the pages happen to
/// fall makes identical code differ by several percent. To have both checked as well, use
/// [`compare_kernels`](crate::compare_kernels).
///
/// ```
/// use kernelmark::{CompareOptions, Verdict, do_bench_paired};
///
/// let mut data = vec![1.0f32; 16384];
/// let paired = do_bench_paired(
///     &mut data,
///     |data| data.iter().sum::<f32>(),
///     |data| data[..1024].iter().sum::<f32>(),
///     &CompareOptions::default(),
/// )?;
/// if paired.verdict == Verdict::Faster {
///     println!("the short sum is {:.1} times as fast", paired.speedup);
/// }
/// assert_eq!(paired.a.samples_ns().len(), paired.b.samples_ns().len());
/// # Ok::<(), kernelmark::Error>(())
/// ```
pub fn do_bench_paired<S: ?Sized, A: Fallible, B: Fallible>(
    state: &mut S,
    mut a: impl FnMut(&mut S) -> A,
    mut b: impl FnMut(&mut S) -> B,
    options: &CompareOptions,
) -> Result<Paired> {
    let (state, evictor) = (RefCell::new(state), evicting_host(options.cache)?);
    let (state, evictor) = (&state, evictor.as_deref());
    let mut a = ClosureArm::new(move |calls| repeat(&mut a, *state.borrow_mut(), calls), evictor);
    let mut b = ClosureArm::new(move |calls| repeat(&mut b, *state.borrow_mut(), calls), evictor);
    let mut paired = closure::time_paired(&mut a, &mut b, options)?;
    paired.finding.warnings.extend(placement_warning(&paired.finding));
    Ok(paired)
}

fn repeat<S: ?Sized, R: Fallible>(
    call: &mut impl FnMut(&mut S) -> R,
    state: &mut S,
    calls: u64,
) -> Result<()> {
    // The state is hidden from the optimiser, which would otherwise keep only the last call.
    closure::repeat_aligned(calls, || call(black_box(&mut *state)).into_result())
}

/// The host as a device, if it is needed to evict the caches.
fn evicting_host(cache: Option<Cache>) -> Result<Option<Box<dyn Device>>> {
    (cache == Some(Cache::Cold)).then(|| DeviceChoice::host().open()).transpose()
}

struct ClosureArm<'a, F> {
    batch: Movable<F>,
    vacated: Leftovers<Movable<F>>,
    /// Present when samples are cold.
    evictor: Option<&'a dyn Device>,
    caveat: Option<String>,
    bystanders: Bystanders,
    modes: FloatModes,
}

impl<'a, F: FnMut(u64) -> Result<()>> ClosureArm<'a, F> {
    fn new(batch: F, evictor: Option<&'a dyn Device>) -> Self {
        let (vacated, caveat, bystanders, modes) = Default::default();
        Self { batch: Movable::new(batch), vacated, evictor, caveat, bystanders, modes }
    }
}

impl<F: FnMut(u64) -> Result<()>> Arm for ClosureArm<'_, F> {
    fn traits(&self) -> Traits {
        // A closure has one copy of its data, so only the first call of a batch would be cold.
        let (cache, max_calls) =
            if self.evictor.is_some() { (Cache::Cold, 1) } else { (Cache::Warm, u64::MAX) };
        Traits {
            clock: Clock::Host,
            step_ns: HOST_CLOCK.step_ns,
            cache,
            max_calls,
            ramp: Duration::ZERO,
            is_renewable: false,
            family_rounds: 0,
        }
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        let batch = self.batch.get();
        match self.evictor {
            Some(evictor) => self.caveat = evictor.evict_caches()?,
            None if after_switch => self.modes.around(|| batch(1))?,
            None => {}
        }
        let elapsed = self.modes.around(|| {
            let start = Instant::now();
            batch(calls).map(|()| start.elapsed())
        });
        Ok(Some(elapsed?.as_nanos() as f64))
    }

    fn can_relocate(&self) -> bool {
        true
    }

    fn relocate(&mut self, _call_ns: f64) -> Result<()> {
        self.vacated.keep(self.batch.relocate());
        Ok(())
    }

    fn rest(&mut self) -> Result<()> {
        self.bystanders.wait(false);
        Ok(())
    }

    fn audit(&mut self, _median_ns: f64) -> Result<Audit> {
        Ok(Audit {
            warnings: [self.caveat.take(), self.modes.caveat(), debug_build_warning()]
                .into_iter()
                .flatten()
                .collect(),
            ..Audit::default()
        })
    }
}
