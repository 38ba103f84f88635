//! From a plan's steps to launches of the kernels in `kernels/`. Nothing here touches a device.

mod attention;
mod matmul;
mod streaming;

use kernelmark_core::graph::{Activation, Graph, Plan, Slot, Step};
use kernelmark_core::{DType, Error, Result};

use self::matmul::Product;
use super::module::Grid;

/// A kernel's argument.
#[derive(Clone, Copy)]
pub enum Argument {
    Slot(Slot),
    /// A number, or a null pointer.
    Bits(u64),
}

pub struct Dispatch {
    /// An instantiation, such as `axpy<float>`.
    pub kernel: String,
    pub grid: Grid,
    pub arguments: Vec<Argument>,
}

pub struct Schedule {
    pub dispatches: Vec<Dispatch>,
    /// The bytes of each of the plan's temporaries, and then of the kernels' own.
    pub temporaries: Vec<usize>,
    dtype: DType,
    multiprocessors: usize,
    /// Whether the card and the type suit the kernels that use `mma.sync`.
    uses_matrix_units: bool,
}

impl Schedule {
    /// `has_mma` says that the card is NVIDIA's, and of sm_80 or later.
    pub fn new(graph: &Graph, fuses: bool, multiprocessors: usize, has_mma: bool) -> Result<Self> {
        let plan = if fuses { Plan::fused(graph) } else { Plan::unfused(graph) };
        let dtype = graph.dtype();
        let temporaries = plan.temporaries.iter().map(|len| len * dtype.size()).collect();
        let uses_matrix_units = has_mma && dtype != DType::F32;
        let mut schedule =
            Self { dispatches: Vec::new(), temporaries, dtype, multiprocessors, uses_matrix_units };
        for step in &plan.steps {
            let len = match step.out() {
                Slot::Tensor(index) => graph.tensors()[index].elements(),
                Slot::Temporary(index) => plan.temporaries[index],
            };
            match *step {
                Step::MatMul { dims, a, b, bias, activation, residual, out } => schedule.matmul(
                    Product { bias, activation, residual, ..Product::new(&dims, [a, b, out]) },
                    dtype,
                ),
                Step::Attention { dims, query, key, value, out } => {
                    schedule.attention(&dims, [query, key, value, out], fuses)
                }
                _ => schedule.streaming(step, len),
            }?;
        }
        Ok(schedule)
    }

    /// Each instantiation once, in sorted order.
    pub fn kernels(&self) -> Vec<&str> {
        let mut kernels: Vec<&str> = self.dispatches.iter().map(|d| d.kernel.as_str()).collect();
        kernels.sort_unstable();
        kernels.dedup();
        kernels
    }

    fn push(&mut self, kernel: String, grid: Grid, arguments: impl IntoIterator<Item = Argument>) {
        self.dispatches.push(Dispatch { kernel, grid, arguments: arguments.into_iter().collect() });
    }

    fn scratch(&mut self, bytes: usize) -> Slot {
        self.temporaries.push(bytes);
        Slot::Temporary(self.temporaries.len() - 1)
    }
}

fn type_name(dtype: DType) -> &'static str {
    if dtype == DType::F32 { "float" } else { dtype.name() }
}

/// The elements in one load: 16 bytes of them, if rows of `len` keep that aligned.
fn pack(dtype: DType, len: usize) -> usize {
    Some(16 / dtype.size()).filter(|pack| len.is_multiple_of(*pack)).unwrap_or(1)
}

fn optional(slot: Option<Slot>) -> Argument {
    slot.map_or(Argument::Bits(0), Argument::Slot)
}

/// For a `usize` parameter.
fn size(value: usize) -> Argument {
    Argument::Bits(value as u64)
}

/// For an `int` parameter, with room for the kernel to step past the end without overflow.
fn int(value: usize) -> Result<Argument> {
    match value <= 1 << 30 {
        true => Ok(size(value)),
        false => {
            Err(Error::unsupported(format!("a side of {value} is past the kernels' limit of 2^30"))
                .with_help("use smaller sizes"))
        }
    }
}

fn float(value: f32) -> Argument {
    Argument::Bits(value.to_bits().into())
}

/// As `enum Activation` in `common.cu` counts them.
fn activation_number(activation: Option<Activation>) -> Result<Argument> {
    Ok(size(match activation {
        None => 0,
        Some(Activation::Relu) => 1,
        Some(Activation::Gelu) => 2,
        Some(Activation::GeluTanh) => 3,
        Some(Activation::Silu) => 4,
        Some(other) => return Err(Error::unsupported(format!("this kernel has no {other:?}"))),
    }))
}
