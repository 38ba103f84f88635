//! Host memory as a device buffer, and as the slices that kernels take.

use std::any::Any;
use std::io;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use kernelmark_core::device::{Binding, Buffer};
use kernelmark_core::graph::Slot;
use kernelmark_core::units::bytes;
use kernelmark_core::{DType, Error, Problem, Result};
use memmap2::{MmapMut, MmapRaw};

use crate::platform::SharedFile;

/// Whole pages, so that alignment never depends on the allocator's history.
pub(super) struct HostBuffer(MmapRaw);

fn out_of_memory(size: usize, error: &io::Error) -> Error {
    Error::unsupported(format!("cannot allocate {}: {error}", bytes(size as f64)))
        .with_help("use smaller sizes")
}

impl HostBuffer {
    pub fn new(size: usize) -> Result<Self> {
        MmapMut::map_anon(size)
            .map(|map| Self(map.into()))
            .map_err(|error| out_of_memory(size, &error))
    }

    pub fn shared(file: &Path, offset: u64, size: usize) -> Result<Self> {
        SharedFile::map(file, offset, size).map(Self).map_err(|error| out_of_memory(size, &error))
    }

    pub fn address(binding: &Binding) -> Option<*mut u8> {
        (binding.buffer.as_ref() as &dyn Any)
            .downcast_ref::<Self>()?
            .span(binding.offset, binding.bytes)
            .ok()
    }

    fn span(&self, offset: usize, size: usize) -> Result<*mut u8> {
        match offset.checked_add(size).is_some_and(|end| end <= self.0.len()) {
            true => Ok(self.0.as_mut_ptr().wrapping_add(offset)),
            false => Err(Error::invalid(format!(
                "{size} bytes at {offset} overrun a buffer of {}",
                self.0.len()
            ))),
        }
    }
}

impl Buffer for HostBuffer {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the span is in bounds, and slices of the buffer exist only during a launch.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), self.span(offset, bytes.len())?, bytes.len())
        };
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as in `write`.
        unsafe {
            ptr::copy_nonoverlapping(
                self.span(offset, bytes.len())?,
                bytes.as_mut_ptr(),
                bytes.len(),
            )
        };
        Ok(())
    }
}

/// Page-aligned floats of a kernel's own, with every page already touched.
pub(super) struct Floats(HostBuffer);

impl Floats {
    pub fn new(len: usize) -> Result<Self> {
        let size = len.saturating_mul(size_of::<f32>());
        // The system would map it all the same, and kill the process on first touch.
        if size > 1 << 24 && crate::platform::free_memory().is_some_and(|free| size as u64 > free) {
            return Err(out_of_memory(size, &io::ErrorKind::OutOfMemory.into()));
        }
        let mut floats = Self(HostBuffer::new(size)?);
        floats.as_mut_slice().fill(1.0);
        Ok(floats)
    }

    pub fn as_mut_slice(&mut self) -> &mut [f32] {
        // SAFETY: the mapping is private, aligned and initialised, and `self` is borrowed.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.0.0.as_mut_ptr().cast(),
                self.0.0.len() / size_of::<f32>(),
            )
        }
    }
}

/// Every copy of a problem's tensors, and a plan's temporaries, ready to be borrowed at no cost.
pub(super) struct Views {
    /// For each copy, its tensors.
    copies: Vec<Vec<NonNull<[f32]>>>,
    /// For each copy, the tensors that are only read.
    inputs: Vec<Vec<NonNull<[f32]>>>,
    out: Option<usize>,
    temporaries: Vec<NonNull<[f32]>>,
    _owners: (Vec<Rc<dyn Buffer>>, Vec<Floats>),
}

impl Views {
    pub fn new(
        problem: &Problem,
        bindings: &[Vec<Binding>],
        temporaries: &[usize],
    ) -> Result<Self> {
        let specs = problem.tensors();
        if let Some(narrow) = specs.iter().find(|spec| spec.dtype != DType::F32) {
            return Err(Error::unsupported(format!("CPU kernels take f32, not {}", narrow.dtype)));
        }
        let view = |binding: &Binding| {
            let address = HostBuffer::address(binding)
                .map(<*mut u8>::cast::<f32>)
                .filter(|address| address.is_aligned());
            let address = address
                .and_then(NonNull::new)
                .ok_or_else(|| Error::unsupported("this kernel runs on the CPU only"))?;
            Ok(NonNull::slice_from_raw_parts(address, binding.bytes / size_of::<f32>()))
        };
        let copies: Vec<Vec<_>> =
            bindings.iter().map(|copy| copy.iter().map(view).collect()).collect::<Result<_>>()?;
        let read_only = |copy: &Vec<_>| {
            copy.iter()
                .zip(specs)
                .filter(|(_, spec)| !spec.role.is_written())
                .map(|(view, _)| *view)
                .collect()
        };
        let mut scratch: Vec<Floats> =
            temporaries.iter().map(|len| Floats::new(*len)).collect::<Result<_>>()?;
        Ok(Self {
            inputs: copies.iter().map(read_only).collect(),
            copies,
            out: specs.iter().position(|spec| spec.role.is_written()),
            temporaries: scratch.iter_mut().map(|floats| floats.as_mut_slice().into()).collect(),
            _owners: (
                bindings.iter().flatten().map(|binding| Rc::clone(&binding.buffer)).collect(),
                scratch,
            ),
        })
    }

    /// The tensors that are only read, and `out`, which is empty if there is none.
    pub fn inputs_and_out(&mut self, copy: usize) -> (&[&[f32]], &mut [f32]) {
        let (inputs, out) = (&self.inputs[copy], self.out.map(|out| self.copies[copy][out]));
        // SAFETY: tensors do not overlap, `self` keeps them alive and is borrowed, and a reference
        // to a slice has the layout of a pointer to it.
        unsafe {
            (
                std::slice::from_raw_parts(inputs.as_ptr().cast(), inputs.len()),
                out.map_or(&mut [], |mut out| out.as_mut()),
            )
        }
    }

    pub fn frame(&mut self, copy: usize) -> Frame<'_> {
        Frame { tensors: &self.copies[copy], temporaries: &self.temporaries }
    }
}

/// One copy's slots, borrowed for one step.
pub(super) struct Frame<'a> {
    tensors: &'a [NonNull<[f32]>],
    temporaries: &'a [NonNull<[f32]>],
}

impl<'a> Frame<'a> {
    /// The slots to write, and a way to read any of the others.
    #[inline]
    pub fn split<const N: usize>(
        self,
        written: [Slot; N],
    ) -> ([&'a mut [f32]; N], impl Fn(Slot) -> &'a [f32]) {
        let view = move |slot| match slot {
            Slot::Tensor(index) => self.tensors[index],
            Slot::Temporary(index) => self.temporaries[index],
        };
        assert!(
            (1..N).all(|index| !written[..index].contains(&written[index])),
            "a step writes one slot twice"
        );
        let read = move |slot| {
            assert!(!written.contains(&slot), "a step reads a slot that it writes");
            // SAFETY: slots do not overlap, the views are borrowed for 'a, and this one is not written.
            unsafe { view(slot).as_ref() }
        };
        // SAFETY: likewise, and each is lent once.
        (written.map(|slot| unsafe { view(slot).as_mut() }), read)
    }
}
