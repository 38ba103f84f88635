//! Dividing a kernel's work among the pool's threads, each with its own scratch.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::Error;
use crate::backlog::Backlog;
use crate::caches::{Caches, Capacity};
use crate::pool::Pool;
use crate::scratch::{Buffer, Scratch};

/// The fewest cycles of work that repay handing them to another core.
const LEAST_CYCLES_PER_THREAD: usize = 6000;

pub(crate) struct Team {
    pool: Pool,
    scratch: Vec<Scratch>,
    backlogs: Vec<Backlog>,
    /// Working memory that all of a job's threads see.
    pub shared: Buffer,
    pub capacity: Capacity,
}

impl Team {
    pub(crate) fn new(threads: usize) -> Result<Self, Error> {
        if threads == 0 {
            return Err(Error::Threads("at least one is needed".to_owned()));
        }
        Ok(Self {
            pool: Pool::new(threads).map_err(|error| Error::Threads(error.to_string()))?,
            scratch: (0..threads).map(|_| Scratch::default()).collect(),
            backlogs: (0..threads).map(|_| Backlog::default()).collect(),
            shared: Buffer::default(),
            capacity: Caches::detect().into(),
        })
    }

    #[inline]
    pub(crate) fn threads(&self) -> usize {
        self.scratch.len()
    }

    /// The calling thread's scratch.
    #[inline]
    pub(crate) fn own_scratch(&mut self) -> &mut Scratch {
        &mut self.scratch[0]
    }

    pub(crate) fn scratches(&mut self) -> impl Iterator<Item = &mut Scratch> {
        self.scratch.iter_mut()
    }

    pub(crate) fn wake(&mut self) {
        self.pool.wake();
    }

    pub(crate) fn park(&mut self) {
        self.pool.park();
    }

    /// How many threads pay for themselves on work that would take one thread about `cycles`.
    #[inline]
    pub(crate) fn threads_for(&self, cycles: usize) -> usize {
        (cycles / LEAST_CYCLES_PER_THREAD).clamp(1, self.threads())
    }

    /// Calls `job` once with each of `0..parts`, in parallel. `parts` is from 1 to `threads()`.
    #[inline]
    pub(crate) fn run(&mut self, parts: usize, job: impl Fn(usize, &mut Scratch) + Sync) {
        self.run_with_backlogs(parts, move |part, scratch, _| job(part, scratch));
    }

    /// [`Team::run`], for a job that also gets every part's backlog. It must leave them empty.
    #[inline]
    pub(crate) fn run_with_backlogs(
        &mut self,
        parts: usize,
        job: impl Fn(usize, &mut Scratch, &[Backlog]) + Sync,
    ) {
        let backlogs = &self.backlogs[..parts];
        if parts == 1 {
            return job(0, &mut self.scratch[0], backlogs);
        }
        let scratch = AtomicPtr::new(self.scratch[..parts].as_mut_ptr());
        self.pool.run(parts, &move |part| {
            // SAFETY: the pool hands out each part once, so each scratch has one borrower.
            job(part, unsafe { &mut *scratch.load(Ordering::Relaxed).add(part) }, backlogs);
        });
    }

    /// Runs `job`, and then grows the scratch of the first `parts` to the most that any of them asked
    /// for in it. Where tasks go to whoever is free, this keeps a repeat from allocating.
    pub(crate) fn with_level_scratch(&mut self, parts: usize, job: impl FnOnce(&mut Self)) {
        for buffer in self.scratch[..parts].iter_mut().flat_map(Scratch::buffers) {
            buffer.most_asked = 0;
        }
        job(self);
        let scratch = &mut self.scratch[..parts];
        for index in 0..3 {
            let asked = scratch.iter_mut().map(|scratch| scratch.buffers()[index].most_asked);
            let most = asked.max().unwrap_or(0);
            for scratch in scratch.iter_mut() {
                scratch.buffers()[index].reserve(most);
            }
        }
    }

    /// Covers `0..len` with one range for each thread that `cycles` of work repays. Ranges start
    /// at multiples of `grain`.
    #[inline]
    pub(crate) fn split(
        &mut self,
        len: usize,
        grain: usize,
        cycles: usize,
        job: impl Fn(Range<usize>, &mut Scratch) + Sync,
    ) {
        if len > 0 {
            let parts = self.threads_for(cycles).min(len.div_ceil(grain));
            self.run(parts, move |part, scratch| job(share(len, grain, parts, part), scratch));
        }
    }
}

/// The `part`-th of `parts` near-equal ranges that cover `0..len` and start at multiples of `grain`.
#[inline]
pub(crate) fn share(len: usize, grain: usize, parts: usize, part: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    let grains = len.div_ceil(grain);
    let edge = |part: usize| ((grains / parts * part + part.min(grains % parts)) * grain).min(len);
    edge(part)..edge(part + 1)
}

/// Consecutive ranges of `step` that cover `range`; the last may be shorter.
#[inline]
pub(crate) fn blocks(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let Range { mut start, end } = range;
    std::iter::from_fn(move || {
        let block = start..end.min(start + step);
        start = block.end;
        (!block.is_empty()).then_some(block)
    })
}
