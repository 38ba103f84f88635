//! Tensors in host memory.

use std::borrow::Cow;

use crate::format::Numbers;
use crate::{DType, Error, Result};

/// The most elements in one tensor. Products of two such counts still fit 128 bits, and any
/// count converts to f64 exactly.
pub(crate) const MAX_ELEMENTS: u64 = 1 << 48;

/// The number of elements in `shape`, which must be positive and within [`MAX_ELEMENTS`].
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    let count = shape.iter().try_fold(1usize, |count, side| count.checked_mul(*side));
    match count.filter(|count| *count as u64 <= MAX_ELEMENTS) {
        Some(0) => Err(Error::invalid(format!("the shape {shape:?} has no elements"))
            .with_help("every side must be at least 1")),
        Some(count) => Ok(count),
        None => Err(Error::invalid(format!("the shape {shape:?} overflows"))
            .with_help("a tensor holds at most 2^48 elements; use smaller sizes")),
    }
}

/// A dense, row-major tensor in host memory.
///
/// Its bytes are its truth. The kernel gets those, and the reference gets what they decode to.
#[derive(Clone, Debug)]
pub struct Tensor {
    shape: Vec<usize>,
    dtype: DType,
    /// Empty for f32, whose values are their own bytes.
    encoded: Vec<u8>,
    /// What the bytes decode to. For an integer type these are the nearest f32s.
    values: Vec<f32>,
    /// What the bytes of an integer type decode to, exactly.
    integers: Vec<i64>,
}

/// Tensors are equal when their elements are, so 0 equals -0 and NaN equals nothing.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (&self.shape, self.dtype, &self.values, &self.integers)
            == (&other.shape, other.dtype, &other.values, &other.integers)
    }
}

fn ensure_fills(shape: &[usize], given: usize) -> Result<()> {
    let count = element_count(shape)?;
    (count == given).then_some(()).ok_or_else(|| {
        Error::invalid(format!("the shape {shape:?} needs {count} values, not {given}"))
    })
}

fn ensure_whole_blocks(shape: &[usize], dtype: DType) -> Result<()> {
    let (row, block) = (shape.last().copied().unwrap_or(1), dtype.format().block_elements);
    row.is_multiple_of(block).then_some(()).ok_or_else(|| {
        Error::invalid(format!("{dtype} stores blocks of {block}, and a row has {row} elements"))
            .with_help(format!("make the last side a multiple of {block}"))
    })
}

impl Tensor {
    /// An f32 tensor. It is an error if `values` does not fill `shape`.
    pub fn new(shape: impl Into<Vec<usize>>, values: Vec<f32>) -> Result<Self> {
        let shape = shape.into();
        ensure_fills(&shape, values.len())?;
        Ok(Self { shape, dtype: DType::F32, encoded: Vec::new(), values, integers: Vec::new() })
    }

    /// A tensor of an integer type, which must hold each of `integers`.
    pub(crate) fn of_integers(shape: Vec<usize>, dtype: DType, integers: Vec<i64>) -> Result<Self> {
        ensure_fills(&shape, integers.len())?;
        Ok(Self::decoding(shape, dtype, encode_integers(integers.into_iter(), dtype).into()))
    }

    /// A tensor from its little-endian bytes.
    pub fn from_bytes(shape: impl Into<Vec<usize>>, dtype: DType, bytes: &[u8]) -> Result<Self> {
        if !bytes.len().is_multiple_of(dtype.size()) {
            return Err(Error::invalid(format!(
                "{} bytes is not a whole number of {dtype}s",
                bytes.len()
            )));
        }
        let shape = shape.into();
        ensure_fills(&shape, bytes.len() / dtype.size() * dtype.format().block_elements)?;
        ensure_whole_blocks(&shape, dtype)?;
        Ok(Self::decoding(shape, dtype, bytes.into()))
    }

    fn decoding(shape: Vec<usize>, dtype: DType, bytes: Cow<[u8]>) -> Self {
        let (mut values, mut integers) = (Vec::new(), Vec::new());
        match dtype.format().numbers {
            Numbers::Real { decode, .. } => {
                values = vec![0.0; bytes.len() / dtype.size() * dtype.format().block_elements];
                decode(&bytes, &mut values);
                values.truncate(shape.iter().product());
            }
            Numbers::Integer { least, .. } => {
                integers.extend(bytes.chunks(dtype.size()).map(|one| widen(one, least < 0)));
                values.extend(integers.iter().map(|value| *value as f32));
            }
        }
        let encoded = if dtype == DType::F32 { Vec::new() } else { bytes.into_owned() };
        Self { shape, dtype, encoded, values, integers }
    }

