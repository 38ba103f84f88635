//! One tensor's copies in a buffer, with guard regions before, between and after them.

use std::ops::Range;
use std::rc::Rc;

use super::judge::wrong;
use crate::device::{Binding, Buffer, Device};
use crate::units::count;
use crate::{DType, Result, TensorSpec};

/// Bytes of guard. It keeps bindings aligned to 256.
const GUARD: usize = 1024;
/// A NaN in every floating type, and unlike any that arithmetic makes.
pub(crate) const UNWRITTEN: [u8; 2] = 0x7fea_u16.to_le_bytes();
/// Large tensors are filled and compared a piece at a time, so that no second copy is needed.
const PIECE: usize = 1 << 20;
/// A buffer up to this size is inspected in one read, since each read from a GPU is a round trip.
const READ_AT_ONCE: usize = 64 << 10;

pub(crate) struct Guarded {
    pub spec: TensorSpec,
    buffer: Rc<dyn Buffer>,
    copies: usize,
    /// A signalling NaN, different for each tensor. A read outside the tensor poisons the result,
    /// and a write changes the guard even when it copies another guard or adds to this one.
    pattern: [u8; 2],
}

impl Guarded {
    /// `number` tells its guards from those of the case's other tensors.
    pub fn new(
        device: &dyn Device,
        spec: &TensorSpec,
        copies: usize,
        number: usize,
    ) -> Result<Self> {
        let first: u16 = if spec.dtype == DType::F16 { 0x7c81 } else { 0x7f81 };
        Ok(Self {
            buffer: device.allocate(GUARD + copies * stride(spec))?,
            spec: spec.clone(),
            copies,
            pattern: (first + (number % 62) as u16).to_le_bytes(),
        })
    }

    pub fn binding(&self, copy: usize) -> Binding {
        let offset = GUARD + copy % self.copies * stride(&self.spec);
        Binding { buffer: Rc::clone(&self.buffer), offset, bytes: self.spec.bytes() }
    }

    /// Whether any kernel still holds a binding.
    pub fn is_lent(&self) -> bool {
        Rc::strong_count(&self.buffer) > 1
    }

    fn starts(&self) -> impl Iterator<Item = usize> {
        (0..self.copies).map(|copy| GUARD + copy * stride(&self.spec))
    }

    fn guards(&self) -> impl Iterator<Item = Range<usize>> {
        let after =
            self.starts().map(|start| start + self.spec.bytes()..start + stride(&self.spec));
        std::iter::once(0..GUARD).chain(after)
    }

    pub fn write_guards(&self) -> Result<()> {
        self.guards().try_for_each(|guard| self.fill_range(guard, self.pattern))
    }

    /// Gives every copy these contents.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.starts().try_for_each(|start| self.buffer.write(start, bytes))
    }

    /// Repeats `pattern` through every copy.
    pub fn fill(&self, pattern: [u8; 2]) -> Result<()> {
        self.starts()
            .try_for_each(|start| self.fill_range(start..start + self.spec.bytes(), pattern))
    }

    fn fill_range(&self, range: Range<usize>, pattern: [u8; 2]) -> Result<()> {
        let piece = pattern.repeat(range.len().min(PIECE).div_ceil(2));
        range.clone().step_by(PIECE).try_for_each(|start| {
            self.buffer.write(start, &piece[..piece.len().min(range.end - start)])
        })
    }

    pub fn read(&self, copy: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.spec.bytes()];
        self.buffer.read(self.binding(copy).offset, &mut bytes).map(|()| bytes)
    }

    /// Confirms that the guards are as they were written, and so are the `contents` of an input.
    pub fn ensure_intact(&self, contents: Option<&[u8]>) -> Result<()> {
        let size = GUARD + self.copies * stride(&self.spec);
        let mut whole = Vec::new();
        if size <= READ_AT_ONCE {
            whole.resize(size, 0);
            self.buffer.read(0, &mut whole)?;
        }
        self.ensure_guards_intact(&whole)?;
        contents.map_or(Ok(()), |bytes| self.ensure_holds(&whole, bytes))
    }

    fn ensure_guards_intact(&self, whole: &[u8]) -> Result<()> {
        for guard in self.guards() {
            let pattern = self.pattern.repeat(guard.len().div_ceil(2));
            let Some((changed, first)) =
                self.changes(whole, guard.start, &pattern[..guard.len()])?
            else {
                continue;
            };
            let (changed, name) = (count(changed, "element"), &self.spec.name);
            let message = match guard.start {
                0 => format!("{changed} written before the start of `{name}`"),
                _ => format!(
                    "{changed} written past the end of `{name}`, from index {}",
                    self.spec.elements() + first
                ),
            };
            return Err(wrong(message, "check the bounds of the first and last blocks"));
        }
        Ok(())
    }

    /// Whether one copy has just these bytes. `buffer` saves allocating on each of many calls.
    pub fn holds(&self, copy: usize, bytes: &[u8], buffer: &mut Vec<u8>) -> Result<bool> {
        let start = GUARD + copy * stride(&self.spec);
        buffer.resize(buffer.len().max(bytes.len().min(PIECE)), 0);
        for (number, piece) in bytes.chunks(PIECE).enumerate() {
            let present = &mut buffer[..piece.len()];
            self.buffer.read(start + number * PIECE, present)?;
            if present != piece {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn ensure_holds(&self, whole: &[u8], bytes: &[u8]) -> Result<()> {
        for start in self.starts() {
            if let Some((changed, first)) = self.changes(whole, start, bytes)? {
                let (changed, name) = (count(changed, "element"), &self.spec.name);
                return Err(wrong(
                    format!("{changed} of the input `{name}` changed, from index {first}"),
                    "keep intermediate values in scratch memory of the kernel's own",
                ));
            }
        }
        Ok(())
    }

    /// How many elements from `offset` differ from `original`, and the first. `whole` is the buffer's
    /// bytes, or empty if they have not been read.
    fn changes(
        &self,
        whole: &[u8],
        offset: usize,
        original: &[u8],
    ) -> Result<Option<(usize, usize)>> {
        let size = self.spec.dtype.size();
        let (mut found, mut present) = (None, vec![0; original.len().min(PIECE)]);
        for (number, original) in original.chunks(PIECE).enumerate() {
            let (present, start) = (&mut present[..original.len()], offset + number * PIECE);
            match whole.get(start..start + original.len()) {
                Some(known) => present.copy_from_slice(known),
                None => self.buffer.read(start, present)?,
            }
            if present != original {
                let pairs = present.chunks(size).zip(original.chunks(size)).enumerate();
                for (index, _) in pairs.filter(|(_, (now, before))| now != before) {
                    found.get_or_insert((0, number * PIECE / size + index)).0 += 1;
                }
            }
        }
        Ok(found)
    }
}

/// From one copy to the next: the tensor, padding and a guard.
fn stride(spec: &TensorSpec) -> usize {
    spec.bytes().next_multiple_of(256) + GUARD
}
