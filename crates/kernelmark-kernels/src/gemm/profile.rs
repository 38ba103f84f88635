//! Where a matrix product spends its time.
//!
//! The clock reads are always compiled in, behind a flag, so a profile runs the very machine code
//! that an ordinary call does.

use std::time::{Duration, Instant};

use super::GemmOptions;
use crate::{Engine, Error, MatMut, MatRef};

/// The totals for one level of the loops, summed over threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileLevel {
    /// How many times it ran.
    pub calls: u64,
    /// The time spent in it, and in the levels inside it.
    pub time: Duration,
    /// The floating-point operations that the product needed from it, not counting idle lanes.
    pub flops: u64,
}

/// The breakdown of one call of [`Engine::gemm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GemmProfile {
    /// What ran: `private-b`, `shared-b`, `broadcast-b`, `split-k`, `dots`, `streamed` or `gemv`.
    /// It is `empty` if a side is zero.
    pub path: &'static str,
    /// How many threads had a part.
    pub threads: usize,
    /// The whole call, by the caller's clock.
    pub wall: Duration,
    /// The loops over cache blocks: one call for each rectangle of C that a thread takes.
    pub macro_kernel: ProfileLevel,
    /// One block of B against all its rows of A, with their packing and the epilogue.
    pub middle_kernel: ProfileLevel,
    /// The register tiles, counted one by one and timed in rows or columns. The first row of
    /// a block may pack B as it goes, and that time counts here.
    pub micro_kernel: ProfileLevel,
    /// The copies and transpositions that are passes of their own. They do no arithmetic.
    pub packing: ProfileLevel,
    /// About how much reading the clock added to the times, summed over threads: the number of
    /// reads times the measured cost of one.
    pub overhead: Duration,
}

impl Engine {
    /// Makes one call of [`Engine::gemm`], and reports where its time went.
    ///
    /// Call `gemm` with the same arguments first, or the profile includes allocating scratch and
    /// waking threads.
    ///
    /// # Errors
    /// As [`Engine::gemm`].
    pub fn profile_gemm(
        &mut self,
        a: MatRef<'_>,
        b: MatRef<'_>,
        c: MatMut<'_>,
        options: &GemmOptions<'_>,
    ) -> Result<GemmProfile, Error> {
        self.team
            .scratches()
            .for_each(|scratch| scratch.tally = Tally { is_on: true, ..Tally::default() });
        let began = Instant::now();
        let path = self.gemm_by_any_path(a, b, c, options);
        let wall = began.elapsed();

        let (mut levels, mut threads, mut spans) = ([ProfileLevel::default(); STAGES], 0, 0);
        for tally in self.team.scratches().map(|scratch| std::mem::take(&mut scratch.tally)) {
            threads += usize::from(tally.spans > 0);
            spans += tally.spans;
            for (total, level) in levels.iter_mut().zip(tally.levels) {
                total.add(level);
            }
        }
        let [macro_kernel, middle_kernel, micro_kernel, packing] = levels;
        Ok(GemmProfile {
            path: path?,
            threads,
            wall,
            macro_kernel,
            middle_kernel,
            micro_kernel,
            packing,
            overhead: cost_of_a_span().mul_f64(spans as f64),
        })
    }
}

impl ProfileLevel {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.time += other.time;
        self.flops += other.flops;
    }
}

/// The time that recording one span takes: the best of a few batches, to leave out interruptions.
fn cost_of_a_span() -> Duration {
    const BATCH: u32 = 32;
    let mut tally = Tally { is_on: true, ..Tally::default() };
    let batches = (0..4).map(|_| {
        let began = Instant::now();
        for _ in 0..BATCH {
            let span = tally.begin();
            tally.end(span, Stage::Micro, 1, 0);
        }
        began.elapsed() / BATCH
    });
    batches.min().unwrap_or_default()
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Macro,
    Middle,
    Micro,
    Packing,
}

const STAGES: usize = 4;

/// One thread's totals.
#[derive(Default)]
pub(crate) struct Tally {
    is_on: bool,
    spans: u64,
    levels: [ProfileLevel; STAGES],
}

impl Tally {
    #[inline(always)]
    pub(super) fn begin(&self) -> Option<Instant> {
        self.is_on.then(Instant::now)
    }

    #[inline(always)]
    pub(super) fn end(&mut self, began: Option<Instant>, stage: Stage, calls: usize, flops: usize) {
        if let Some(began) = began {
            self.record(began, stage, calls, flops);
        }
    }

    #[cold]
    fn record(&mut self, began: Instant, stage: Stage, calls: usize, flops: usize) {
        self.spans += 1;
        self.levels[stage as usize].add(ProfileLevel {
            calls: calls as u64,
            time: began.elapsed(),
            flops: flops as u64,
        });
    }
}
