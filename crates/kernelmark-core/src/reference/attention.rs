//! Attention, in one pass over the keys for each distinct query, so that memory stays linear in the
//! length. Equal queries that see different numbers of keys take their results along the way.

use super::elementwise::product;
use super::matmul::Sum;
use super::partial::cost_ns;
use super::rows::{LINEAR_ERROR, RIVAL_SLACK};
use super::{Estimate, Operand, Rounding, TOLERANCE, U, parallel};
use crate::graph::{AttentionDims, Op};

/// The rows of one of the `groups` are equal queries of one head, in rising order.
pub(super) fn rows(
    dims: AttentionDims,
    operands: &[Operand],
    rounding: &Rounding,
    groups: &[Vec<usize>],
    mut store: impl FnMut(usize, Estimate),
) {
    let dim = dims.dim;
    let tasks: Vec<_> = groups.chunks(groups.len().div_ceil(256).clamp(1, 16)).collect();
    let work = |groups: &&[Vec<usize>]| -> Vec<Estimate> {
        groups.iter().flat_map(|group| of_group(dims, operands, rounding, group)).collect()
    };
    let cost_ns = cost_ns(Op::Attention(dims)) * (groups.len() * dim) as f64;
    parallel::for_each(&tasks, cost_ns, work, |groups, estimates| {
        let indices = groups.iter().flatten().flat_map(|row| row * dim..(row + 1) * dim);
        indices.zip(estimates).for_each(|(index, estimate)| store(index, estimate));
    });
}

fn of_group(
    dims: AttentionDims,
    operands: &[Operand],
    rounding: &Rounding,
    group: &[usize],
) -> Vec<Estimate> {
    let (query, key, value, dim) = (operands[0], operands[1], operands[2], dims.dim);
    let head_start = dims.kv_head(group[0] / dims.q_len) * dims.kv_len * dim;
    let rule = Sum::new(dim, rounding);
    let query: Vec<Estimate> = (0..dim).map(|d| query.get(group[0] * dim + d)).collect();
    let query_values: Vec<f64> = query.iter().map(|q| q.value).collect();
    // Many kernels scale the query first, and round it back to the tensors' type.
    let query_variances: Vec<f64> =
        query.iter().map(|q| rule.variance(*q) + (rounding.stored * q.value).powi(2)).collect();
    let [mut keys, mut key_units, mut values, mut value_units] = [(); 4].map(|()| vec![0.0; dim]);
    let (mut mix, mut estimates) = (Mix::new(dim), Vec::with_capacity(group.len() * dim));
    for row in group {
        for position in mix.keys..dims.visible_keys(row % dims.q_len) {
            key.gather(head_start + position * dim, 1, &mut keys, &mut key_units);
            value.gather(head_start + position * dim, 1, &mut values, &mut value_units);
            let mut variance = sum_of(&query_variances, &keys, |variance, k| variance * k * k);
            if !key.is_exact() {
                variance += sum_of(&query_values, &key_units, |q, unit| (q * unit).powi(2));
            }
            let dot = rule.finish(sum_of(&query_values, &keys, |q, k| q * k), variance);
            let score = product(dot, Estimate { value: dims.scale.into(), unit: 0.0 });
            let units = (!value.is_exact()).then_some(&value_units[..]);
            mix.add(rounding.store(score), &values, units);
        }
        estimates.extend(mix.estimates(rounding));
    }
    estimates
}

/// Σ term(a, b), in several lanes so that it vectorises.
fn sum_of(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const LANES: usize = 8;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        (0..LANES).for_each(|lane| lanes[lane] += term(a[lane], b[lane]));
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| term(*a, *b))).sum()
}

/// The weighted sum of the values so far. A key's weight w is relative to that of the top score.
struct Mix {
    keys: usize,
    top: Estimate,
    /// Σ w.
    total: f64,
    /// Σ (w·e)², where e is the relative unit of a weight.
    total_noise: f64,
    /// The highest that an honest kernel may put any score but the top one.
    rival: f64,
    /// The same among scores whose errors are too large for a linear rule.
    uncertain_rival: f64,
    /// For each column: Σ w·v, Σ (w·v)², Σ (w·e·v)², Σ (w·unit of v)², and the extremes of v.
    sums: Vec<f64>,
    squares: Vec<f64>,
    noise: Vec<f64>,
    inherited: Vec<f64>,
    least: Vec<f64>,
    most: Vec<f64>,
}

