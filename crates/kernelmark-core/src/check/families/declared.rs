//! The rounds of an operation that a user declares, whose insides are unknown.
//!
//! Its rows may depend on each other, so each round has one family. A tensor with a range stays in
//! it, and one that the user gave does not change.

use super::domain::{Domain, INTEGER_FAMILIES, of_integers};
use super::{
    BILLION, Candidates, EXTREME, Family, Fill, LARGE, Lines, Part, Place, Round, Shape, TINY,
    TINY_FOR_HALF, UNBIASED_SUM, mean_ratio, parameters,
};
use crate::check::Standard;
use crate::problem::Definition;
use crate::reference::black_box::{Harshness, terms};
use crate::reference::largest_value;
use crate::{DType, Problem, Role, TensorSpec};

/// The budget of all the rounds that are not required, and their greatest number.
const OPTIONAL_NS: f64 = 2e8;
const MOST_OPTIONAL: usize = 256;
const MOST_SWEEPS: usize = 64;
const PLACES: [Place; 4] = [Place::First, Place::Last, Place::Odd, Place::Edge];

/// A real tensor that is free to change.
struct Target<'a> {
    tensor: usize,
    spec: &'a TensorSpec,
    domain: Domain,
}

/// One family, as a rule for any tensor.
type Rule<'a> = Box<dyn Fn(&Target) -> Option<Fill> + 'a>;

struct Planner<'a> {
    problem: &'a Problem,
    targets: Vec<Target<'a>>,
    /// Whether some value is kept in a type with a narrow range, such as f16.
    has_narrow_range: bool,
    /// The ratio of a large mean to its spread.
    mean: f32,
}

pub(super) fn candidates(problem: &Problem, standard: Standard) -> Candidates {
    let free = || {
        let tensors = problem.tensors.iter().enumerate();
        tensors.filter(|(index, spec)| {
            matches!(spec.role, Role::Input | Role::InOut) && !problem.given.contains_key(index)
        })
    };
    let reals = || problem.tensors.iter().filter(|spec| !spec.dtype.is_integer());
    let largest = |spec: &TensorSpec| largest_value(spec.dtype, standard.precision) as f32;
    let target = |tensor: usize| {
        let spec = &problem.tensors[tensor];
        let limit = standard.input_limit.min(largest(spec));
        Target { tensor, spec, domain: Domain::new(spec, spec.is_bounded, limit) }
    };
    let targets =
        free().filter(|(_, spec)| !spec.dtype.is_integer()).map(|(tensor, _)| target(tensor));
    let fewest_outputs = problem.outputs().map(|out| problem.tensors[out].elements()).min();
    let longest_side = reals().flat_map(|spec| spec.shape.last().copied()).max().unwrap_or(1);
    let longest = longest_side.max(terms(problem, fewest_outputs.unwrap_or(1)) as usize);
    let is_narrow = standard.precision.is_some() || reals().any(|spec| spec.dtype != DType::F32);
    let mut planner = Planner {
        problem,
        targets: targets.collect(),
        has_narrow_range: reals().any(|spec| largest(spec) < 1e30),
        mean: mean_ratio(longest, is_narrow),
    };
    planner.targets.sort_by_key(|target| std::cmp::Reverse(target.spec.elements()));
    let mut rounds = planner.of_reals();
    let integers: Vec<_> = free().filter(|(_, spec)| spec.dtype.is_integer()).collect();
    rounds.splice(0..0, planner.with_integers(&integers));
    let optional = [planner.past_a_billion(), planner.along_other_axes(), planner.sweeps()];
    rounds.extend(optional.into_iter().flatten().map(|round| (round, false)));
    // A reference that is a kernel is prepared only once, and may have repacked them.
    let is_function = matches!(problem.definition, Definition::Function(_));
    let parameters = (0..problem.tensors.len())
        .filter(|tensor| is_function && parameters::is_free(problem, *tensor));
    let elements: usize = problem.tensors.iter().map(TensorSpec::elements).sum();
    let round_ns = 1e5 + 20.0 * elements as f64 + problem.flops as f64;
    Candidates { rounds, affordable: ((OPTIONAL_NS / round_ns) as usize).min(MOST_OPTIONAL) }
        .with_parameters(parameters.map(|tensor| planner.of_parameter(&target(tensor))).collect())
}

