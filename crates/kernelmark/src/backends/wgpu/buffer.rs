//! Device memory that can be copied from any byte, though wgpu copies only whole words.

use std::any::Any;
use std::rc::Rc;

use kernelmark_core::Result;
use kernelmark_core::device::{Binding, Buffer};

use super::gpu::{Gpu, PIECE};
use crate::backends::support::ensure_holds;

pub(super) struct GpuBuffer {
    gpu: Rc<Gpu>,
    raw: wgpu::Buffer,
}

impl GpuBuffer {
    pub fn new(gpu: &Rc<Gpu>, size: usize) -> Result<Self> {
        Ok(Self { gpu: Rc::clone(gpu), raw: gpu.storage(size)? })
    }

    /// The buffer behind a binding, if it is one of this device's.
    pub fn of<'a>(binding: &'a Binding, gpu: &Rc<Gpu>) -> Option<&'a wgpu::Buffer> {
        let own = (binding.buffer.as_ref() as &dyn Any).downcast_ref::<Self>()?;
        Rc::ptr_eq(&own.gpu, gpu).then_some(&own.raw)
    }

    fn ensure_holds(&self, offset: usize, len: usize) -> Result<()> {
        ensure_holds(self.raw.size() as usize, offset, len)
    }

    /// Changes part of one word.
    fn patch(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let (mut word, skipped) = ([0; 4], offset % 4);
        self.read(offset - skipped, &mut word)?;
        word[skipped..][..bytes.len()].copy_from_slice(bytes);
        self.gpu.write(&self.raw, offset - skipped, &word)
    }
}

impl Buffer for GpuBuffer {
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.ensure_holds(offset, bytes.len())?;
        let (head, rest) = bytes.split_at(bytes.len().min(offset.next_multiple_of(4) - offset));
        let (words, tail) = rest.split_at(rest.len() & !3);
        self.patch(offset, head)?;
        self.patch(offset + bytes.len() - tail.len(), tail)?;
        let starts = (offset + head.len()..).step_by(PIECE);
        words
            .chunks(PIECE)
            .zip(starts)
            .try_for_each(|(piece, start)| self.gpu.write(&self.raw, start, piece))
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.ensure_holds(offset, bytes.len())?;
        let skipped = offset % 4;
        let starts = (offset - skipped..).step_by(PIECE);
        bytes.chunks_mut(PIECE).zip(starts).try_for_each(|(piece, start)| {
            self.gpu.read(&self.raw, start, (skipped + piece.len()).next_multiple_of(4), |words| {
                piece.copy_from_slice(&words[skipped..][..piece.len()]);
            })
        })
    }
}
