//! Memory on the card.

use std::any::Any;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Buffer};
use kernelmark_core::units::bytes;
use kernelmark_core::{Error, Result};

use super::context::Context;
use super::ffi::driver::Address;

pub struct DeviceBuffer {
    context: Rc<Context>,
    pub address: Address,
    pub len: usize,
    /// Present if the memory belongs to someone else, who frees it.
    owner: Option<Box<dyn Any>>,
}

impl DeviceBuffer {
    pub fn new(context: &Rc<Context>, len: usize) -> Result<Self> {
        let doing = format!("allocating {}", bytes(len as f64));
        // SAFETY: it writes one address.
        let address =
            context.get(&doing, 0, |calls, to| unsafe { (calls.allocate)(to, len.max(1)) })?;
        Ok(Self { context: Rc::clone(context), address, len, owner: None })
    }

    /// # Safety
    /// See [`GpuStream::borrow_buffer`](super::GpuStream::borrow_buffer).
    pub unsafe fn borrowing(
        context: &Rc<Context>,
        address: Address,
        len: usize,
        owner: Box<dyn Any>,
    ) -> Self {
        Self { context: Rc::clone(context), address, len, owner: Some(owner) }
    }

    /// Where a tensor is, if it is on this context's card.
    pub fn address_of(binding: &Binding, context: &Rc<Context>) -> Result<Address> {
        let buffer = (binding.buffer.as_ref() as &dyn Any).downcast_ref::<Self>();
        match buffer.filter(|buffer| Rc::ptr_eq(&buffer.context, context)) {
            Some(buffer) => buffer.range(binding.offset, binding.bytes),
            None => Err(Error::unsupported("the tensors are on another device than the kernel")),
        }
    }

    fn range(&self, offset: usize, len: usize) -> Result<Address> {
        match offset.checked_add(len).filter(|end| *end <= self.len) {
            Some(_) => Ok(self.address + offset as u64),
            None => Err(Error::invalid(format!(
                "{len} bytes from offset {offset} do not fit a buffer of {}",
                self.len
            ))),
        }
    }

    /// Queues the writing of every byte.
    pub fn fill(&self, byte: u8) -> Result<()> {
        // SAFETY: the range is this buffer, which is freed only after the stream has drained.
        self.context.call("filling a buffer", |calls| unsafe {
            (calls.fill)(self.address, byte, self.len, self.context.stream)
        })
    }
}

impl Buffer for DeviceBuffer {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (to, context) = (self.range(offset, bytes.len())?, &self.context);
        context.expect_wait();
        // SAFETY: the range is checked, and the copy is over before `bytes` is given back.
        context.call("copying to the GPU", |calls| unsafe {
            (calls.upload)(to, bytes.as_ptr().cast(), bytes.len(), context.stream)
        })?;
        context.wait()
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (from, context) = (self.range(offset, bytes.len())?, &self.context);
        context.expect_wait();
        // SAFETY: as for `write`.
        context.call("copying from the GPU", |calls| unsafe {
            (calls.download)(bytes.as_mut_ptr().cast(), from, bytes.len(), context.stream)
        })?;
        context.wait()
    }

    fn raw_address(&self, offset: usize, bytes: usize) -> Option<u64> {
        self.range(offset, bytes).ok()
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        _ = self.context.wait();
        if self.owner.is_some() {
            return;
        }
        // SAFETY: this is the address's only owner, and no queued work is left to use it.
        _ = self.context.call("", |calls| unsafe { (calls.free)(self.address) });
    }
}
