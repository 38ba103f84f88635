//! Host memory as a device buffer.

use std::any::Any;
use std::cell::Cell;
use std::io;
use std::path::Path;
use std::ptr;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Buffer};
use kernelmark_core::units::bytes;
use kernelmark_core::{Error, Result};
use memmap2::{MmapMut, MmapRaw};

use crate::platform::{Fenced, SharedFile};

/// What a running kernel holds of a buffer. Like a `RefCell`'s flag, it keeps the user's closure
/// from changing the memory under its own slices.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loan {
    None,
    Reading,
    Writing,
}

pub(super) struct HostBuffer {
    start: *mut u8,
    len: usize,
    pub loan: Cell<Loan>,
    /// It keeps the memory valid.
    _owner: Box<dyn Any>,
}

fn out_of_memory(size: usize, error: io::Error) -> Error {
    Error::unsupported(format!("cannot allocate {}", bytes(size as f64)))
        .because(error)
        .with_help("use smaller sizes")
}

pub(super) fn in_use() -> Error {
    Error::invalid("a buffer was used while a running kernel held its slices")
        .with_help("inside a kernel's closure, use only the slices that it is given")
}

impl HostBuffer {
    /// It takes whole pages, so that alignment never depends on the allocator's history.
    pub fn new(size: usize) -> Result<Self> {
        let pages = MmapMut::map_anon(size).map_err(|error| out_of_memory(size, error))?;
        Ok(Self::of_pages(pages.into()))
    }

    pub fn shared(file: &Path, offset: u64, size: usize) -> Result<Self> {
        let pages = SharedFile::map(file, offset, size);
        pages.map(Self::of_pages).map_err(|error| out_of_memory(size, error))
    }

    /// Also returns its size, which is rounded up to whole pages.
    pub fn fenced(size: usize) -> Result<(Self, usize)> {
        let pages = Fenced::new(size).map_err(|error| out_of_memory(size, error))?;
        let (start, len) = pages.span();
        // SAFETY: the span is initialised, and stays where it is until its owner is dropped.
        Ok((unsafe { Self::borrowing(start, len, Box::new(pages)) }, len))
    }

    fn of_pages(pages: MmapRaw) -> Self {
        // SAFETY: the mapping is initialised, and stays where it is until its owner is dropped.
        unsafe { Self::borrowing(pages.as_mut_ptr(), pages.len(), Box::new(pages)) }
    }

    /// # Safety
    /// See [`Cpu::borrow_buffer`](super::Cpu::borrow_buffer).
    pub unsafe fn borrowing(start: *mut u8, len: usize, owner: Box<dyn Any>) -> Self {
        Self { start, len, loan: Cell::new(Loan::None), _owner: owner }
    }

    /// The buffer behind a binding, if it is on the CPU.
    pub fn of(binding: &Binding) -> Option<Rc<Self>> {
        (Rc::clone(&binding.buffer) as Rc<dyn Any>).downcast().ok()
    }

    pub fn address(binding: &Binding) -> Option<*mut u8> {
        let buffer = (binding.buffer.as_ref() as &dyn Any).downcast_ref::<Self>()?;
        buffer.span(binding.offset, binding.bytes).ok()
    }

    fn span(&self, offset: usize, size: usize) -> Result<*mut u8> {
        match offset.checked_add(size).is_some_and(|end| end <= self.len) {
            true => Ok(self.start.wrapping_add(offset)),
            false => Err(Error::invalid(format!(
                "{size} bytes at {offset} overrun a buffer of {}",
                self.len
            ))),
        }
    }
}

impl Buffer for HostBuffer {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        if self.loan.get() != Loan::None {
            return Err(in_use());
        }
        let to = self.span(offset, bytes.len())?;
        // SAFETY: the span is in bounds, and with no loan there is no slice of the buffer.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to, bytes.len()) };
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        if self.loan.get() == Loan::Writing {
            return Err(in_use());
        }
        let from = self.span(offset, bytes.len())?;
        // SAFETY: the span is in bounds, and there is no mutable slice of the buffer.
        unsafe { ptr::copy_nonoverlapping(from, bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn raw_address(&self, offset: usize, bytes: usize) -> Option<u64> {
        self.span(offset, bytes).ok().map(|address| address.expose_provenance() as u64)
    }
}

/// Page-aligned floats of a kernel's own, with every page already touched.
pub(super) struct Floats(MmapMut);

impl Floats {
    pub fn new(len: usize) -> Result<Self> {
        let size = len.saturating_mul(size_of::<f32>());
        // The system would map it all the same, and kill the process on first touch.
        if size > 1 << 24 && crate::platform::free_memory().is_some_and(|free| size as u64 > free) {
            return Err(out_of_memory(size, io::ErrorKind::OutOfMemory.into()));
        }
        let mut floats = Self(MmapMut::map_anon(size).map_err(|error| out_of_memory(size, error))?);
        floats.as_mut_slice().fill(1.0);
        Ok(floats)
    }

    pub fn len(&self) -> usize {
        self.0.len() / size_of::<f32>()
    }

    pub fn as_mut_slice(&mut self) -> &mut [f32] {
        // SAFETY: the mapping is private, aligned and initialised, and `self` is borrowed.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.0.as_mut_ptr().cast(),
                self.0.len() / size_of::<f32>(),
            )
        }
    }
}
