//! What a backend implements: a [`Device`], its [`Buffer`]s and [`Timer`], and [`Kernel`]s.

use std::any::Any;
use std::ffi::c_void;
use std::rc::Rc;
use std::time::Duration;

pub use crate::ceiling::{Ceiling, PeakRate, Workload};
pub use crate::choice::KernelChoice;
use crate::clock::HostTimer;
use crate::launcher::Launcher;
pub use crate::readings::GpuPeak;
use crate::record::Assumption;
use crate::words::word_enum;
use crate::{Error, Precision, Problem, Result, Role, TensorSpec};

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
    /// Whether a kernel can leave work running after its call has been timed, on another thread or
    /// another stream. The check then looks for such work.
    pub can_leave_work_running: bool,
    /// Whether a tensor may start at any element of a buffer, as a slice of a larger tensor does.
    /// Kernels are then probed for the hazard `alignment`.
    pub binds_any_offset: bool,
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
            can_leave_work_running: false,
            binds_any_offset: false,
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

    /// A buffer of at least `bytes`, and its size, such that reading just outside it crashes. Only
    /// where there is one are kernels probed for the hazard `overread`.
    #[doc(hidden)]
    fn allocate_fenced(&self, _bytes: usize) -> Result<Option<(Rc<dyn Buffer>, usize)>> {
        Ok(None)
    }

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

    /// The handle of the stream that its [timer](Self::timer) watches, such as a `CUstream`, if it
    /// has streams. A kernel that launches through another library must launch there.
    fn raw_stream(&self) -> Option<*mut c_void> {
        None
    }

    /// Whether `call` leaves work running where the [timer](Self::timer) would miss it.
    #[doc(hidden)]
    fn misses_work_of(&self, _call: &mut dyn FnMut() -> Result<()>) -> Result<bool> {
        Ok(false)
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

    /// The address of `bytes` bytes from `offset`, as the device's own code sees it. It is `None`
    /// if they pass the buffer's end, or if the backend does not show addresses.
    fn raw_address(&self, _offset: usize, _bytes: usize) -> Option<u64> {
        None
    }
}

/// Where one tensor is.
#[derive(Clone)]
#[non_exhaustive]
pub struct Binding {
    /// The buffer, which also holds the guard regions.
    pub buffer: Rc<dyn Buffer>,
    /// The tensor's first byte. It is a multiple of 256, except in a probe for hazards.
    pub offset: usize,
    /// The tensor's size in bytes.
    pub bytes: usize,
}

impl Binding {
    /// The tensor's address on its device, to hand to another library. It stays valid while the
    /// buffer is kept. See [`Buffer::raw_address`].
    pub fn raw_address(&self) -> Option<u64> {
        self.buffer.raw_address(self.offset, self.bytes)
    }

    /// Refuses a tensor that does not start at a multiple of `alignment` bytes.
    #[doc(hidden)]
    pub fn ensure_aligned(&self, alignment: usize) -> Result<()> {
        // A buffer that shows no address was allocated by its device, which aligns it.
        if self.raw_address().unwrap_or(self.offset as u64).is_multiple_of(alignment as u64) {
            return Ok(());
        }
        Err(Error::invalid(format!("a tensor is not aligned to {alignment} bytes"))
            .with_help("give it an aligned buffer, and an offset that is a multiple of 256"))
    }

    /// Refuses bindings that a kernel for `tensors` would overrun, whose elements are misaligned,
    /// or in which a tensor that it writes shares memory with another. A backend calls this before
    /// it trusts them.
    #[doc(hidden)]
    pub fn validate(copies: &[Vec<Self>], tensors: &[TensorSpec]) -> Result<()> {
        for copy in copies {
            let sizes = copy.iter().take(tensors.len()).map(|binding| binding.bytes);
            if !sizes.eq(tensors.iter().map(TensorSpec::bytes)) {
                return Err(Error::invalid("the bindings do not have the sizes of the tensors")
                    .with_help(
                        "bind each of the problem's tensors and then the scratch, in order",
                    ));
            }
            let bound = || copy.iter().zip(tensors).enumerate();
            for (_, (binding, spec)) in bound().filter(|(_, (_, spec))| !spec.dtype.has_blocks()) {
                binding.ensure_aligned(spec.dtype.size()).map_err(|error| error.at(&spec.name))?;
            }
            let is_only_read =
                |spec: &TensorSpec| matches!(spec.role, Role::Input | Role::Parameter);
            for (index, (binding, spec)) in bound().filter(|(_, (_, spec))| !is_only_read(spec)) {
                let mut others = bound().filter(|other| other.0 != index).map(|other| other.1);
                if let Some((_, other)) = others.find(|other| binding.overlaps(other.0)) {
                    let cause = format!("`{}` shares memory with `{}`", spec.name, other.name);
                    return Err(Error::invalid(cause)
                        .with_help("give each tensor that the kernel writes memory of its own"));
                }
            }
        }
        Ok(())
    }