impl Planner<'_> {
    /// Every family, with whether it is essential, for values no larger than `most`.
    fn rules(&self, most: f32) -> Vec<(Rule<'static>, bool)> {
        fn rule(of: impl Fn(Domain) -> Option<Fill> + 'static) -> Rule<'static> {
            Box::new(move |target| of(target.domain))
        }
        let (mean, has_room) = (self.mean, !self.has_narrow_range);
        // Another input would be added to the maximum or multiplied into it.
        let is_alone = self.targets.len() == 1;
        let large = |size: f32| rule(move |domain| domain.large(size.min(most)));
        let low = |size: f32| rule(move |domain| domain.low(size.min(most)));
        let high = |size: f32| rule(move |domain| domain.high(size.min(most)));
        let spikes = |sign: f32| {
            PLACES.map(|place| {
                (rule(move |domain| domain.spike(place, sign * LARGE[2].min(most))), sign > 0.0)
            })
        };
        let mut rules = vec![
            (large(LARGE[1]), true),
            (large(LARGE[3]), true),
            (low(EXTREME), true),
            (high(EXTREME), true),
            (rule(move |domain| domain.large_mean(mean)), true),
            (rule(move |domain| domain.tiny(if has_room { TINY[0] } else { TINY_FOR_HALF })), true),
            (rule(move |domain| domain.tiny(TINY[1]).filter(|_| has_room)), true),
            (rule(Domain::zero_lines), true),
            (rule(Domain::constant), true),
            (rule(move |domain| domain.outliers(LARGE[3].min(most))), true),
            (rule(Domain::ties), true),
        ];
        rules.extend(spikes(1.0).into_iter().chain(spikes(-1.0)));
        let optional = [
            Box::new(|target: &Target| target.domain.ends().filter(|_| target.spec.is_bounded)),
            rule(Domain::zeros),
            rule(|domain| domain.sparse(1)),
            rule(move |domain| domain.large_mean(mean / 4.0).filter(|_| mean >= 16.0)),
            rule(move |domain| domain.beyond(-BILLION).filter(|_| is_alone)),
            rule(move |domain| domain.beyond(BILLION).filter(|_| is_alone)),
            large(LARGE[0]),
            large(LARGE[2]),
            low(2.0 * LARGE[1]),
            high(2.0 * LARGE[1]),
            low(LARGE[0]),
            high(LARGE[0]),
            low(1.0),
            high(1.0),
            rule(|domain| domain.tiny(1.0 / 32.0)),
            rule(move |domain| domain.outliers(LARGE[1].min(most))),
        ];
        rules.extend(optional.map(|rule| (rule, false)));
        rules
    }

    /// The most for one input among plain ones, and for all together, whose products are far larger.
    fn most(&self, together: bool) -> f32 {
        match (self.has_narrow_range, together && self.targets.len() > 1) {
            (false, false) => EXTREME,
            (false, true) => LARGE[2],
            (true, false) => 16_384.0,
            (true, true) => LARGE[0],
        }
    }

    /// Each family in all of the real inputs together, and then in each alone.
    fn of_reals(&self) -> Vec<(Round, bool)> {
        let rows = |target: &Target| Lines::rows(&target.spec.shape);
        let mut rounds = Vec::new();
        for (rule, is_essential) in self.rules(self.most(true)) {
            let parts = self.targets.iter().filter_map(|target| part(target, rows(target), &rule));
            rounds
                .extend(self.round(parts.collect(), Vec::new()).map(|round| (round, is_essential)));
        }
        for (rule, is_essential) in
            self.rules(self.most(false)).iter().filter(|_| self.targets.len() > 1)
        {
            for (rank, target) in self.targets.iter().enumerate() {
                let Some(own) = part(target, rows(target), rule) else { continue };
                let family = own.fills[0].family;
                // Against inputs of both signs, a sum of products would have both signs too.
                let is_one_signed = matches!(family, Family::Low | Family::High | Family::OneSign);
                let others = self
                    .targets
                    .iter()
                    .filter(|other| is_one_signed && other.tensor != target.tensor);
                let positive = others
                    .filter_map(|other| part(other, rows(other), &|other| other.domain.positive()));
                let is_required =
                    *is_essential && rank == 0 && (is_one_signed || family == Family::Large);
                rounds.extend(
                    self.round(vec![own], positive.collect()).map(|round| (round, is_required)),
                );
            }
        }
        rounds
    }

    /// Each of several inputs past a billion, with the others zero so that they leave it exact.
    fn past_a_billion(&self) -> Vec<Round> {
        let rows = |target: &Target| Lines::rows(&target.spec.shape);
        let is_read = |spec: &&TensorSpec| spec.role != Role::Output && !spec.dtype.is_integer();
        let are_all_free =
            self.problem.tensors.iter().filter(is_read).count() == self.targets.len();
        let round = |(target, size): (&Target, f32)| {
            let others = self.targets.iter().filter(|other| other.tensor != target.tensor);
            let zeros = others.map(|other| part(other, rows(other), &|other| other.domain.zeros()));
            let own = part(target, rows(target), &|target| target.domain.beyond(size))?;
            self.round(vec![own], zeros.collect::<Option<_>>()?)
        };
        let all = self.targets.iter().flat_map(|target| [(target, -BILLION), (target, BILLION)]);
        all.filter(|_| are_all_free && !self.has_narrow_range).filter_map(round).collect()
    }

    fn of_parameter(&self, target: &Target) -> Vec<Round> {
        let (most, lines) = (self.most(false), Lines::rows(&target.spec.shape));
        let fills =
            parameters::fills(target.domain, |size| Some(size.min(most)), self.has_narrow_range);
        let round =
            |fill| self.round(vec![Part::new(target.tensor, lines, vec![fill])], Vec::new());
        fills.into_iter().filter_map(round).collect()
    }

    fn with_integers(&self, integers: &[(usize, &TensorSpec)]) -> Vec<(Round, bool)> {
        let round = |tensors: &[(usize, &TensorSpec)], number: usize| {
            let parts = tensors.iter().filter_map(|(tensor, spec)| {
                let fills = vec![of_integers(spec)?[number]];
                Some(Part::new(*tensor, Lines::rows(&spec.shape), fills))
            });
            self.round(parts.collect(), Vec::new())
        };
        let together =
            (0..INTEGER_FAMILIES).filter_map(|number| Some((round(integers, number)?, true)));
        let alone = integers
            .chunks(1)
            .flat_map(|one| (0..INTEGER_FAMILIES).filter_map(move |number| round(one, number)));
        together.chain(alone.map(|round| (round, false))).collect()
    }

    /// The ways other than rows in which an operation may run along a tensor: down each other axis,
    /// or through all of it.
    fn other_lines(target: &Target) -> Vec<Lines> {
        let (shape, elements) = (&target.spec.shape, target.spec.elements());
        let axes = (0..shape.len()).map(|axis| Lines::along_axis(shape, axis));
        let tails =
            (0..shape.len()).map(|axis| Lines::new(elements, shape[axis..].iter().product(), 1));
        axes.chain(tails).filter(|lines| lines.len > 1 && *lines != Lines::rows(shape)).collect()
    }

    fn along_other_axes(&self) -> Vec<Round> {
        let rules = self.rules(self.most(false));
        let has_lines = |part: &Part| {
            matches!(
                part.fills[0].shape,
                Shape::Spike { .. } | Shape::Constant(_) | Shape::ZeroLines(_)
            )
        };
        let all = self.targets.iter().flat_map(|target| {
            Self::other_lines(target).into_iter().map(move |lines| (target, lines))
        });
        let parts = all.flat_map(|(target, lines)| {
            rules.iter().filter_map(move |rule| part(target, lines, &rule.0))
        });
        parts.filter(has_lines).filter_map(|part| self.round(vec![part], Vec::new())).collect()
    }

    /// A spike at every place of the largest input's rows, upwards and downwards.
    fn sweeps(&self) -> Vec<Round> {
        let Some(target) = self.targets.first() else { return Vec::new() };
        let (lines, size) = (Lines::rows(&target.spec.shape), LARGE[2].min(self.most(false)));
        let spikes = (0..lines.sweeps().min(MOST_SWEEPS))
            .flat_map(|number| [size, -size].map(|size| (Place::Sweep(number), size)));
        let parts = spikes.filter_map(|(place, size)| {
            part(target, lines, &|target| target.domain.spike(place, size))
        });
        parts.filter_map(|part| self.round(vec![part], Vec::new())).collect()
    }

    fn round(&self, parts: Vec<Part>, background: Vec<Part>) -> Option<Round> {
        let family = parts.first()?.fills[0].family;
        let spec = |part: &Part| &self.problem.tensors[part.tensor];
        let magnitude = |part: &Part| {
            let reach = |(low, high): (f32, f32)| f64::from(low.abs().max(high.abs()));
            let largest = match part.fills[0].shape {
                Shape::Scaled(factor) => return factor.into(),
                Shape::Uniform(span) | Shape::Spike { height: span, .. } => reach(span),
                Shape::Outliers { ends: [low, high], .. } => reach((low.0, high.1)),
                _ => 0.0,
            };
            (largest / reach(spec(part).range)).max(1.0)
        };
        let integers = parts.iter().map(spec).filter(|spec| spec.dtype.is_integer());
        let harshness = Harshness {
            magnitude: parts.iter().map(magnitude).fold(0.0, f64::max),
            has_exact_ties: family == Family::Ties,
            unbiased_terms: match family {
                Family::Large => f64::MAX,
                Family::LargeMean => f64::from(2.0 * UNBIASED_SUM / self.mean),
                _ => 0.0,
            },
            repeats: integers.map(TensorSpec::elements).max().unwrap_or(1) as f64,
        };
        Some(Round { parts, background, harshness: Some(harshness) })
    }
}

fn part(target: &Target, lines: Lines, rule: &dyn Fn(&Target) -> Option<Fill>) -> Option<Part> {
    Some(Part::new(target.tensor, lines, vec![rule(target)?]))
}
