//! A command queue, the command buffer that is being recorded, and those that are running.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::time::Instant;

use kernelmark_core::device::{Clock, Timer};
use kernelmark_core::{Error, ErrorKind, Result};
use objc2::rc::autoreleasepool;
use objc2::runtime::ProtocolObject;
use objc2_foundation::NSInteger;
use objc2_metal::{
    MTLCommandBuffer, MTLCommandBufferError, MTLCommandBufferStatus, MTLCommandEncoder,
    MTLCommandQueue, MTLComputeCommandEncoder, MTLDevice,
};

use super::Object;
use super::dispatch::Dispatch;

/// Recorded dispatches take memory, so a longer batch is committed in parts.
const MOST_RECORDED: usize = 1 << 16;

/// The last command buffer that a probe's submitter has committed by itself, until it has waited.
pub type Newest = RefCell<Option<Object<dyn MTLCommandBuffer>>>;

/// A command buffer with its one encoder, whose dispatches run in turn.
pub struct Recording {
    buffer: Object<dyn MTLCommandBuffer>,
    /// `None` once it has ended.
    encoder: Option<Object<dyn MTLComputeCommandEncoder>>,
    dispatches: usize,
}

impl Recording {
    pub fn begin(buffer: Option<Object<dyn MTLCommandBuffer>>) -> Result<Self> {
        let refused = || Error::failed("Metal gave no command buffer to record in");
        let buffer = buffer.ok_or_else(refused)?;
        let encoder = buffer.computeCommandEncoder().ok_or_else(refused)?;
        Ok(Self { buffer, encoder: Some(encoder), dispatches: 0 })
    }

    pub fn add(&mut self, call: &[Dispatch]) {
        let Some(encoder) = &self.encoder else { return };
        call.iter().for_each(|dispatch| dispatch.encode(encoder));
        self.dispatches += call.len();
    }

    pub fn end(&mut self) {
        self.encoder.take().inspect(|encoder| encoder.endEncoding());
    }

    pub fn commit(mut self) -> Object<dyn MTLCommandBuffer> {
        self.end();
        self.buffer.commit();
        self.buffer.clone()
    }
}

impl Drop for Recording {
    /// Metal ends the process if an encoder is released unended.
    fn drop(&mut self) {
        self.end();
    }
}

/// Launches are recorded at once, and committed when something needs their result. So no delay of
/// the host's can fall between a command buffer's start and its end.
pub struct Queue {
    pub device: Object<dyn MTLDevice>,
    pub raw: Object<dyn MTLCommandQueue>,
    recording: RefCell<Option<Recording>>,
    running: RefCell<VecDeque<Object<dyn MTLCommandBuffer>>>,
    submitters: RefCell<Vec<Weak<Newest>>>,
    /// The GPU's time on the buffers that have finished. It is NaN once one has had no usable time.
    busy_ns: Cell<f64>,
}

impl Queue {
    pub fn new(device: &Object<dyn MTLDevice>) -> Result<Self> {
        let raw = device.newCommandQueue().ok_or_else(|| {
            Error::failed(format!("Metal gave no command queue for {}", device.name()))
        })?;
        let (recording, running, submitters, busy_ns) = Default::default();
        Ok(Self { device: device.clone(), raw, recording, running, submitters, busy_ns })
    }

    pub fn launch(&self, call: &[Dispatch], calls: u64) -> Result<()> {
        if self.recording.borrow().as_ref().is_some_and(|recording| recording.encoder.is_none()) {
            self.commit();
        }
        autoreleasepool(|_| {
            for _ in 0..calls {
                let mut recording = match self.recording.take() {
                    Some(open) => open,
                    None => Recording::begin(self.raw.commandBuffer())?,
                };
                recording.add(call);
                let is_full = recording.dispatches >= MOST_RECORDED;
                self.recording.replace(Some(recording));
                if is_full {
                    self.synchronize()?;
                }
            }
            Ok(())
        })
    }

    /// Closes the command buffer, and leaves it to be committed.
    pub fn end_recording(&self) {
        self.recording.borrow_mut().iter_mut().for_each(Recording::end);
    }

    pub fn commit(&self) {
        let committed = autoreleasepool(|_| self.recording.take().map(Recording::commit));
        self.running.borrow_mut().extend(committed);
    }

    /// Waits for all that was committed but the `newest`.
    pub fn wait_behind(&self, newest: usize) -> Result<()> {
        let (mut running, mut outcome) = (self.running.borrow_mut(), Ok(()));
        let finished = running.len().saturating_sub(newest);
        // All are waited for even after a failure, since the host may touch their memory next.
        for buffer in running.drain(..finished) {
            buffer.waitUntilCompleted();
            let (start, end) = (buffer.GPUStartTime(), buffer.GPUEndTime());
            let seconds = if 0.0 < start && start < end { end - start } else { f64::NAN };
            self.busy_ns.set(self.busy_ns.get() + 1e9 * seconds);
            if buffer.status() != MTLCommandBufferStatus::Completed {
                outcome = outcome.and(Err(autoreleasepool(|_| failure(&buffer))));
            }
        }
        outcome
    }

    /// Where a submitter that bypasses this queue shows what it has running.
    pub fn register_submitter(&self) -> Rc<Newest> {
        let newest = Rc::new(Newest::default());
        let mut submitters = self.submitters.borrow_mut();
        submitters.retain(|known| known.strong_count() > 0);
        submitters.push(Rc::downgrade(&newest));
        newest
    }

    pub fn wait_for_submitters(&self) {
        for newest in self.submitters.borrow().iter().filter_map(Weak::upgrade) {
            newest.take().inspect(|buffer| buffer.waitUntilCompleted());
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        self.commit();
        self.wait_behind(0)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        _ = self.wait_behind(0);
    }
}

fn failure(buffer: &ProtocolObject<dyn MTLCommandBuffer>) -> Error {
    let error = buffer.error();
    let is = |code: MTLCommandBufferError| {
        error.as_ref().is_some_and(|error| error.code() == code.0 as NSInteger)
    };
    let (kind, help) = if is(MTLCommandBufferError::Timeout) {
        (ErrorKind::Timeout, "macOS stops work that keeps the GPU for seconds; use smaller sizes")
    } else if is(MTLCommandBufferError::OutOfMemory) {
        (ErrorKind::Unsupported, "use smaller sizes, or close other programs")
    } else {
        (ErrorKind::Failed, "find the place with `MTL_SHADER_VALIDATION=1 kernelmark check --once`")
    };
    let cause =
        error.map_or("no reason".to_owned(), |error| error.localizedDescription().to_string());
    Error::new(kind, format!("a command buffer failed: {cause}")).with_help(help)
}

/// From when the GPU starts a command buffer until it ends it.
pub struct GpuTimer<'a>(pub &'a Queue);

impl Timer for GpuTimer<'_> {
    fn clock(&self) -> Clock {
        Clock::Device
    }

    /// Far more than a tick, so that a batch also dwarfs what starting a command buffer takes.
    fn step_ns(&self) -> f64 {
        1000.0
    }

    fn time(&mut self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<f64>> {
        self.0.synchronize()?;
        self.0.busy_ns.set(0.0);
        let start = Instant::now();
        work()?;
        self.0.synchronize()?;
        let host_ns = start.elapsed().as_nanos() as f64;
        Ok(Some(self.0.busy_ns.get()).filter(|ns| 0.0 < *ns && *ns <= host_ns + self.step_ns()))
    }
}