    fn overlaps(&self, other: &Self) -> bool {
        // Two buffers may borrow the same memory, which only their addresses show.
        let (own, others) = match self.raw_address().zip(other.raw_address()) {
            Some(addresses) => addresses,
            None if Rc::ptr_eq(&self.buffer, &other.buffer) => {
                (self.offset as u64, other.offset as u64)
            }
            None => return false,
        };
        own < others.saturating_add(other.bytes as u64)
            && others < own.saturating_add(self.bytes as u64)
    }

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

    /// Its precision on one problem, for a kernel in which that depends on the types or the sizes.
    fn precision_on(&self, _problem: &Problem) -> Option<Precision> {
        self.precision()
    }

    /// The largest magnitude of input that it is meant for, if it has one. The check then keeps every
    /// real input within that, and the record shows it.
    fn input_limit(&self) -> Option<f32> {
        None
    }

    /// What it is known to rely on. It is not probed for the matching hazards.
    fn assumes(&self) -> Vec<Assumption> {
        Vec::new()
    }

    /// What it needs its outputs to hold beforehand.
    fn out_init(&self) -> OutInit {
        OutInit::Nan
    }

    /// If it works in place: the input that it overwrites, and the output that it is given in that
    /// input's stead, by their indices. The output then starts as a copy of the input.
    #[doc(hidden)]
    fn in_place(&self, _problem: &Problem) -> Result<Option<[usize; 2]>> {
        Ok(None)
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

    /// Puts the results of the last call on this copy into the output bindings, after all earlier
    /// launches. Only a kernel that returns its results in memory of its own needs it, as a
    /// framework's operations do. It is outside the clock, except in end-to-end timing.
    fn collect_outputs(&mut self, _copy: usize) -> Result<()> {
        Ok(())
    }

    /// Copies the inputs to where the kernel reads them, if that is not their buffers. It is untimed.
    #[doc(hidden)]
    fn stage_inputs(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the user's own code queues the work, and so may put it on a stream that is not timed.
    #[doc(hidden)]
    fn picks_its_own_streams(&self) -> bool {
        false
    }

    /// Gets ready after another kernel has run, such as by setting a library's thread count.
    fn resume(&mut self) {}

    /// As [`resume`](Self::resume), before a call in which only the arithmetic matters. It need not wait
    /// for its threads to get cores, which on a busy machine takes longer than most calls.
    #[doc(hidden)]
    fn resume_without_waiting(&mut self) {
        self.resume();
    }

    /// Puts the kernel's threads to sleep, so that they do not slow the next kernel.
    fn rest(&mut self) {}

    /// The threads that it runs on, if another kernel may run on the very same ones.
    #[doc(hidden)]
    fn thread_pool(&self) -> Option<ThreadPool> {
        None
    }

    /// As [`rest`](Self::rest), before a kernel with the same pool, whose threads may stay awake.
    #[doc(hidden)]
    fn hand_over(&mut self) {
        self.rest();
    }

    /// The same kernel at new addresses. Its code moves too if that loses nothing, or if `moves_code`.
    /// A comparison calls it often, so that the luck of one layout is not taken for a difference.
    #[doc(hidden)]
    fn relocated<'a>(&self, _moves_code: bool) -> Option<Box<dyn Launch + 'a>>
    where
        Self: 'a,
    {
        None
    }

    /// Whether [`relocated`](Self::relocated) gives anything.
    #[doc(hidden)]
    fn can_relocate(&self) -> bool {
        false
    }

    /// Reasons to read its time with care, each with its remedy.
    #[doc(hidden)]
    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }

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

/// Tells one pool of threads from another.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadPool {
    /// An address inside the runtime that owns it.
    pub runtime: usize,
    pub threads: usize,
}
