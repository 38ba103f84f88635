//! A device and its queue, and the launches that wait to be submitted.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::mpsc;

use kernelmark_core::units::bytes;
use kernelmark_core::{Error, Result};
use wgpu::{BufferUsages, CommandEncoder, SubmissionIndex};

use super::errors::{Inbox, guarded, lost};

/// One shader, bound to its tensors.
pub(super) struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub tensors: wgpu::BindGroup,
    pub grid: [u32; 3],
}

/// Transfers go in pieces of this size, so that staging never needs a second copy of a large tensor.
pub(super) const PIECE: usize = 64 << 20;
/// Recorded dispatches take host memory, so a longer batch is submitted in parts.
const MOST_PENDING: u64 = 1 << 16;

/// Launches are only noted, and are submitted as one pass when something needs their result. So no
/// delay of the host's can fall between a batch's timestamps.
pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub info: wgpu::AdapterInfo,
    pub limits: wgpu::Limits,
    /// Only a device that this crate opened has one.
    pub inbox: Option<Inbox>,
    /// Each call's dispatches, and how many times over.
    pending: RefCell<Vec<(Rc<[Dispatch]>, u64)>>,
    pending_calls: Cell<u64>,
    /// Bytes that were written, and that the next submission will copy.
    staged: Cell<usize>,
    /// While a clock runs: its queries, and whether the first has been written.
    bracket: RefCell<Option<(wgpu::QuerySet, bool)>>,
    readback: RefCell<Option<wgpu::Buffer>>,
}

