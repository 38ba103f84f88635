//! What a backend implements: a [`Device`], its [`Buffer`]s and [`Timer`], and [`Kernel`]s.

use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use crate::choice::KernelChoice;
use crate::clock::HostTimer;
use crate::launcher::Launcher;
pub use crate::readings::GpuPeak;
use crate::words::word_enum;
use crate::{DType, Precision, Problem, Result, TensorSpec};

word_enum! {
    /// Where a kernel finds its data when the clock starts.
    Cache, "cache state" {
        /// Wherever the last call left it.
        Warm = "warm",
        /// In main memory: the caches are evicted before each sample.
        Cold = "cold",
    }
}

word_enum! {
    /// What is inside the clock.
    Timing, "timing mode" {
        /// The kernel alone, by the device's own clock.
        Kernel = "kernel",
        /// From submission to completion, by the host's clock, with no copies.
        Dispatch = "dispatch",
        /// Uploading the inputs, the kernel, and reading the result back.
        EndToEnd = "end-to-end",
    }
}

word_enum! {
    /// Whose clock took the samples.
    Clock, "clock" {
        /// The processor's monotonic clock.
        Host = "host",
        /// Timestamps written by the device.
        Device = "device",
    }
}

word_enum! {
    /// What a kernel's outputs hold before each checked call.
    OutInit, "out_init" {
        /// NaN, which shows any element that is read first or never written.
        Nan = "nan",
        /// Zeros, for a kernel that adds into them. They are zeroed outside the clock.
        Zero = "zero",
        /// Finite values that must not matter, as for a kernel that adds 0·C.
        Random = "random",
    }
}

/// What the harness needs to know of a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The backend's name, such as `cpu`.
    pub backend: String,
    /// The processor or card.
    pub adapter: String,
    /// The cache state to measure in unless the user chooses.
    pub default_cache: Cache,
    /// How long the device takes to reach its working clocks. Warm-up lasts at least this long,
    /// because a device that is evenly slow at first shows no trend to wait for.
    pub ramp: Duration,
    /// Whether buffers come out of the host's memory.
    pub shares_host_memory: bool,
    /// The size of each cache level in bytes, nearest first, as far as they are known.
    pub caches: Vec<u64>,
}

impl DeviceInfo {
    /// The facts of a typical GPU: memory of its own, cold caches and a 200 ms ramp.
    pub fn new(backend: impl Into<String>, adapter: impl Into<String>) -> Self {
        Self {
            backend: backend.into(),
            adapter: adapter.into(),
            default_cache: Cache::Cold,
            ramp: Duration::from_millis(200),
            shares_host_memory: false,
            caches: Vec::new(),
        }
    }
}

/// The memory that is free now, in bytes, where it is known.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FreeMemory {
    /// For the inputs' host copies and the reference.
    pub host: Option<u64>,
    /// For buffers, on a device with memory of its own.
    pub device: Option<u64>,
}

/// Where kernels run. A device knows memory, caches and clocks, and no operations.
pub trait Device: Any {
    /// Its names and habits.
    fn info(&self) -> &DeviceInfo;

    /// A buffer of `bytes`, aligned to at least 256.
    fn allocate(&self, bytes: usize) -> Result<Rc<dyn Buffer>>;

    /// Returns when everything launched so far has finished.
    fn synchronize(&self) -> Result<()>;

    /// Pushes all data out of the caches. Returns a caveat if that may not have been enough.
    fn evict_caches(&self) -> Result<Option<String>>;

    /// One of the built-in kernels.
    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>>;

    /// The timer for [`Timing::Kernel`]. By default it is the host's clock.
    fn timer(&self) -> Box<dyn Timer + '_> {
        Box::new(HostTimer::new(|| self.synchronize()))
    }

    /// What is free, so that a case too large is skipped before anything is allocated.
    fn free_memory(&self) -> FreeMemory {
        FreeMemory::default()
    }

    /// Measures, now, the best that the device can do for work like this, if it has a way to.
    fn ceiling(&self, _work: &Workload) -> Result<Option<Ceiling>> {
        Ok(None)
    }

    /// Measures what [`ceiling`](Self::ceiling) leaves out: arithmetic in types other than f32 and
    /// on matrix units, and copies within the device. Transfers are measured through its buffers.
    fn peak_rates(&self) -> Result<Vec<PeakRate>> {
        Ok(Vec::new())
    }

    /// The most extreme readings in force since the last call. It is called on both sides of every
    /// sample, so it must not wait for a sensor.
    fn take_peak_readings(&self) -> Option<GpuPeak> {
        None
    }

    /// Its launches in their parts, for the probes of `overhead`.
    #[doc(hidden)]
    fn launcher(&self) -> Option<&dyn Launcher> {
        None
    }
}

/// Memory on a device. A kernel downcasts it to its own backend's type.
pub trait Buffer: Any {
    /// Copies `bytes` in at `offset`, after all earlier launches.
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()>;

    /// Copies out from `offset`, after all earlier launches.
    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()>;
}

/// Where one tensor is.
#[derive(Clone)]
#[non_exhaustive]
pub struct Binding {
    /// The buffer, which also holds the guard regions.
    pub buffer: Rc<dyn Buffer>,
    /// The tensor's first byte, a multiple of 256.
    pub offset: usize,
    /// The tensor's size in bytes.
    pub bytes: usize,
}

