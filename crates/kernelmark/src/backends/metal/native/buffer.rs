//! Memory that the host and the GPU share.

use std::any::Any;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Buffer};
use kernelmark_core::units::bytes;
use kernelmark_core::{Error, Result};
use objc2_metal::{MTLBuffer, MTLDevice, MTLResourceOptions};

use super::Object;
use super::dispatch::Argument;
use super::queue::Queue;
use crate::backends::support::ensure_holds;

pub struct MetalBuffer {
    queue: Rc<Queue>,
    raw: Object<dyn MTLBuffer>,
}

impl MetalBuffer {
    /// It holds zeros.
    pub fn new(queue: &Rc<Queue>, size: usize) -> Result<Self> {
        let (needed, most) = (|| bytes(size as f64), queue.device.maxBufferLength());
        let refusal = |message| Error::unsupported(message).with_help("use smaller sizes");
        if size > most {
            let (needed, most) = (needed(), bytes(most as f64));
            return Err(refusal(format!(
                "needs a buffer of {needed}, and this device's largest is {most}"
            )));
        }
        // Shaders move whole vectors.
        let length = size.max(1).next_multiple_of(16);
        let raw = (queue.device)
            .newBufferWithLength_options(length, MTLResourceOptions::StorageModeShared)
            .ok_or_else(|| refusal(format!("Metal has no memory for {}", needed())))?;
        Ok(Self { queue: Rc::clone(queue), raw })
    }

    /// All of it, as a kernel's argument.
    pub fn argument(&self) -> Argument {
        Argument::Buffer(self.raw.clone(), 0)
    }

    /// A tensor as a kernel's argument, if it is on this queue's device.
    pub fn argument_of(binding: &Binding, queue: &Rc<Queue>) -> Result<Argument> {
        let own = (binding.buffer.as_ref() as &dyn Any).downcast_ref::<Self>();
        let own = (own.filter(|own| Rc::ptr_eq(&own.queue, queue))).ok_or_else(|| {
            Error::unsupported("the tensors are on another device than the kernel")
        })?;
        ensure_holds(own.raw.length(), binding.offset, binding.bytes)?;
        // Shaders move whole vectors.
        binding.ensure_aligned(16)?;
        Ok(Argument::Buffer(own.raw.clone(), binding.offset))
    }

    /// Where `len` bytes from `offset` are, once the GPU has finished with them.
    fn idle_at(&self, offset: usize, len: usize) -> Result<*mut u8> {
        ensure_holds(self.raw.length(), offset, len)?;
        self.queue.wait_for_submitters();
        self.queue.synchronize()?;
        Ok(self.raw.contents().as_ptr().cast::<u8>().wrapping_add(offset))
    }
}

impl Buffer for MetalBuffer {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the range is checked, and the GPU is idle.
        unsafe { self.idle_at(offset, bytes.len())?.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as for `write`.
        unsafe { self.idle_at(offset, bytes.len())?.copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }
}
