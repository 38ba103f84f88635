//! How a graph's inputs reach its inner stages: along which lines, and how much larger or smaller.

use super::lines::Lines;
use crate::graph::{Activation, Arithmetic, Graph, Op};
use crate::reference::{Contents, largest_value};
use crate::{Precision, Problem};

/// The lines of an input that its first sum or maximum runs along.
pub(super) fn lines_of(graph: &Graph, input: usize) -> Lines {
    let (readers, elements) = (graph.readers(), graph.nodes[input].elements());
    let (mut reached, mut is_seen) = (vec![input], vec![false; graph.nodes.len()]);
    while let Some(node) = reached.pop() {
        if std::mem::replace(&mut is_seen[node], true) {
            continue;
        }
        for &reader in &readers[node] {
            let (op, is_first) = (graph.nodes[reader].op, graph.nodes[reader].operands[0] == node);
            let (len, stride) = match (op, is_first) {
                (Op::MatMul(dims), true) => (dims.k, dims.a_row(0).1),
                (Op::MatMul(dims), false) => (dims.k, dims.b_column(0, 0).1),
                (Op::Attention(dims), false) => {
                    let share_places = graph.nodes[reader].operands[1] == node;
                    return Lines { share_places, ..Lines::new(elements, dims.kv_len, dims.dim) };
                }
                (
                    Op::Attention(_) | Op::Softmax | Op::LayerNorm { .. } | Op::RmsNorm { .. },
                    true,
                )
                | (Op::Transpose(_), _) => (graph.nodes[node].cols(), 1),
                (Op::LayerNorm { .. } | Op::RmsNorm { .. }, false) => continue,
                _ => {
                    reached.extend((graph.nodes[reader].elements() == elements).then_some(reader));
                    continue;
                }
            };
            return Lines::new(elements, len, stride);
        }
    }
    Lines::stretches(elements)
}

/// Whether each row of the result comes from its own part of this input, as it does from the first
/// operand of a product and not from the second.
pub(super) fn leads_rows(graph: &Graph, input: usize) -> bool {
    let mut leads = vec![false; graph.nodes.len()];
    leads[input] = true;
    for (index, node) in graph.nodes.iter().enumerate().skip(input + 1) {
        leads[index] = node.operands.iter().enumerate().any(|(position, operand)| {
            let is_aligned = matches!(node.op, Op::Arithmetic(..))
                && graph.nodes[*operand].elements() == node.elements();
            leads[*operand] && (position == 0 || is_aligned)
        });
    }
    leads[graph.result()]
}

/// The mean and the standard deviation of some values.
#[derive(Clone, Copy, Default)]
struct Moments {
    mean: f64,
    spread: f64,
}

impl Moments {
    fn uniform(low: f64, high: f64) -> Self {
        Self { mean: (low + high) / 2.0, spread: (high - low) / 12f64.sqrt() }
    }

    fn of_values(values: &[f32]) -> Self {
        let sample =
            values.iter().step_by((values.len() / 4099) | 1).map(|value| f64::from(*value));
        let sample: Vec<f64> = sample.filter(|value| value.is_finite()).collect();
        let count = sample.len().max(1) as f64;
        let mean = sample.iter().sum::<f64>() / count;
        Self {
            mean,
            spread: (sample.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt(),
        }
    }

    /// What most of the values stay within.
    fn size(self) -> f64 {
        self.mean.abs() + 3f64.sqrt() * self.spread
    }

    fn times(self, factor: f64) -> Self {
        Self { mean: self.mean * factor, spread: self.spread * factor.abs() }
    }

    fn plus(self, other: Self) -> Self {
        Self { mean: self.mean + other.mean, spread: self.spread.hypot(other.spread) }
    }

    /// Those of a sum of `terms` independent products.
    fn dot(self, other: Self, terms: usize) -> Self {
        let cross = (self.spread * other.mean).hypot(self.mean * other.spread);
        let spread = (self.spread * other.spread).hypot(cross) * (terms as f64).sqrt();
        Self { mean: terms as f64 * self.mean * other.mean, spread }
    }
}

/// The sizes that one set of inputs gives a graph's values.
struct Sizes {
    /// Of what each activation, softmax and norm is applied to.
    stages: Vec<f64>,
    /// Whether every value fits the type that an honest kernel may keep it in.
    fit: bool,
}

/// Finds how large an input must be for the stages after it to see values of a given size.
pub(super) struct Gauge<'a> {
    graph: &'a Graph,
    has_half_sums: bool,
    /// By node.
    largest: Vec<f64>,
    /// By tensor.
    plain: Vec<Moments>,
}

impl<'a> Gauge<'a> {
    pub fn new(
        problem: &Problem,
        graph: &'a Graph,
        precision: Option<Precision>,
        plain: &Contents,
    ) -> Self {
        let moments = |(index, spec): (usize, &crate::TensorSpec)| match &plain[index] {
            Some(given) if problem.given.contains_key(&index) => Moments::of_values(given.values()),
            _ => Moments::uniform(spec.range.0.into(), spec.range.1.into()),
        };
        // In f32 a value's square must still be finite.
        let largest = |node| largest_value(graph.dtype_of(node), precision).min(1e15);
        Self {
            graph,
            has_half_sums: precision == Some(Precision::F16Accumulate),
            largest: (0..graph.nodes.len()).map(largest).collect(),
            plain: problem.tensors.iter().enumerate().map(moments).collect(),
        }
    }

