//! Tensors in host memory.

use std::borrow::Cow;

use half::{bf16, f16};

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
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    shape: Vec<usize>,
    dtype: DType,
    /// Already rounded to `dtype`, so the reference sees exactly what the kernel sees.
    values: Vec<f32>,
    /// For an integer type the elements themselves, of which `values` are the nearest f32s.
    integers: Vec<i64>,
}

impl Tensor {
    /// An f32 tensor. It is an error if `values` does not fill `shape`.
    pub fn new(shape: impl Into<Vec<usize>>, values: Vec<f32>) -> Result<Self> {
        let shape = shape.into();
        let (count, given) = (element_count(&shape)?, values.len());
        if count != given {
            return Err(Error::invalid(format!(
                "the shape {shape:?} needs {count} values, not {given}"
            )));
        }
        Ok(Self { shape, dtype: DType::F32, values, integers: Vec::new() })
    }

    /// A tensor of an integer type, which must hold each of `integers`.
    pub(crate) fn of_integers(shape: Vec<usize>, dtype: DType, integers: Vec<i64>) -> Result<Self> {
        let nearest = Self::new(shape, integers.iter().map(|value| *value as f32).collect())?;
        Ok(Self { dtype, integers, ..nearest })
    }

    /// A tensor from its little-endian bytes.
    pub fn from_bytes(shape: impl Into<Vec<usize>>, dtype: DType, bytes: &[u8]) -> Result<Self> {
        if !bytes.len().is_multiple_of(dtype.size()) {
            return Err(Error::invalid(format!(
                "{} bytes is not a whole number of {dtype}s",
                bytes.len()
            )));
        }
        let halves = bytes.as_chunks().0.iter();
        let values = match dtype {
            DType::F32 => bytes.as_chunks().0.iter().map(|b| f32::from_le_bytes(*b)).collect(),
            DType::F16 => halves.map(|b| f16::from_le_bytes(*b).to_f32()).collect(),
            DType::BF16 => halves.map(|b| bf16::from_le_bytes(*b).to_f32()).collect(),
            _ => {
                let is_signed = dtype.integer_range().is_some_and(|(least, _)| least < 0);
                let widen = |element: &[u8]| {
                    let is_negative = is_signed && element[element.len() - 1] >= 0x80;
                    let mut word = [if is_negative { 0xff } else { 0 }; 8];
                    word[..element.len()].copy_from_slice(element);
                    i64::from_le_bytes(word)
                };
                return Self::of_integers(
                    shape.into(),
                    dtype,
                    bytes.chunks(dtype.size()).map(widen).collect(),
                );
            }
        };
        Ok(Self { dtype, ..Self::new(shape, values)? })
    }

    /// The same tensor rounded to another type.
    #[must_use]
    pub fn into_dtype(mut self, dtype: DType) -> Self {
        if dtype == self.dtype {
            return self;
        }
        let whole = |(least, most): (i64, i64)| -> Vec<i64> {
            match self.integers() {
                Some(exact) => exact.iter().map(|value| (*value).clamp(least, most)).collect(),
                None => self
                    .values
                    .iter()
                    .map(|value| (value.round() as i64).clamp(least, most))
                    .collect(),
            }
        };
        self.integers = dtype.integer_range().map(whole).unwrap_or_default();
        if dtype != DType::F32 {
            self.values.iter_mut().for_each(|value| *value = dtype.round(*value));
        }
        Self { dtype, ..self }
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
        let values = self.values.iter();
        match self.dtype {
            DType::F32 => Cow::Borrowed(bytemuck::cast_slice(&self.values)),
            DType::F16 => values.flat_map(|v| f16::from_f32(*v).to_le_bytes()).collect(),
            DType::BF16 => values.flat_map(|v| bf16::from_f32(*v).to_le_bytes()).collect(),
            dtype => self
                .integers
                .iter()
                .flat_map(|v| v.to_le_bytes().into_iter().take(dtype.size()))
                .collect(),
        }
    }
}

/// What a kernel may do with a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Read only. Its contents change between checks.
    Input,
    /// Read only, and bound once: a kernel may repack it while it is being prepared.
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
}

impl TensorSpec {
    /// A tensor whose random contents run from -1 to 1.
    pub fn new(name: &str, shape: Vec<usize>, dtype: DType, role: Role) -> Self {
        Self { name: name.to_owned(), shape, dtype, role, range: (-1.0, 1.0) }
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size on a device.
    pub fn bytes(&self) -> usize {
        self.elements() * self.dtype.size()
    }
}

/// Refuses tensors that are empty, too large, named twice, or have no range to draw from.
pub(crate) fn validate(tensors: &[TensorSpec]) -> Result<()> {
    for (index, TensorSpec { name, shape, range: (low, high), .. }) in tensors.iter().enumerate() {
        element_count(shape).map_err(|error| error.at(format!("tensor `{name}`")))?;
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
