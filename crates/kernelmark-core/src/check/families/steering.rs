//! Inputs that make a whole row of a product with fixed weights very low.
//!
//! Weights have both signs, so scaling an input gives the stage after the product
//! values of both signs only. A row that points away from every column of the weights does better.

use crate::graph::{Graph, MatMulDims, Op};
use crate::reference::Contents;
use crate::{Problem, Role};

/// The most multiplications that the search for one direction takes.
const MOST_WORK: usize = 4 << 20;

/// For each product of the node `input` with a parameter, a row that is at most 1 in magnitude and
/// makes every element of the result negative, if one is found. With over twice as many columns as
/// terms there hardly ever is one.
pub(super) fn low_directions(
    problem: &Problem,
    graph: &Graph,
    plain: &Contents,
    input: usize,
) -> Vec<Vec<f32>> {
    let direction = |reader: &usize| {
        let node = &graph.nodes[*reader];
        let Op::MatMul(dims) = node.op else { return None };
        let weights = graph.tensor_of(node.operands[1])?;
        let is_wanted = node.operands[0] == input
            && problem.tensors[weights].role == Role::Parameter
            && dims.batch == 1
            && dims.n <= 2 * dims.k
            && 8 * dims.n * dims.k <= MOST_WORK;
        is_wanted.then(|| away_from_columns(dims, plain[weights].as_ref()?.values()))?
    };
    graph.readers()[input].iter().filter_map(direction).collect()
}

/// Solves row·column ≤ -1 for every column, by stepping past each inequality that does not yet hold.
fn away_from_columns(dims: MatMulDims, weights: &[f32]) -> Option<Vec<f32>> {
    const MOST_PASSES: usize = 500;
    const OVERSHOOT: f32 = 1.8;
    let column = |col: usize| -> Vec<f32> {
        let (start, step) = dims.b_column(0, col);
        weights[start..].iter().step_by(step).take(dims.k).copied().collect()
    };
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let (columns, mut row): (Vec<_>, _) = ((0..dims.n).map(column).collect(), vec![0.0; dims.k]);
    for _ in 0..(MOST_WORK / (dims.n * dims.k)).min(MOST_PASSES) {
        let mut is_solved = true;
        for column in &columns {
            let excess = dot(&row, column) + 1.0;
            if excess > 0.5 {
                let step = OVERSHOOT * excess / dot(column, column);
                row.iter_mut().zip(column).for_each(|(x, weight)| *x -= step * weight);
                is_solved = false;
            }
        }
        if is_solved {
            let largest = row.iter().fold(0.0, |largest: f32, x| largest.max(x.abs()));
            row.iter_mut().for_each(|x| *x /= largest);
            return row.iter().all(|x| x.is_finite()).then_some(row);
        }
    }
    None
}