impl Gpu {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self {
            device: device.clone(),
            queue: queue.clone(),
            info: device.adapter_info(),
            limits: device.limits(),
            inbox: None,
            pending: RefCell::default(),
            pending_calls: Cell::new(0),
            staged: Cell::new(0),
            bracket: RefCell::new(None),
            readback: RefCell::new(None),
        }
    }

    pub fn has(&self, feature: wgpu::Features) -> bool {
        self.device.features().contains(feature)
    }

    pub fn is_software(&self) -> bool {
        self.info.device_type == wgpu::DeviceType::Cpu
    }

    /// The largest binding. Within 2 GiB, no shader's arithmetic on indices overflows 32 bits.
    pub fn binding_bytes(&self) -> usize {
        (self.limits.max_storage_buffer_binding_size.min(1 << 31) & !3) as usize
    }

    pub fn guarded<T>(&self, doing: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(&self.device, &self.queue, self.inbox.as_ref(), doing, work)
    }

    pub fn buffer(&self, size: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let (needed, most) = (bytes(size as f64), self.limits.max_buffer_size);
        if size as u64 > most & !3 {
            let most = bytes(most as f64);
            let message =
                format!("needs a buffer of {needed}, and this device's largest is {most}");
            return Err(Error::unsupported(message).with_help("use smaller sizes"));
        }
        let size = size.next_multiple_of(4) as u64;
        let layout = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.guarded(&format!("allocating {needed}"), || Ok(self.device.create_buffer(&layout)))
    }

    pub fn storage(&self, size: usize) -> Result<wgpu::Buffer> {
        self.buffer(size, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    pub fn launch(&self, call: &Rc<[Dispatch]>, mut calls: u64) -> Result<()> {
        while calls > 0 {
            let now = calls.min(MOST_PENDING - self.pending_calls.get());
            self.pending.borrow_mut().push((Rc::clone(call), now));
            self.pending_calls.set(self.pending_calls.get() + now);
            calls -= now;
            if self.pending_calls.get() == MOST_PENDING {
                self.synchronize()?;
            }
        }
        Ok(())
    }

    /// Submits the pending launches, and after them whatever `record` adds.
    pub fn submit(
        &self,
        doing: &str,
        record: impl FnOnce(&mut CommandEncoder) -> Result<()>,
    ) -> Result<SubmissionIndex> {
        self.guarded(doing, || {
            let commands = self.encode(record)?;
            self.staged.set(0);
            self.queue.submit([commands]).ok_or_else(|| lost(doing))
        })
    }

    /// Submits the pending launches and writes, and does not wait for them.
    pub fn flush(&self) -> Result<SubmissionIndex> {
        self.submit("launching", |_| Ok(()))
    }

    /// The pending launches, and after them whatever `record` adds.
    pub fn encode(
        &self,
        record: impl FnOnce(&mut CommandEncoder) -> Result<()>,
    ) -> Result<wgpu::CommandBuffer> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        if self.pending_calls.take() > 0 {
            self.record_pending(&mut encoder);
        }
        record(&mut encoder)?;
        Ok(encoder.finish())
    }

    fn record_pending(&self, encoder: &mut CommandEncoder) {
        let mut bracket = self.bracket.borrow_mut();
        // Every pass writes the end, so the clock spans from the first to the last.
        let timestamp_writes =
            bracket.as_mut().map(|(query_set, has_begun)| wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: (!std::mem::replace(has_begun, true)).then_some(0),
                end_of_pass_write_index: Some(1),
            });
        let mut pass = encoder
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        for (call, calls) in self.pending.borrow_mut().drain(..) {
            (0..calls).flat_map(|_| call.iter()).for_each(|dispatch| dispatch.record(&mut pass));
        }
    }

    /// Runs `work` to its end, with timestamps around all that it launches. Returns whether it
    /// launched anything, without which the queries are not written.
    pub fn bracketed(
        &self,
        queries: &wgpu::QuerySet,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        self.bracket.replace(Some((queries.clone(), false)));
        let ending = work().and_then(|()| self.synchronize());
        let has_begun = self.bracket.take().is_some_and(|bracket| bracket.1);
        ending.map(|()| has_begun)
    }

    pub fn synchronize(&self) -> Result<()> {
        if self.pending_calls.get() > 0 || self.staged.get() > 0 {
            self.flush()?;
        }
        self.wait()
    }

    pub fn wait(&self) -> Result<()> {
        // `Device::poll` panics if the device is lost meanwhile. The layer below it returns.
        let is_done = match self.device.as_core() {
            Some(core) => core.poll(wgpu::wgt::PollType::wait_indefinitely()).is_ok(),
            None => self.device.poll(wgpu::PollType::wait_indefinitely()).is_ok(),
        };
        is_done.then_some(()).ok_or_else(|| lost("running"))
    }

    /// Whole words, at most a [`PIECE`].
    pub fn write(&self, buffer: &wgpu::Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
        if self.staged.get() + bytes.len() > PIECE {
            self.synchronize()?;
        } else if self.pending_calls.get() > 0 {
            // The queue makes its writes before the commands that are submitted with them.
            self.flush()?;
        }
        self.staged.set(self.staged.get() + bytes.len());
        self.guarded("uploading", || {
            self.queue.write_buffer(buffer, offset as u64, bytes);
            Ok(())
        })
    }

    /// Hands `len` bytes from `offset`, which are whole words, to `receive`.
    pub fn read(
        &self,
        buffer: &wgpu::Buffer,
        offset: usize,
        len: usize,
        receive: impl FnOnce(&[u8]),
    ) -> Result<()> {
        const DOING: &str = "reading back";
        let size = len as u64;
        let readback = match self.readback.take().filter(|kept| kept.size() >= size) {
            Some(kept) => kept,
            None => self.buffer(len, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
        };
        self.submit(DOING, |encoder| {
            encoder.copy_buffer_to_buffer(buffer, offset as u64, &readback, 0, size);
            Ok(())
        })?;
        self.guarded(DOING, || {
            let (sender, mapping) = mpsc::channel();
            readback.map_async(wgpu::MapMode::Read, ..size, move |mapped| _ = sender.send(mapped));
            self.wait()?;
            mapping.recv().ok().and_then(Result::ok).ok_or_else(|| lost(DOING))?;
            receive(&readback.get_mapped_range(..size).map_err(|_| lost(DOING))?);
            readback.unmap();
            Ok(())
        })?;
        self.readback.replace(Some(readback));
        Ok(())
    }
}

impl Dispatch {
    pub fn record(&self, pass: &mut wgpu::ComputePass) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.tensors, &[]);
        pass.dispatch_workgroups(self.grid[0], self.grid[1], self.grid[2]);
    }
}
