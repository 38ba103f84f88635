//! Timing closures, with no check.

use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::time::{Duration, Instant};

use kernelmark_core::arm::{Arm, Audit, Traits};
use kernelmark_core::clock::HOST_CLOCK;
use kernelmark_core::device::{Cache, Clock, Device};
use kernelmark_core::record::{Finding, Verdict};
use kernelmark_core::sampler::{self, Pairing, real_time};
use kernelmark_core::{BenchOptions, CompareOptions, Error, Measurement, Result};

use crate::Cpu;
use crate::fitness::{debug_build_warning, placement_warning};
use crate::platform::Bystanders;

/// What a timed closure may return: nothing, a number, or any `Result` with a printable error.
///
/// The value is hidden from the optimiser, so the work that makes it is not removed.
pub trait Fallible {
    /// Success, or the error that ends the measurement.
    fn into_result(self) -> Result<()>;
}

impl<T, E: fmt::Display> Fallible for std::result::Result<T, E> {
    #[inline]
    fn into_result(self) -> Result<()> {
        self.map(|value| _ = black_box(value)).map_err(|error| Error::failed(error.to_string()))
    }
}

macro_rules! never_fail {
    ($($plain:ty),+) => {$(
        impl Fallible for $plain {
            #[inline]
            fn into_result(self) -> Result<()> {
                black_box(self);
                Ok(())
            }
        }
    )+};
}

never_fail!((), bool, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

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
    let cpu = evicting_cpu(options.cache);
    let mut batch = |calls| (0..calls).try_for_each(|_| closure().into_result());
    sampler::measure(&mut ClosureArm::new(&mut batch, cpu.as_ref()), options, &real_time())
        .into_measurement()
}

/// Two measurements taken in pairs, and the verdict on the second.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paired {
    /// The baseline's times.
    pub a: Measurement,
    /// The other's times. Each sample was taken beside the same sample of `a`.
    pub b: Measurement,
    /// Said of `b`.
    pub verdict: Verdict,
    /// A's time over B's, for the median pair.
    pub speedup: f64,
    /// The 99% interval of the speed-up.
    pub interval: [f64; 2],
    /// All of the above about the verdict, with its gate, cost and warnings.
    pub finding: Finding,
}

impl Paired {
    /// Fails with the error of the arm that stopped the comparison.
    pub(crate) fn new(Pairing { outcomes: [a, b], finding }: Pairing) -> Result<Self> {
        if let Some(error) = b.error.as_ref().filter(|_| a.error.is_none()) {
            return Err(error.clone());
        }
        let (a, b) = (a.into_measurement()?, b.into_measurement()?);
        let found = finding.speedup.zip(finding.interval);
        let (speedup, interval) = found.ok_or_else(|| Error::failed("no pair was taken"))?;
        Ok(Self { a, b, verdict: finding.verdict, speedup, interval, finding })
    }
}

impl fmt::Display for Paired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A {}, B {}: {}", self.a, self.b, self.finding)
    }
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
/// assert_eq!(paired.verdict, Verdict::Faster, "{paired}");
/// # Ok::<(), kernelmark::Error>(())
/// ```
pub fn do_bench_paired<S: ?Sized, A: Fallible, B: Fallible>(
    state: &mut S,
    mut a: impl FnMut(&mut S) -> A,
    mut b: impl FnMut(&mut S) -> B,
    options: &CompareOptions,
) -> Result<Paired> {
    let (state, cpu) = (RefCell::new(state), evicting_cpu(options.cache));
    let (mut a, mut b) =
        (|state: &mut S| a(state).into_result(), |state: &mut S| b(state).into_result());
    let mut batch_a = |calls| repeat(&mut a, *state.borrow_mut(), calls);
    let mut batch_b = |calls| repeat(&mut b, *state.borrow_mut(), calls);
    let (mut a, mut b) =
        (ClosureArm::new(&mut batch_a, cpu.as_ref()), ClosureArm::new(&mut batch_b, cpu.as_ref()));
    let mut pairing = sampler::compare([&mut a, &mut b], options, order_seed(), &real_time());
    pairing.finding.warnings.extend(placement_warning(&pairing.finding));
    Paired::new(pairing)
}

/// The one loop that calls both arms, so that its placement favours neither.
#[inline(never)]
fn repeat<S: ?Sized>(
    call: &mut dyn FnMut(&mut S) -> Result<()>,
    state: &mut S,
    calls: u64,
) -> Result<()> {
    let call = black_box(call);
    (0..calls).try_for_each(|_| call(state))
}

/// A new one each time: the guarantee rests on the order being unrelated to anything else.
pub(crate) fn order_seed() -> u64 {
    RandomState::new().hash_one(())
}

fn evicting_cpu(cache: Option<Cache>) -> Option<Cpu> {
    (cache == Some(Cache::Cold)).then(Cpu::new)
}

struct ClosureArm<'a> {
    batch: &'a mut dyn FnMut(u64) -> Result<()>,
    /// Present when samples are cold.
    cpu: Option<&'a Cpu>,
    caveat: Option<String>,
    bystanders: Bystanders,
}

impl<'a> ClosureArm<'a> {
    fn new(batch: &'a mut dyn FnMut(u64) -> Result<()>, cpu: Option<&'a Cpu>) -> Self {
        Self { batch, cpu, caveat: None, bystanders: Bystanders::default() }
    }
}

impl Arm for ClosureArm<'_> {
    fn traits(&self) -> Traits {
        // A closure has one copy of its data, so only the first call of a batch would be cold.
        let (cache, max_calls) =
            if self.cpu.is_some() { (Cache::Cold, 1) } else { (Cache::Warm, u64::MAX) };
        Traits {
            clock: Clock::Host,
            step_ns: HOST_CLOCK.step_ns,
            cache,
            max_calls,
            ramp: Duration::ZERO,
            is_renewable: false,
        }
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        match self.cpu {
            Some(cpu) => self.caveat = cpu.evict_caches()?,
            None if after_switch => (self.batch)(1)?,
            None => {}
        }
        let start = Instant::now();
        (self.batch)(calls)?;
        Ok(Some(start.elapsed().as_nanos() as f64))
    }

    fn rest(&mut self) -> Result<()> {
        self.bystanders.wait(false);
        Ok(())
    }

    fn audit(&mut self, _median_ns: f64) -> Result<Audit> {
        Ok(Audit {
            warnings: self.caveat.take().into_iter().chain(debug_build_warning()).collect(),
            ..Audit::default()
        })
    }
}
