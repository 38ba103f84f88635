//! How a coordinator and its worker talk: one line of JSON each way, in turn.
//!
//! A bench binary from an old revision speaks this too. Requests may therefore be added, and fields
//! with defaults, but any other change needs a new [`GREETING`].

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering;

use serde::Serialize;

use crate::measure::Phase;
use crate::platform::SharedWord;

/// Makes a program a worker, and holds the path of its [`Heartbeat`].
pub(super) const WORKER_VARIABLE: &str = "KERNELMARK_WORKER";
/// The worker's first line. Whatever the program printed before it is not part of the protocol.
pub(super) const GREETING: &str = "kernelmark worker, protocol 1";

pub(super) fn send(channel: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    channel.write_all(&line)
}

/// What a worker is doing, and for which side. It is one word of shared memory, because a message
/// would wake the coordinator between two samples. From the low byte up, the word holds the phase,
/// the side, and a count of the beats.
pub(super) struct Heartbeat(SharedWord);

impl Heartbeat {
    const FIRST_BEAT: u64 = 1 << 16;

    pub fn open(path: &Path) -> io::Result<Self> {
        SharedWord::open(path).map(Self)
    }

    /// Makes the first beat, unless another process already has.
    pub fn claim(&self) -> bool {
        let word = self.0.get();
        word.compare_exchange(0, Self::FIRST_BEAT, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }

    /// Marks the start of a step, which gets a deadline of its own.
    pub fn beat(&self, phase: Phase, side: usize) {
        let count = (self.raw() >> 16) + 1;
        self.0.get().store(count << 16 | (side as u64) << 8 | phase as u64, Ordering::Relaxed);
    }

    pub fn raw(&self) -> u64 {
        self.0.get().load(Ordering::Relaxed)
    }

    pub fn phase(&self) -> Phase {
        Phase::from_number(self.raw() as u8)
    }

    pub fn side(&self) -> usize {
        usize::from((self.raw() >> 8) as u8)
    }
}