    /// Whether some value is kept in a type with a narrow range, such as f16.
    pub fn has_narrow_range(&self) -> bool {
        self.largest.iter().any(|largest| *largest < 1e15)
    }

    /// Whether the size of these inputs decides what any stage sees.
    pub fn drives_a_stage(&self, inputs: &[usize]) -> bool {
        self.driven(inputs).contains(&true)
    }

    fn driven(&self, inputs: &[usize]) -> Vec<bool> {
        let [small, large] = [1e3, 1e9].map(|size| self.sizes(inputs, size, None).stages);
        small.into_iter().zip(large).map(|(small, large)| large > 16.0 * small).collect()
    }

    /// The largest power of two for the size of `inputs` at which the stages that they drive see no
    /// more than about `wanted`, and nothing overflows. With `one_sign` they are all positive, and so
    /// are the other tensors listed.
    pub fn size_for(
        &self,
        inputs: &[usize],
        wanted: f32,
        one_sign: Option<&[usize]>,
    ) -> Option<f32> {
        let (driven, most) = (self.driven(inputs), 1.5 * f64::from(wanted));
        let is_within = |size: &f64| {
            let Sizes { stages, fit } = self.sizes(inputs, *size, one_sign);
            let mut seen = stages.into_iter().zip(&driven).filter(|stage| *stage.1).peekable();
            fit && if seen.peek().is_some() {
                seen.all(|stage| stage.0 <= most)
            } else {
                *size <= most
            }
        };
        let sizes: Vec<f64> = (-8..48).map(|power| 2f64.powi(power)).collect();
        sizes[..sizes.partition_point(is_within)].last().map(|size| *size as f32)
    }

    fn sizes(&self, inputs: &[usize], size: f64, one_sign: Option<&[usize]>) -> Sizes {
        let (mut all, mut sizes) = (Vec::<Moments>::new(), Sizes { stages: Vec::new(), fit: true });
        for (node, largest) in self.graph.nodes.iter().zip(&self.largest) {
            let operand =
                |position: usize| node.operands.get(position).map(|operand| all[*operand]);
            let [x, second, third] =
                [0, 1, 2].map(|position| operand(position).unwrap_or_default());
            let (moments, stage, summed) = match node.op {
                Op::Tensor(tensor) => (self.of_tensor(tensor, inputs, size, one_sign), None, 0.0),
                Op::Reshape | Op::Transpose(_) => (x, None, 0.0),
                Op::Scale(factor) => (x.times(factor.into()), None, 0.0),
                Op::Arithmetic(Arithmetic::Add, _) => (x.plus(second), None, 0.0),
                Op::Arithmetic(Arithmetic::Multiply, _) => (x.dot(second, 1), None, 0.0),
                Op::MatMul(dims) => (x.dot(second, dims.k), None, 0.0),
                Op::Activation(activation) => {
                    let kept =
                        Moments { mean: x.mean.abs() + 0.4 * x.spread, spread: 0.6 * x.spread };
                    (kept, (activation != Activation::Relu).then_some(x), 0.0)
                }
                Op::Softmax => {
                    let mean = (node.cols() as f64).recip();
                    (Moments { mean, spread: mean.sqrt() }, Some(x), 0.0)
                }
                Op::LayerNorm { .. } | Op::RmsNorm { .. } => {
                    let normal = Moments { mean: 0.0, spread: 1.0 };
                    let squares = node.cols() as f64 * x.size().powi(2);
                    (normal.dot(second, 1).plus(third), Some(x), squares)
                }
                Op::Attention(dims) => {
                    let products = x.dot(second, dims.dim);
                    (third, Some(products.times(dims.scale.into())), products.size())
                }
            };
            // A sum has tails, which a tensor's own values do not.
            let tails = if matches!(node.op, Op::Tensor(_)) { 0.0 } else { moments.spread };
            let summed = if self.has_half_sums { 2.0 * summed } else { 0.0 };
            let stage = stage.map(Moments::size);
            sizes.fit &= (moments.size() + tails).max(stage.unwrap_or(0.0)).max(summed) <= *largest;
            sizes.stages.extend(stage);
            all.push(moments);
        }
        sizes
    }

    fn of_tensor(
        &self,
        tensor: usize,
        inputs: &[usize],
        size: f64,
        one_sign: Option<&[usize]>,
    ) -> Moments {
        let plain = self.plain[tensor];
        match (inputs.contains(&tensor), one_sign) {
            (true, None) => Moments::uniform(-size, size),
            (true, Some(_)) => Moments::uniform(size / 2.0, size),
            (false, Some(others)) if others.contains(&tensor) => {
                Moments::uniform(plain.size() / 4.0, plain.size())
            }
            (false, _) => plain,
        }
    }
}