impl Binding {
    /// A new buffer with no guard regions.
    #[doc(hidden)]
    pub fn allocate(device: &dyn Device, bytes: usize) -> Result<Self> {
        Ok(Self { buffer: device.allocate(bytes)?, offset: 0, bytes })
    }
}

/// A way to compute problems: built in, a vendor's library, or the user's own.
pub trait Kernel {
    /// The name in results.
    fn name(&self) -> &str;

    /// The CPU threads that it uses.
    fn threads(&self) -> usize {
        1
    }

    /// The precision that it computes in, if that is below its tensors' type on purpose.
    fn precision(&self) -> Option<Precision> {
        None
    }

    /// What it needs its outputs to hold beforehand.
    fn out_init(&self) -> OutInit {
        OutInit::Nan
    }

    /// Workspace that it wants lent and guarded as the problem's own tensors are.
    fn scratch(&self, _problem: &Problem) -> Result<Vec<TensorSpec>> {
        Ok(Vec::new())
    }

    /// Compiles, binds and allocates, untimed, or answers
    /// [`Error::unsupported`](crate::Error::unsupported).
    ///
    /// Each of `copies` binds all of [`Problem::tensors`] and then the [scratch](Self::scratch), in
    /// order. There are several when a batch must find each call's data cold. Parameters already
    /// hold their contents.
    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>>;
}

/// A kernel that is ready to run.
pub trait Launch {
    /// Starts one call on one copy of the tensors. It need not wait for the call to end.
    fn launch(&mut self, copy: usize) -> Result<()>;

    /// Starts `calls` calls on one copy.
    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        (0..calls).try_for_each(|_| self.launch(copy))
    }

    /// Gets ready after another kernel has run, such as by setting a library's thread count.
    fn resume(&mut self) {}

    /// Puts the kernel's threads to sleep, so that they do not slow the next kernel.
    fn rest(&mut self) {}

    /// What is worth recording of how the kernel runs, such as its instruction set.
    fn detail(&self) -> Option<String> {
        None
    }
}

/// A clock around a batch of launches.
pub trait Timer {
    /// Whose clock it is.
    fn clock(&self) -> Clock;

    /// The smallest difference that it can show, in nanoseconds.
    fn step_ns(&self) -> f64;

    /// Runs `work`, waits for the device, and returns the nanoseconds taken. `None` means that
    /// the reading was unusable, such as ticks that ran backwards.
    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>>;

    /// Reasons to doubt its readings since the last call, each with its remedy.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// The sort of work that a [`Ceiling`] is wanted for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// CPU threads.
    pub threads: usize,
    /// The bytes that one call touches, which decide the memory level.
    pub working_set: u64,
    /// How many of those it writes. Memory is read and written at different rates.
    pub written: u64,
    /// Whether it reads those bytes first.
    pub is_in_place: bool,
    /// The cache state.
    pub cache: Cache,
    /// The tensors' type.
    pub dtype: DType,
}

impl Workload {
    /// Work in f32 that only reads.
    pub fn new(threads: usize, working_set: u64, cache: Cache) -> Self {
        Self { threads, working_set, written: 0, is_in_place: false, cache, dtype: DType::F32 }
    }
}

/// The measured limits of a device, for one sort of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Ceiling {
    /// Arithmetic.
    pub flops_per_s: f64,
    /// Bandwidth at `level`.
    pub bytes_per_s: f64,
    /// The memory that the working set fits, such as `L2` or `DRAM`.
    pub level: String,
    /// No unit of the device does arithmetic faster than the one measured.
    pub covers_matrix_units: bool,
    /// How many times more the whole device could do, as when one core of many was measured.
    pub headroom: f64,
}

impl Ceiling {
    /// The limits of a whole device, which may have matrix units that are faster still.
    pub fn new(flops_per_s: f64, bytes_per_s: f64, level: impl Into<String>) -> Self {
        Self {
            flops_per_s,
            bytes_per_s,
            level: level.into(),
            covers_matrix_units: false,
            headroom: 1.0,
        }
    }

    /// The least time for the arithmetic and for the traffic of one call, in nanoseconds.
    pub(crate) fn least_ns(&self, flops: u64, bytes: u64) -> (f64, f64) {
        (flops as f64 / self.flops_per_s * 1e9, bytes as f64 / self.bytes_per_s * 1e9)
    }
}

/// The most that one part of a device was seen to do in a second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PeakRate {
    /// The part, such as `f16 matrix units`, `DRAM copy` or `upload`.
    pub name: String,
    /// What is counted: `FLOP`, or `B` for bytes. A copy counts each byte read and each written.
    pub unit: String,
    /// How many in a second.
    pub per_s: f64,
}

impl PeakRate {
    /// A rate of floating-point operations.
    pub fn arithmetic(name: impl Into<String>, flops_per_s: f64) -> Self {
        Self { name: name.into(), unit: "FLOP".to_owned(), per_s: flops_per_s }
    }

    /// A rate of bytes.
    pub fn traffic(name: impl Into<String>, bytes_per_s: f64) -> Self {
        Self { name: name.into(), unit: "B".to_owned(), per_s: bytes_per_s }
    }
}
