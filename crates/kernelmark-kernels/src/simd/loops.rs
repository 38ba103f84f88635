//! Loops over a run of floats, a vector at a time.
//!
//! The body gets an offset and a count of lanes. It is inlined once with the constant `LANES`,
//! which folds its masking away, and once more for the ragged end. To unroll a loop, run it on a
//! [`Pair`](super::Pair).

use super::Simd;

/// Calls `body(offset, count)` so as to cover `0..len`.
#[inline(always)]
pub(crate) fn for_each_vector<S: Simd>(_: S, len: usize, mut body: impl FnMut(usize, usize)) {
    let (whole, ragged) = (len / S::LANES, len % S::LANES);
    for vector in 0..whole {
        body(vector * S::LANES, S::LANES);
    }
    if ragged > 0 {
        let ragged = unhoisted(ragged);
        body(len - ragged, ragged);
    }
}

/// [`for_each_vector`] from the end to the start.
#[inline(always)]
pub(crate) fn for_each_vector_backward<S: Simd>(
    _: S,
    len: usize,
    mut body: impl FnMut(usize, usize),
) {
    let (whole, ragged) = (len / S::LANES, len % S::LANES);
    if ragged > 0 {
        let ragged = unhoisted(ragged);
        body(len - ragged, ragged);
    }
    for vector in (0..whole).rev() {
        body(vector * S::LANES, S::LANES);
    }
}

/// Keeps the optimiser from building a ragged end's masks ahead of an outer loop, where every
/// call would pay for them, ragged or not.
#[inline(always)]
fn unhoisted(count: usize) -> usize {
    super::opaque(std::ptr::without_provenance(count)).addr()
}

/// Prefetches one vector's worth of floats.
#[inline(always)]
pub(crate) fn prefetch_vector<S: Simd>(_: S, address: *const f32) {
    for line in 0..S::LANES.div_ceil(super::LINE) {
        super::prefetch(address.wrapping_add(line * super::LINE));
    }
}