    /// The same tensor rounded to another type.
    #[must_use]
    pub fn into_dtype(mut self, dtype: DType) -> Self {
        let bytes = match dtype.format().numbers {
            _ if dtype == self.dtype => return self,
            _ if dtype == DType::F32 => {
                return Self { dtype, encoded: Vec::new(), integers: Vec::new(), ..self };
            }
            Numbers::Real { encode, .. } => {
                let padded = self.values.len().next_multiple_of(dtype.format().block_elements);
                self.values.resize(padded, 0.0);
                let mut bytes = vec![0; dtype.bytes_for(padded)];
                encode(&self.values, &mut bytes);
                bytes
            }
            Numbers::Integer { least, most } => {
                let whole = |index: usize| match self.integers() {
                    Some(exact) => exact[index],
                    None => self.values[index].round() as i64,
                };
                let all = (0..self.values.len()).map(|index| whole(index).clamp(least, most));
                encode_integers(all, dtype)
            }
        };
        Self::decoding(self.shape, dtype, bytes.into())
    }

    /// The length of each side, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The elements, widened to f32.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The exact elements, if they are of an integer type.
    pub fn integers(&self) -> Option<&[i64]> {
        self.dtype.is_integer().then_some(&self.integers)
    }

    /// The elements as a device stores them.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        let is_f32 = self.dtype == DType::F32;
        Cow::Borrowed(if is_f32 { bytemuck::cast_slice(&self.values) } else { &self.encoded })
    }
}

fn encode_integers(integers: impl Iterator<Item = i64>, dtype: DType) -> Vec<u8> {
    let size = dtype.size();
    integers.flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect()
}

fn widen(element: &[u8], is_signed: bool) -> i64 {
    let is_negative = is_signed && element[element.len() - 1] >= 0x80;
    let mut word = [if is_negative { 0xff } else { 0 }; 8];
    word[..element.len()].copy_from_slice(element);
    i64::from_le_bytes(word)
}

/// What a kernel may do with a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Read only. Its contents change between checks.
    Input,
    /// Read only, and bound once: a kernel may repack it while it is being prepared. The check
    /// tries other contents too, and prepares such a kernel again for them.
    Parameter,
    /// Written in full, and never read first.
    Output,
    /// Read, then updated in place.
    InOut,
    /// A kernel's own workspace, and no part of any problem. It starts as zeros.
    Scratch,
}

impl Role {
    /// Whether the tensor is a result of the kernel.
    pub fn is_written(self) -> bool {
        matches!(self, Self::Output | Self::InOut)
    }
}

/// One tensor of a problem, without its contents.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorSpec {
    /// The name in kernel arguments, tensor files and messages.
    pub name: String,
    /// The length of each side, outermost first.
    pub shape: Vec<usize>,
    /// The element type.
    pub dtype: DType,
    /// What the kernel may do with it.
    pub role: Role,
    /// Random contents are uniform between these bounds, which for integers are included.
    pub range: (f32, f32),
    /// Whether the user gave the range, as a promise about an operation's domain.
    #[doc(hidden)]
    pub is_bounded: bool,
}

impl TensorSpec {
    /// A tensor whose random contents run from -1 to 1.
    pub fn new(name: &str, shape: Vec<usize>, dtype: DType, role: Role) -> Self {
        Self { name: name.to_owned(), shape, dtype, role, range: (-1.0, 1.0), is_bounded: false }
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size on a device.
    pub fn bytes(&self) -> usize {
        self.dtype.bytes_for(self.elements())
    }
}

/// Refuses tensors that are empty, too large, named twice, or have no range to draw from.
pub(crate) fn validate(tensors: &[TensorSpec]) -> Result<()> {
    for (index, spec) in tensors.iter().enumerate() {
        let TensorSpec { name, shape, dtype, role, range: (low, high), .. } = spec;
        element_count(shape)
            .and_then(|_| ensure_whole_blocks(shape, *dtype))
            .map_err(|error| error.at(format!("tensor `{name}`")))?;
        if dtype.has_blocks() && role.is_written() {
            return Err(Error::invalid(format!("the result `{name}` cannot be {dtype}"))
                .with_help("block formats are for tensors that the kernel only reads"));
        }
        if tensors[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::invalid(format!("two tensors are named `{name}`"))
                .with_help("give each its own name; `out` is the result's"));
        }
        if !(low <= high && (high - low).is_finite()) {
            return Err(Error::invalid(format!("tensor `{name}`: {low} to {high} is not a range")));
        }
    }
    Ok(())
}
