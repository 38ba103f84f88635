//! The products that `tuned` runs as layers, mostly with weights that it packs beforehand.

use std::rc::Rc;

use kernelmark_core::device::Binding;
use kernelmark_core::graph::{Graph, MatMulDims, Plan, Slot, Step};
use kernelmark_core::{DType, Precision, Result};
use kernelmark_kernels::{Arithmetic, Engine, Isa, LinearOptions, LinearWeights, WeightFormat};

use super::kernel_error;

/// Weights that fit no core's own cache are not moved between samples, since their place matters little.
const MOST_BYTES_TO_MOVE: usize = 8 << 20;

/// From so many rows a product is bound by arithmetic, and below by reading its second operand.
const MANY_ROWS: usize = 32;

/// A product that runs as [`Engine::linear`] does.
#[derive(Clone)]
pub(super) struct Layer {
    pub tensor: usize,
    dims: MatMulDims,
    options: LinearOptions,
}

/// The layers whose weights are not f32. One in f32 counts only if it is the whole graph and has a
/// row for each output, as in `linear`, because packing would cost it the fused epilogue.
pub(super) fn layers(graph: &Graph, uses_matrix_units: bool) -> Vec<Layer> {
    let is_alone = Plan::unfused(graph).steps.len() == 1;
    let layer = |(tensor, dims): (usize, MatMulDims)| {
        let dtype = graph.tensors()[tensor].dtype;
        let format = WeightFormat::from_ggml_type(dtype.format().gguf?)?;
        let repays = match dtype {
            DType::F32 => is_alone && dims.transpose_b,
            _ => dims.transpose_b || !dtype.has_blocks(),
        };
        let options = LinearOptions::new(format, dims.n, dims.k).matrix_units(uses_matrix_units);
        (repays && dims.batch == 1 && !dims.transpose_a).then_some(Layer { tensor, dims, options })
    };
    graph.weights().filter_map(layer).collect()
}

/// The plan's one product, if its second operand is an input of 16 bits that is quicker to pack during
/// the call than to widen.
pub(super) fn unpacked(graph: &Graph, isa: Isa, uses_matrix_units: bool) -> Option<Layer> {
    let [Step::MatMul { dims, a, b: Slot::Tensor(tensor), .. }] = Plan::unfused(graph).steps[..]
    else {
        return None;
    };
    let dtype = graph.tensors()[tensor].dtype;
    let format = WeightFormat::from_ggml_type(dtype.format().gguf?)?;
    let options = LinearOptions::new(format, dims.n, dims.k).matrix_units(uses_matrix_units);
    let is_plain = graph.is_uniform() && !dims.transpose_a && a != Slot::Tensor(tensor);
    let repays = match dims.m {
        ..MANY_ROWS => dims.transpose_b && dims.n * dims.k >= 1 << 20,
        rows => options.arithmetic(isa, rows) == Arithmetic::Bf16,
    };
    let is_input = graph.weights().next().is_none();
    (matches!(dtype, DType::F16 | DType::BF16) && is_plain && is_input && repays).then_some(Layer {
        tensor,
        dims,
        options,
    })
}

/// The coarsest rounding that these layers add to the graph's own.
pub(super) fn precision(graph: &Graph, layers: &[Layer], isa: Isa) -> Option<Precision> {
    let has = |wanted| layers.iter().any(|it| it.options.arithmetic(isa, it.dims.m) == wanted);
    let is_bf16 = graph.is_uniform() && graph.dtype() == DType::BF16;
    match (has(Arithmetic::Int8), has(Arithmetic::Bf16) && !is_bf16) {
        (true, _) => Some(Precision::Int8),
        (false, rounds) => rounds.then_some(Precision::Bf16),
    }
}

impl Layer {
    pub fn instructions(&self, isa: Isa) -> &'static str {
        self.options.instructions(isa, self.dims.m)
    }

    /// Every product of the batch, for a layer that is [`unpacked`].
    pub fn multiply(
        &self,
        engine: &mut Engine,
        a: &[f32],
        b: &[u8],
        out: &mut [f32],
    ) -> Result<()> {
        let MatMulDims { m, n, k, transpose_b, .. } = self.dims;
        let mut products = a.chunks(m * k).zip(b.chunks(2 * k * n)).zip(out.chunks_mut(m * n));
        products
            .try_for_each(|((a, b), out)| {
                engine.linear_unpacked(a, b, !transpose_b, &self.options, out)
            })
            .map_err(kernel_error)
    }

    pub fn pack(self, engine: &mut Engine, copies: &[Vec<Binding>]) -> Result<Packed> {
        let Binding { buffer, offset, bytes, .. } = &copies[0][self.tensor];
        let mut stored = vec![0; *bytes];
        buffer.read(*offset, &mut stored)?;
        // Only f16 and bf16 come with a row for each term.
        if !self.dims.transpose_b {
            let (MatMulDims { n, k, .. }, halves) = (self.dims, stored.as_chunks::<2>().0);
            stored = (0..n * k).flat_map(|at| halves[at % k * n + at / k]).collect();
        }
        let packed = engine.pack_linear(&stored, &self.options).map_err(kernel_error)?;
        // A cold batch must find other memory on each call, as it does the other tensors.
        Ok(Packed { layer: self, copies: Rc::new(vec![packed; copies.len()]) })
    }
}

pub(super) struct Packed {
    pub layer: Layer,
    pub copies: Rc<Vec<LinearWeights>>,
}

impl Packed {
    pub fn relocated(&self) -> Self {
        let copies = match self.copies.iter().map(LinearWeights::bytes).sum::<usize>() {
            0..=MOST_BYTES_TO_MOVE => Rc::new(self.copies.to_vec()),
            _ => Rc::clone(&self.copies),
        };
        Self { layer: self.layer.clone(), copies }
    }
}
