//! The families of a parameter, such as a layer's weights.
//!
//! A kernel may repack its parameters, and then has to be prepared again for each new set. So they
//! meet only a few families, one parameter at a time, among plain inputs.

use super::domain::Domain;
use super::{EXTREME, Fill, LARGE, Part, Round, TINY};
use crate::check::Standard;
use crate::reference::black_box::Harshness;
use crate::{Problem, Role};

/// Whether this tensor is a parameter whose contents the check may choose. A kernel may be meant for
/// the user's own weights alone.
pub(super) fn is_free(problem: &Problem, tensor: usize) -> bool {
    let spec = &problem.tensors[tensor];
    spec.role == Role::Parameter
        && !spec.dtype.is_integer()
        && !spec.dtype.has_blocks()
        && !problem.given.contains_key(&tensor)
}

/// The most telling come first. `size_for` gives the size at which the stages after the parameter see
/// values of a given size.
pub(super) fn fills(
    domain: Domain,
    size_for: impl Fn(f32) -> Option<f32>,
    has_narrow_range: bool,
) -> Vec<Fill> {
    let large = |wanted| domain.large(size_for(wanted)?);
    // Weights are small to begin with. Any smaller, they would all be subnormal in f16.
    let tiny = |size| domain.tiny(size).filter(|_| !has_narrow_range);
    let outliers = size_for(LARGE[3]).and_then(|size| domain.outliers(size));
    let all = [large(EXTREME), tiny(TINY[1]), outliers, domain.zero_lines(), large(LARGE[1])];
    all.into_iter().flatten().collect()
}

/// A round in which the parameter of `part` has new values that are not harsh. A kernel that fails
/// on these has kept the old ones. They are twice as large, in case it kept only their scale.
pub(super) fn control(problem: &Problem, standard: Standard, part: &Part) -> Round {
    let spec = &problem.tensors[part.tensor];
    let is_bounded = spec.is_bounded && problem.graph().is_none();
    let fills = vec![Domain::new(spec, is_bounded, standard.input_limit).doubled()];
    Round {
        parts: vec![Part::new(part.tensor, part.lines, fills)],
        background: Vec::new(),
        harshness: Some(Harshness::of_magnitude(2.0)),
    }
}
