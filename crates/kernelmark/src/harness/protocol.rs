//! What a coordinator and its worker say to each other: one line of JSON each way, in turn.
//!
//! A bench binary from an old revision speaks this too, so fields may be added, with defaults, but
//! any other change needs a new [`GREETING`].

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use kernelmark_core::check::Probe;
use kernelmark_core::device::KernelChoice;
use kernelmark_core::{BenchOptions, CompareOptions};
use serde::{Deserialize, Serialize};

use super::overhead;
use crate::backends::DeviceChoice;
use crate::platform::SharedWord;

/// Makes a program a worker, and holds the path of its [`Pulse`].
pub(super) const WORKER_VARIABLE: &str = "KERNELMARK_WORKER";
/// The worker's first line. Whatever the program printed before it is not part of the protocol.
pub(super) const GREETING: &str = "kernelmark worker, protocol 1";

/// A kernel on a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contender {
    pub kernel: KernelChoice,
    pub device: DeviceChoice,
    /// Of a kernel file: its hash when the command began, so that neither a run nor a resumed one
    /// mixes two versions of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Contender {
    pub fn new(kernel: KernelChoice, device: DeviceChoice) -> Self {
        Self { kernel, device, source: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// One launch, checked.
    Once,
    Check,
    /// Measure one contender, or compare two.
    Time,
}

/// One case, with one or two contenders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub mode: Mode,
    pub case: String,
    pub contenders: Vec<Contender>,
    pub options: BenchOptions,
    pub comparing: CompareOptions,
}

/// Each is answered by a `Result` of what its comment names.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Entry`.
    Run(Task),
    /// `Vec<(String, KernelChoice)>`: each case of a bench binary with each of its kernels.
    List,
    /// `Vec<Adapter>`.
    Discover { backend: String },
    /// `Vec<(String, Result<String>)>`: the CPU libraries.
    Peers,
    /// `Peak`.
    Peak { device: DeviceChoice, threads: usize },
    /// `Entry`.
    Overhead { probe: overhead::Probe, task: Task },
    /// `(Duration, String)`: how long the first opening of a device takes, and its adapter.
    OpenOnce(DeviceChoice),
    /// `()`. The worker then takes turns in a search of the task's one kernel file.
    #[cfg(feature = "files")]
    Search { task: Task, only_builds: bool },
    #[cfg(feature = "files")]
    Turn(super::tune::Turn),
    /// `SelfTest`.
    SelfTest {
        contender: Contender,
        trials: usize,
        options: BenchOptions,
        comparing: CompareOptions,
    },
    /// `(BenchResult, Traits)`. The worker then serves as an arm, with its buffers in `memory`.
    Open { task: Task, memory: PathBuf },
    /// `Option<Checked>`.
    Check(Probe),
    /// `Option<Error>`.
    Inspect,
    /// `Option<f64>`.
    Sample { calls: u64, after_switch: bool },
    /// `u64`.
    UsableBatch(u64),
    /// `()`.
    Rest,
    /// `Audit`.
    Audit { median_ns: f64 },
}

pub(super) fn send(channel: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    channel.write_all(&line)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    StartUp,
    SetUp,
    Prepare,
    Check,
    Timing,
    Audit,
    Reference,
}

impl Phase {
    const ALL: [Self; 7] = [
        Self::StartUp,
        Self::SetUp,
        Self::Prepare,
        Self::Check,
        Self::Timing,
        Self::Audit,
        Self::Reference,
    ];

    pub fn name(self) -> &'static str {
        ["start-up", "set-up", "preparation", "check", "timing", "audit", "the reference's run"]
            [self as usize]
    }
}

/// What a worker is doing, and for which contender. It is shared memory and not a message, since a
/// message would wake the coordinator between two samples.
pub(super) struct Pulse(pub SharedWord);

impl Pulse {
    /// Marks the start of a step, which gets a deadline of its own.
    pub fn beat(&self, phase: Phase, side: usize) {
        let count = (self.raw() >> 16) + 1;
        self.0.get().store(count << 16 | (side as u64) << 8 | phase as u64, Ordering::Relaxed);
    }

    pub fn raw(&self) -> u64 {
        self.0.get().load(Ordering::Relaxed)
    }

    pub fn phase(&self) -> Phase {
        Phase::ALL.get(self.raw() as u8 as usize).copied().unwrap_or(Phase::StartUp)
    }

    pub fn side(&self) -> usize {
        (self.raw() >> 8) as u8 as usize
    }
}
