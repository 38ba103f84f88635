//! Timing closures that launch on the user's own stream.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::fmt;
use std::rc::Rc;

use kernelmark_core::arm::{Arm, Audit, Traits};
use kernelmark_core::clock::HostTimer;
use kernelmark_core::device::{Buffer, Cache, Device, GpuPeak, Timer, Timing};
use kernelmark_core::{BenchOptions, CompareOptions, Measurement, Result};

use super::Gpu;
use super::context::Context;
use super::driver::Driver;
use super::memory::DeviceBuffer;
use super::timer::FallbackTimer;
use super::vendor::Vendor;
use crate::closure::{self, Fallible, Paired};

/// A call may be several launches, and a held stream has room for only about a thousand.
const MOST_CALLS: u64 = 32;

/// A CUDA or HIP stream of your own, on which closures are timed by the GPU's clock.
///
/// It works in the stream's own context, so it suits cudarc, candle and any other library that can
/// give a raw handle. That context is current on this thread until the `GpuStream` is dropped.
///
/// The closure launches its work on the stream and returns without waiting. Nothing is checked.
/// Caches are cold unless the options say otherwise. If the closure waits for the GPU, or leaves
/// work running on another stream, it is still timed, and the measurement's warnings say how.
///
/// ```no_run
/// use kernelmark::{BenchOptions, GpuStream};
///
/// # let handle = std::ptr::null_mut();
/// # let launch_my_kernel = || ();
/// // SAFETY: `handle` is a live `CUstream`.
/// let stream = unsafe { GpuStream::cuda(handle) }?;
/// println!("{}", stream.do_bench(|| launch_my_kernel(), &BenchOptions::default())?);
/// # Ok::<(), kernelmark::Error>(())
/// ```
pub struct GpuStream {
    gpu: Gpu,
}

impl GpuStream {
    /// Borrows a `CUstream` or `cudaStream_t`. Null is the default stream of the current context.
    ///
    /// # Safety
    /// The stream and its context, and the context that is current now, must outlive the result.
    pub unsafe fn cuda(stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the stream.
        unsafe { Self::new(Vendor::Nvidia, stream) }
    }

    /// Borrows a `hipStream_t`. Null is the default stream of the current device.
    ///
    /// # Safety
    /// The stream must outlive the result.
    pub unsafe fn hip(stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the stream.
        unsafe { Self::new(Vendor::Amd, stream) }
    }

    unsafe fn new(vendor: Vendor, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the stream.
        Ok(Self { gpu: Gpu::new(unsafe { Context::of_stream(Driver::get(vendor)?, stream) }?) })
    }

    /// The card as a device whose launches and timer are on this stream, for
    /// [`run_kernel`](crate::run_kernel) and the other functions that check what they time.
    ///
    /// # Safety
    /// The stream, its context, and the context that was current when this `GpuStream` was made
    /// must also outlive every buffer that the device allocates. The last of them to be dropped
    /// makes that context current again.
    pub unsafe fn device(&self) -> &dyn Device {
        &self.gpu
    }

    /// A buffer of that [device](Self::device) over memory that belongs to someone else, such as a
    /// framework's tensor. The buffer keeps `owner` until it is dropped itself.
    ///
    /// # Safety
    /// The `bytes` from `address` must be memory of the stream's context for as long as `owner` is
    /// kept. The stream and both contexts must outlive the buffer, as for [`device`](Self::device).
    pub unsafe fn borrow_buffer(
        &self,
        address: u64,
        bytes: usize,
        owner: impl Any,
    ) -> Rc<dyn Buffer> {
        let context = &self.gpu.context;
        // SAFETY: the caller vouches for the memory.
        Rc::new(unsafe { DeviceBuffer::borrowing(context, address, bytes, Box::new(owner)) })
    }