impl Mix {
    fn new(dim: usize) -> Self {
        Self {
            keys: 0,
            top: Estimate { value: f64::NEG_INFINITY, unit: 0.0 },
            total: 0.0,
            total_noise: 0.0,
            rival: f64::NEG_INFINITY,
            uncertain_rival: f64::NEG_INFINITY,
            sums: vec![0.0; dim],
            squares: vec![0.0; dim],
            noise: vec![0.0; dim],
            inherited: vec![0.0; dim],
            least: vec![f64::INFINITY; dim],
            most: vec![f64::NEG_INFINITY; dim],
        }
    }

    fn add(&mut self, score: Estimate, values: &[f64], units: Option<&[f64]>) {
        self.keys += 1;
        let loser = if score.value > self.top.value { self.replace_top(score) } else { score };
        // `max` passes over the NaN that a masked score of -∞ gives here.
        let highest = loser.value + TOLERANCE * loser.unit;
        self.rival = self.rival.max(highest);
        if !is_linear(loser) {
            self.uncertain_rival = self.uncertain_rival.max(highest);
        }
        let is_masked = score.value == f64::NEG_INFINITY;
        let weight = if is_masked { 0.0 } else { (score.value - self.top.value).exp() };
        let noise = if is_linear(score) { (score.unit + 2.0 * U).powi(2) } else { 0.0 };
        self.total += weight;
        self.total_noise += noise * weight * weight;
        let dim = values.len();
        let (sums, squares) = (&mut self.sums[..dim], &mut self.squares[..dim]);
        let noises = &mut self.noise[..dim];
        for d in 0..dim {
            let term = weight * values[d];
            sums[d] += term;
            squares[d] += term * term;
            noises[d] += noise * (term * term);
        }
        for ((least, most), value) in self.least.iter_mut().zip(&mut self.most).zip(values) {
            *least = if *value < *least { *value } else { *least };
            *most = if *value > *most { *value } else { *most };
        }
        for (inherited, unit) in self.inherited.iter_mut().zip(units.unwrap_or_default()) {
            *inherited += (weight * unit).powi(2);
        }
    }

    /// Makes the weights relative to a new top score, and returns the old one.
    fn replace_top(&mut self, score: Estimate) -> Estimate {
        let factor = (self.top.value - score.value).exp();
        self.sums.iter_mut().chain([&mut self.total]).for_each(|sum| *sum *= factor);
        let squared = self.squares.iter_mut().chain(&mut self.noise).chain(&mut self.inherited);
        squared.chain([&mut self.total_noise]).for_each(|sum| *sum *= factor * factor);
        std::mem::replace(&mut self.top, score)
    }

    fn estimates(&self, rounding: &Rounding) -> impl Iterator<Item = Estimate> {
        // The unit of the share of the weight that may go to keys which score up to `rival`.
        let doubt = |rival: f64| {
            let lowest_top = self.top.value - TOLERANCE * self.top.unit;
            (self.keys as f64 * (rival - lowest_top).exp()).min(1.0) * RIVAL_SLACK / TOLERANCE
        };
        let (of_any, of_uncertain) = (doubt(self.rival), doubt(self.uncertain_rival));
        // Matrix units take the weights in the tensors' type.
        let of_terms = rounding.of_random_sum(self.keys).hypot(rounding.stored);
        let of_total = rounding.of_positive_sum(self.keys);
        let underflow =
            if rounding.is_harsh { rounding.floor * (self.keys as f64).sqrt() } else { 0.0 };
        (0..self.sums.len()).map(move |d| {
            let (value, spread) = (self.sums[d] / self.total, self.most[d] - self.least[d]);
            let linear =
                (self.noise[d].sqrt() + self.total_noise.sqrt() * value.abs()) / self.total;
            // However wrong the scores are, the result stays among the values. With a clear winner
            // that bound is the tighter one, and keeps the check sharp on very large scores.
            let of_scores = match is_linear(self.top) {
                true => (linear + of_uncertain * spread).min(of_any * spread),
                false => of_any * spread,
            };
            let own = (of_terms.powi(2) * self.squares[d] + self.inherited[d]).sqrt() / self.total;
            let lost = underflow * self.most[d].abs().max(self.least[d].abs());
            Estimate { value, unit: of_scores + own + of_total * value.abs() + lost }
        })
    }
}

fn is_linear(score: Estimate) -> bool {
    TOLERANCE * score.unit <= LINEAR_ERROR
}
