//! A thread's remaining tasks, which it takes from the front and other threads from the back.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::pool::pause;

/// The owner is at work on what must come before its tasks.
const ANNOUNCED: u64 = u64::MAX;

/// A range of task numbers, with its start in the low half. It is empty between jobs, so a thread
/// that has not started has nothing to wait for.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Backlog(AtomicU64);

fn encode(tasks: Range<usize>) -> u64 {
    tasks.start as u64 | (tasks.end as u64) << u32::BITS
}

fn decode(state: u64) -> Range<usize> {
    state as u32 as usize..(state >> u32::BITS) as usize
}

impl Backlog {
    /// The start passes the end by one when the owner finds nothing left.
    pub(crate) const MOST_TASKS: usize = u32::MAX as usize - 1;

    /// Makes the other threads wait for [`Backlog::open`], which must follow.
    pub(crate) fn announce(&self) {
        self.0.store(ANNOUNCED, Relaxed);
    }

    /// Offers `0..tasks`. Whoever takes some sees all that the owner has written so far.
    pub(crate) fn open(&self, tasks: usize) {
        debug_assert!(tasks <= Self::MOST_TASKS);
        self.0.store(encode(0..tasks), Release);
    }

    /// Whether the owner's next task is still its own. It must stop at the first that is not.
    #[inline]
    pub(crate) fn take_next(&self) -> bool {
        !decode(self.0.fetch_add(1, Relaxed)).is_empty()
    }

    /// Takes the last tasks, from where `cut` says, which is given those that are left.
    pub(crate) fn take_last(&self, cut: impl Fn(Range<usize>) -> usize) -> Option<Range<usize>> {
        let mut polls = 0;
        loop {
            let state = self.0.load(Relaxed);
            if state == ANNOUNCED {
                pause(&mut polls);
                continue;
            }
            let left = Some(decode(state)).filter(|left| !left.is_empty())?;
            let taken = Some(cut(left.clone())..left.end).filter(|taken| !taken.is_empty())?;
            let kept = encode(left.start..taken.start);
            if self.0.compare_exchange(state, kept, Acquire, Relaxed).is_ok() {
                return Some(taken);
            }
        }
    }
}
