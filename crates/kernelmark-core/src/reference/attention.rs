//! Attention, one query at a time, so that memory stays linear in the length.

use super::elementwise::product;
use super::matmul::{dot, finish, term_variance};
use super::rows::exponentiate;
use super::{Estimate, Operand, Rounding};
use crate::graph::AttentionDims;

pub(super) fn rows(
    dims: AttentionDims,
    operands: &[Operand],
    rounding: Rounding,
    rows: &[usize],
    mut store: impl FnMut(usize, Estimate),
) {
    let (query, key, value, dim) = (operands[0], operands[1], operands[2], dims.dim);
    let scale = Estimate { value: dims.scale.into(), unit: 0.0 };
    for &row in rows {
        let (head_start, visible) = (
            dims.kv_head(row / dims.q_len) * dims.kv_len * dim,
            dims.visible_keys(row % dims.q_len),
        );
        let query: Vec<Estimate> = (0..dim).map(|d| query.get(row * dim + d)).collect();
        let score = |position: usize| {
            product(dot(dim, |d| (query[d], key.get(head_start + position * dim + d))), scale)
        };
        let mut weights: Vec<Estimate> = (0..visible).map(score).collect();
        exponentiate(&mut weights);
        let mut sums = vec![(0.0, 0.0); dim];
        for (position, weight) in weights.iter_mut().enumerate() {
            // Matrix units take the weights in the tensors' type.
            weight.unit += rounding.stored * weight.value;
            for (d, (sum, variance)) in sums.iter_mut().enumerate() {
                let value = value.get(head_start + position * dim + d);
                *sum += weight.value * value.value;
                *variance += term_variance(*weight, value, visible);
            }
        }
        let of_total = weights.iter().map(|weight| weight.unit.powi(2)).sum::<f64>().sqrt();
        for (d, (sum, variance)) in sums.into_iter().enumerate() {
            let Estimate { value, unit } = finish(sum, variance, visible);
            store(row * dim + d, Estimate { value, unit: unit + of_total * value.abs() });
        }
    }
}