    /// As [`do_bench`](crate::do_bench), between two events on the stream. With any
    /// [`timing`](BenchOptions::timing) but the kernel's, it is by the host's clock, until the GPU
    /// is idle.
    pub fn do_bench<R: Fallible>(
        &self,
        mut closure: impl FnMut() -> R,
        options: &BenchOptions,
    ) -> Result<Measurement> {
        options.validate()?;
        let mut call = || closure().into_result();
        let timer = match options.timing.unwrap_or(Timing::Kernel) {
            Timing::Kernel if self.gpu.misses_work_of(&mut call)? => self.whole_device_timer(),
            Timing::Kernel => self.gpu.timer(),
            _ => Box::new(HostTimer::new(|| self.gpu.synchronize())),
        };
        let mut arm = StreamArm::new(&self.gpu, &mut call, timer, options.cache);
        closure::time(&mut arm, options)
    }

    /// As [`do_bench_paired`](crate::do_bench_paired), between two events on the stream. Keep the
    /// device buffers in `state`, so that both closures work on the same memory.
    pub fn do_bench_paired<S: ?Sized, A: Fallible, B: Fallible>(
        &self,
        state: &mut S,
        mut a: impl FnMut(&mut S) -> A,
        mut b: impl FnMut(&mut S) -> B,
        options: &CompareOptions,
    ) -> Result<Paired> {
        options.validate()?;
        let state = RefCell::new(state);
        let mut a = || a(&mut state.borrow_mut()).into_result();
        let mut b = || b(&mut state.borrow_mut()).into_result();
        // Both go by one clock, or submission would count against only one of them.
        let escapes = self.gpu.misses_work_of(&mut a)? || self.gpu.misses_work_of(&mut b)?;
        let timer = || if escapes { self.whole_device_timer() } else { self.gpu.timer() };
        let mut a = StreamArm::new(&self.gpu, &mut a, timer(), options.cache);
        let mut b = StreamArm::new(&self.gpu, &mut b, timer(), options.cache);
        closure::time_paired(&mut a, &mut b, options)
    }

    fn whole_device_timer(&self) -> Box<dyn Timer + '_> {
        let cause =
            "work goes on after the stream is done, on a side stream that it does not wait for";
        Box::new(FallbackTimer::new(&self.gpu.context, cause))
    }
}

impl fmt::Debug for GpuStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (card, stream) = (&self.gpu.info.adapter, self.gpu.context.stream);
        f.debug_struct("GpuStream").field("card", card).field("stream", &stream).finish()
    }
}

struct StreamArm<'a> {
    gpu: &'a Gpu,
    call: &'a mut dyn FnMut() -> Result<()>,
    timer: Box<dyn Timer + 'a>,
    cache: Cache,
    caveat: Option<String>,
}

impl<'a> StreamArm<'a> {
    fn new(
        gpu: &'a Gpu,
        call: &'a mut dyn FnMut() -> Result<()>,
        timer: Box<dyn Timer + 'a>,
        cache: Option<Cache>,
    ) -> Self {
        Self { gpu, call, timer, cache: cache.unwrap_or(gpu.info.default_cache), caveat: None }
    }
}

impl Arm for StreamArm<'_> {
    fn traits(&self) -> Traits {
        Traits {
            clock: self.timer.clock(),
            step_ns: self.timer.step_ns(),
            cache: self.cache,
            // A closure has one copy of its data, so only the first call of a batch would be cold.
            max_calls: if self.cache == Cache::Cold { 1 } else { MOST_CALLS },
            ramp: self.gpu.info.ramp,
            is_renewable: false,
            family_rounds: 0,
        }
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        if self.cache == Cache::Cold {
            self.caveat = self.gpu.evict_caches()?;
        } else if after_switch {
            (self.call)()?;
        }
        self.timer.time(&mut || (0..calls).try_for_each(|_| (self.call)()))
    }

    fn take_readings(&mut self) -> Option<GpuPeak> {
        self.gpu.take_peak_readings()
    }

    fn audit(&mut self, _median_ns: f64) -> Result<Audit> {
        let warnings = self.caveat.take().into_iter().chain(self.timer.take_warnings()).collect();
        Ok(Audit { warnings, ..Audit::default() })
    }
}
