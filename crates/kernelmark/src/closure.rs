//! What the timers of bare closures share, on the host and on every GPU. A bare closure owns its
//! data, so there is no problem to set up and nothing to check.

use std::fmt;
use std::hint::black_box;

use kernelmark_core::arm::Arm;
use kernelmark_core::random::fresh_seed;
use kernelmark_core::record::{Finding, Verdict};
use kernelmark_core::sampler::{self, Pairing, real_time};
use kernelmark_core::{BenchOptions, CompareOptions, Error, Measurement, Result};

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

impl fmt::Display for Paired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "A {}, B {}: {}", self.a, self.b, self.finding)?;
        self.finding.outlook().iter().try_for_each(|outlook| write!(f, ". {outlook}"))
    }
}

/// Calls `call` in a loop that starts on a 64-byte boundary, and on Linux in a function that starts on
/// a page's. Each closure gets its own copy of this loop, and two copies at different alignments can
/// differ in speed by a tenth. A place within a page is the same in every process.
#[inline(never)]
pub(crate) fn repeat_aligned(calls: u64, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the directive adds only instructions that do nothing.
    unsafe {
        std::arch::asm!(".p2align 6", options(nostack, preserves_flags));
    }
    // This one pads by a byte at most, but it aligns the section, which holds this function alone.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!(".p2align 12, , 1", options(nostack, preserves_flags));
    }
    (0..calls).try_for_each(|_| call())
}

/// A closure on the heap, whose captured values can be moved to another address.
pub(crate) struct Movable<F>(Box<Option<F>>);

impl<F> Movable<F> {
    pub fn new(closure: F) -> Self {
        Self(Box::new(Some(closure)))
    }

    pub fn get(&mut self) -> &mut F {
        (*self.0).as_mut().expect("only the place that it has left is empty")
    }

    /// Returns the place that it has left. While that is kept, the allocator cannot hand it out.
    pub fn relocate(&mut self) -> Self {
        let moved = Self(Box::new(self.0.take()));
        std::mem::replace(self, moved)
    }
}

/// Times an arm that has nothing to check.
pub(crate) fn time(arm: &mut dyn Arm, options: &BenchOptions) -> Result<Measurement> {
    sampler::measure(arm, options, &real_time()).into_measurement()
}

/// Compares two such arms. It fails with the error of the one that stopped the comparison.
pub(crate) fn time_paired(
    a: &mut dyn Arm,
    b: &mut dyn Arm,
    options: &CompareOptions,
) -> Result<Paired> {
    let Pairing { outcomes: [a, b], finding } =
        sampler::compare([a, b], options, fresh_seed(), &real_time());
    if let Some(error) = b.error.as_ref().filter(|_| a.error.is_none()) {
        return Err(error.clone());
    }
    let (a, b) = (a.into_measurement()?, b.into_measurement()?);
    let found = finding.speedup.zip(finding.interval);
    let (speedup, interval) = found.ok_or_else(|| Error::failed("no pair was taken"))?;
    Ok(Paired { a, b, verdict: finding.verdict, speedup, interval, finding })
}

#[cfg(all(test, target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;

    #[test]
    fn every_closures_loop_has_the_same_place_in_a_page() {
        fn offset<F: FnMut() -> Result<()>>(_: F) -> usize {
            (repeat_aligned as fn(u64, F) -> Result<()>) as usize % 4096
        }
        assert_eq!([offset(|| black_box(1).into_result()), offset(|| 2.5.into_result())], [0; 2]);
    }
}
