//! Loops that run one resource of the machine flat out. They only do the work: time them to get
//! the ceilings that a kernel can be held against.

use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::expect;
use crate::scratch::{Sink, Source};
use crate::simd::{LINE, Simd, for_each_vector, with_simd};
use crate::team::share;
use crate::{Engine, Error};

impl Engine {
    /// Runs `rounds` rounds of independent multiply-adds in registers on every thread, and returns
    /// the floating-point operations done. A round takes a few nanoseconds.
    pub fn burn_fma(&mut self, rounds: u64) -> u64 {
        let (token, threads) = (self.token, self.threads());
        self.team.run(threads, move |_, _| with_simd!(token, |s| burn(s, rounds)));
        rounds.saturating_mul(with_simd!(token, |s| flops_per_round(s)) * threads as u64)
    }

    /// Reads `data` `repeats` times, each thread its own share, and returns the sum of a pass.
    pub fn stream_read(&mut self, data: &[f32], repeats: usize) -> f32 {
        let (token, source) = (self.token, Source::of(data));
        let total = AtomicU32::new(0);
        self.on_every_thread(data.len(), |range| {
            // SAFETY: the range is within `data`.
            let sum = with_simd!(token, |s| unsafe {
                read(s, source.at(range.start), range.len(), repeats)
            });
            let add = |bits| Some((f32::from_bits(bits) + sum).to_bits());
            // It fails only if `add` declines, which it never does.
            let _ = total.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        });
        f32::from_bits(total.into_inner())
    }

    /// Copies `from` to `to` `repeats` times, each thread its own share.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn stream_copy(
        &mut self,
        from: &[f32],
        to: &mut [f32],
        repeats: usize,
    ) -> Result<(), Error> {
        expect("the length of the destination", to.len(), from.len())?;
        // SAFETY: the slices are equally long and cannot overlap.
        unsafe { self.stream(Source::of(from), Sink::of(to), from.len(), repeats) };
        Ok(())
    }

    /// Reads each float of `data` and writes it back unchanged, `repeats` times, each thread its
    /// own share.
    pub fn stream_update(&mut self, data: &mut [f32], repeats: usize) {
        let (len, data) = (data.len(), Sink::of(data));
        // SAFETY: both are the same slice. The compiler must not learn that, or it drops the loop.
        unsafe { self.stream(black_box(Source(data.0)), data, len, repeats) };
    }

    /// # Safety
    /// Both address `len` floats, and are the same or do not overlap.
    unsafe fn stream(&mut self, from: Source, to: Sink, len: usize, repeats: usize) {
        let token = self.token;
        self.on_every_thread(len, |range| {
            let (from, to) = (from.at(range.start), to.at(range.start));
            // SAFETY: the range is within both, and only this thread has it.
            with_simd!(token, |s| unsafe { copy(s, from, to, range.len(), repeats) });
        });
    }

    fn on_every_thread(&mut self, len: usize, job: impl Fn(Range<usize>) + Sync) {
        let threads = self.threads();
        self.team.run(threads, |part, _| job(share(len, LINE, threads, part)));
    }
}

/// Runs `rounds` rounds of no-operation instructions on this thread, and returns how many it ran.
///
/// They are limited only by the core's front end, which hyperthreads share, so their rate falls by
/// up to half while a sibling is busy, even one that does no arithmetic.
pub fn burn_nops(rounds: u64) -> u64 {
    const PER_ROUND: u64 = 256;
    for _ in 0..rounds {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        // SAFETY: the instructions do nothing.
        unsafe {
            std::arch::asm!(".rept {n}", "nop", ".endr", n = const PER_ROUND, options(nomem, nostack, preserves_flags));
        }
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        for step in 0..PER_ROUND {
            black_box(step);
        }
    }
    rounds.saturating_mul(PER_ROUND)
}

/// As many chains as the GEMM tile has sums: enough to cover the latency of every FMA unit.
const CHAINS_PER_VECTOR: usize = 6;
const STEPS_PER_ROUND: usize = 2;

fn flops_per_round<S: Simd>(_: S) -> u64 {
    (2 * S::LANES * S::TILE_VECTORS * CHAINS_PER_VECTOR * STEPS_PER_ROUND) as u64
}

fn burn<S: Simd>(s: S, rounds: u64) {
    s.vectorize(
        #[inline(always)]
        move || {
            // Each chain settles at 2, far from overflow and from the slow subnormals. Opaque starts
            // keep the compiler from merging the chains.
            let (half, one) = (black_box(s.splat(0.5)), black_box(s.splat(1.0)));
            let mut chains = black_box([[s.zero(); CHAINS_PER_VECTOR]; 4]);
            for _ in 0..rounds {
                for _ in 0..STEPS_PER_ROUND {
                    for group in &mut chains[..S::TILE_VECTORS] {
                        for chain in group {
                            *chain = s.mul_add(*chain, half, one);
                        }
                    }
                }
            }
            black_box(chains);
        },
    );
}

/// # Safety
/// `data` addresses `len` floats.
unsafe fn read<S: Simd>(s: S, data: *const f32, len: usize, repeats: usize) -> f32 {
    // Eight sums, so that the loads never wait for an addition.
    let s = s.quad().pair();
    s.vectorize(
        #[inline(always)]
        move || {
            let mut sum = s.zero();
            for _ in 0..repeats {
                let data = black_box(data);
                for_each_vector(
                    s,
                    len,
                    #[inline(always)]
                    |at, count| {
                        // SAFETY: `at + count` is at most `len`.
                        sum = s.add(sum, unsafe { s.load_first(data.add(at), count) });
                    },
                );
            }
            s.reduce_add(sum) / repeats.max(1) as f32
        },
    )
}

/// # Safety
/// Both address `len` floats, and are the same or do not overlap.
unsafe fn copy<S: Simd>(s: S, from: *const f32, to: *mut f32, len: usize, repeats: usize) {
    let s = s.quad();
    s.vectorize(
        #[inline(always)]
        move || {
            for _ in 0..repeats {
                let (from, to) = black_box((from, to));
                for_each_vector(
                    s,
                    len,
                    #[inline(always)]
                    |at, count| {
                        // SAFETY: `at + count` is at most `len`.
                        unsafe {
                            s.store_first(to.add(at), count, s.load_first(from.add(at), count))
                        };
                    },
                );
            }
        },
    );
}
