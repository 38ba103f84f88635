//! Loops over a run of floats, a vector at a time.
//!
//! The body gets an offset and a count of lanes. It is inlined once with the constant `LANES`,
//! which folds its masking away, and once more for the ragged end.

use super::Simd;

/// Calls `body(offset, count)` so as to cover `0..len`.
#[inline(always)]
pub(crate) fn for_each_vector<S: Simd>(_: S, len: usize, mut body: impl FnMut(usize, usize)) {
    let mut at = 0;
    while at + 2 * S::LANES <= len {
        body(at, S::LANES);
        body(at + S::LANES, S::LANES);
        at += 2 * S::LANES;
    }
    while at < len {
        body(at, (len - at).min(S::LANES));
        at += S::LANES;
    }
}

/// Folds `step(accumulator, offset, count)` over `0..len`. Four accumulators take turns, to hide
/// the latency of the step, and `merge` joins them.
#[inline(always)]
pub(crate) fn fold_vectors<S: Simd, T: Copy>(
    _: S,
    len: usize,
    start: T,
    mut step: impl FnMut(T, usize, usize) -> T,
    merge: impl Fn(T, T) -> T,
) -> T {
    let [mut a, mut b, mut c, mut d] = [start; 4];
    let mut at = 0;
    while at + 4 * S::LANES <= len {
        a = step(a, at, S::LANES);
        b = step(b, at + S::LANES, S::LANES);
        c = step(c, at + 2 * S::LANES, S::LANES);
        d = step(d, at + 3 * S::LANES, S::LANES);
        at += 4 * S::LANES;
    }
    while at < len {
        a = step(a, at, (len - at).min(S::LANES));
        at += S::LANES;
    }
    merge(merge(a, b), merge(c, d))
}
