//! The families of harsh inputs, and which of them a problem meets in which order.
//!
//! Nearly every wrong kernel that passes on plain random inputs is wrong only on some family of
//! others. A *round* is one call on one such set of inputs. A small case meets each family alone.
//! A larger one meets many in one round, a line each, and alone only to name the one that fails.

mod declared;
mod domain;
mod fill;
mod graph;
mod lines;
mod parameters;
mod stages;
mod steering;

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use fill::{Fill, Shape};
use lines::{Lines, Place};

use super::Standard;
use crate::problem::Definition;
use crate::random::Random;
use crate::reference::black_box::Harshness;
use crate::reference::{Contents, Coverage};
use crate::{Problem, Result, Role, Tensor};

/// A kind of input that finds a kind of fault.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Large,
    Low,
    High,
    OneSign,
    LargeMean,
    Tiny,
    Zeros,
    Constant,
    Spike(Place),
    Outliers,
    Sparse,
    Ties,
    Ends,
    Repeated,
}

impl Family {
    /// Its name in a failure, and what most often fails on it.
    fn words(self) -> (&'static str, &'static str) {
        const SKIPPED: &str = "look for an element that a sum or a maximum leaves out";
        match self {
            Self::Large => (
                "very large values of both signs",
                "look for an overflow, such as an exponential with no maximum subtracted, or for a clamp or a finite mask",
            ),
            Self::Low => (
                "values that are all very low",
                "look for a maximum that starts from zero or from a finite floor, or for an overflow",
            ),
            Self::High => (
                "values that are all very high",
                "look for an exponential or a narrow sum that overflows, or a minimum that starts too low",
            ),
            Self::OneSign => (
                "values of one sign",
                "look for a maximum or a minimum that starts from zero, or for zeros used as padding",
            ),
            Self::LargeMean => (
                "a very large mean with a small spread",
                "look for a cancellation, such as a variance taken in one pass",
            ),
            Self::Tiny => (
                "very small values",
                "look for a missing or misplaced epsilon, or for small terms that are dropped",
            ),
            Self::Zeros => {
                ("rows of zeros", "look for a division by zero, or a wrong rule at zero")
            }
            Self::Constant => ("constant rows", "look for a division by a spread of zero"),
            Self::Spike(Place::First) => ("one spike at the first position", SKIPPED),
            Self::Spike(Place::Last) => ("one spike at the last position", SKIPPED),
            Self::Spike(Place::Odd) => ("one spike at an odd position", SKIPPED),
            Self::Spike(Place::Edge) => ("one spike at the edge of a block", SKIPPED),
            Self::Spike(Place::Sweep(_)) => ("one spike in each row", SKIPPED),
            Self::Spike(Place::Several) => ("spikes at the ends and the edges of blocks", SKIPPED),
            Self::Outliers => (
                "a few outliers among ordinary values",
                "look for a clamp, an overflow, or a scale that too many values share",
            ),
            Self::Sparse => ("a few values among zeros", SKIPPED),
            Self::Ties => ("ties", "check which of equal values wins, and that only one does"),
            Self::Ends => {
                ("values at the ends of their range", "look for a bound that is off by one")
            }
            Self::Repeated => {
                ("repeated integers", "look for a store that overwrites where it should add")
            }
        }
    }

    fn is_of_large_values(self) -> bool {
        matches!(self, Self::Large | Self::Low | Self::High | Self::LargeMean | Self::Outliers)
    }
}

/// How one tensor is filled in a round. Its lines take the fills in turn.
#[derive(Clone, Debug, PartialEq)]
struct Part {
    tensor: usize,
    lines: Lines,
    fills: Vec<Fill>,
    /// The line that [`Shape::Along`] scales.
    direction: Vec<f32>,
}

impl Part {
    fn new(tensor: usize, lines: Lines, fills: Vec<Fill>) -> Self {
        Self { tensor, lines, fills, direction: Vec::new() }
    }
}

/// One set of inputs. A tensor that it does not mention has its plain contents.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Round {
    /// The tensors that the round is about.
    parts: Vec<Part>,
    /// Others that it changes to suit them, as when every product in a sum is to have one sign.
    background: Vec<Part>,
    /// `None` for the round of plain rows that repeat.
    pub harshness: Option<Harshness>,
}

impl Round {
    /// Whether its lines have different families.
    pub fn is_mixed(&self) -> bool {
        self.parts.iter().any(|part| part.fills.len() > 1)
    }

    /// The parameter that it changes. Such a round changes nothing else.
    pub fn parameter(&self, problem: &Problem) -> Option<usize> {
        let tensor = self.parts.first()?.tensor;
        (problem.tensors[tensor].role == Role::Parameter).then_some(tensor)
    }

    fn family(&self) -> Option<Family> {
        let fill = self.parts.first()?.fills.first()?;
        (self.harshness.is_some() && !self.is_mixed()).then_some(fill.family)
    }

    /// How much of a graph's result to compare.
    pub fn coverage(&self) -> Coverage {
        let rows_needed = |part: &Part| match part.fills[0].family {
            Family::Sparse => part.fills.len().max(part.lines.period()),
            _ => part.fills.len(),
        };
        let run = self.parts.iter().map(rows_needed).max().unwrap_or(0);
        match self.harshness {
            Some(_) => Coverage::Rows { budget_ns: graph::REFERENCE_NS, run },
            None => Coverage::Whole,
        }
    }

    /// `plain` with the round's tensors replaced.
    pub fn contents(
        &self,
        problem: &Problem,
        plain: &Contents,
        mut random: Random,
    ) -> Result<Vec<Option<Arc<Tensor>>>> {
        let mut contents = plain.to_vec();
        for part in self.parts.iter().chain(&self.background) {
            let (spec, random) =
                (&problem.tensors[part.tensor], Random::new(random.next_u64(), &[]));
            let plain = plain[part.tensor].as_deref().map_or(&[][..], Tensor::values);
            let tensor = fill::tensor(spec, part, plain, random)?;
            contents[part.tensor] = Some(Arc::new(tensor));
        }
        Ok(contents)
    }

    /// Such as "harsh inputs, constant rows in `x`".
    pub fn describe(&self, problem: &Problem) -> impl fmt::Display {
        let name = |part: &Part| format!("`{}`", problem.tensors[part.tensor].name);
        let names = self.parts.iter().map(name).collect::<Vec<_>>().join(" and ");
        match (self.family(), self.harshness) {
            (Some(family), _) => format!("harsh inputs, {} in {names}", family.words().0),
            (None, Some(_)) => format!("harsh inputs, a different family in each row of {names}"),
            (None, None) => "plain inputs whose rows repeat".to_owned(),
        }
    }

    /// What to look for when a kernel is right on plain inputs and wrong on these.
    pub fn help(&self, problem: &Problem) -> Option<String> {
        let Some(family) = self.family() else {
            let help = "look for a maximum, a scale or a sum that one row passes on to another";
            return self.harshness.map(|_| help.to_owned());
        };
        let way_out = match problem.graph() {
            Some(_) if family.is_of_large_values() => {
                ". A kernel that is meant only for small values can state its `input_limit`"
            }
            None if family.is_of_large_values() => {
                ". If the operation is not meant for such values, give the tensor a `range`"
            }
            _ => "",
        };
        Some(format!("{}{way_out}", family.words().1))
    }
}

/// The rounds of one problem, for kernels of one [`Standard`].
#[derive(Default)]
pub(crate) struct Plan {
    rounds: Vec<Rc<Round>>,
    /// How many of them, from the first, every kernel meets. The rest only name a failure's family.
    pub scheduled: u32,
    /// By number. The required rounds hold every family between them.
    is_required: Vec<bool>,
    /// By number. See [`control_of`](Self::control_of).
    controls: Vec<Option<u32>>,
}

impl Plan {
    /// `plain` are the contents that its rounds start from.
    pub fn new(problem: &Problem, standard: Standard, plain: &Contents) -> Self {
        let candidates = match &problem.definition {
            Definition::Graph(graph) => graph::candidates(problem, graph, standard, plain),
            Definition::Function(_) | Definition::Kernel { .. } => {
                declared::candidates(problem, standard)
            }
            Definition::Unknown => return Self::default(),
        };
        let mut affordable = candidates.affordable;
        let (mut scheduled, mut spare) = (Vec::<Round>::new(), Vec::new());
        let required: Vec<Round> =
            candidates.rounds.iter().filter(|round| round.1).map(|round| round.0.clone()).collect();
        for (round, _) in candidates.rounds {
            if scheduled.contains(&round) || spare.contains(&round) {
                continue;
            }
            let is_required = required.contains(&round);
            if is_required || affordable > 0 {
                affordable -= usize::from(!is_required);
                scheduled.push(round);
            } else {
                spare.push(round);
            }
        }
        // A fault that the inputs show as well is easier to understand there.
        scheduled.sort_by_key(|round| round.parameter(problem).is_some());
        let count = scheduled.len() as u32;
        let mut control_of = |round: &Round| {
            round.parameter(problem)?;
            spare.push(parameters::control(problem, standard, &round.parts[0]));
            Some(count + spare.len() as u32 - 1)
        };
        let controls = scheduled.iter().map(&mut control_of).collect();
        let is_required = scheduled.iter().map(|round| required.contains(round)).collect();
        let rounds = scheduled.into_iter().chain(spare).map(Rc::new).collect();
        Self { rounds, scheduled: count, is_required, controls }
    }

    /// For a round that changes a parameter, the one that gives that parameter new plain values.
    pub fn control_of(&self, number: u32) -> Option<u32> {
        *self.controls.get(number as usize)?
    }

    pub fn is_required(&self, number: u32) -> bool {
        self.is_required.get(number as usize) == Some(&true)
    }

    pub fn round(&self, number: u32) -> Option<&Rc<Round>> {
        self.rounds.get(number as usize)
    }

    /// The numbers of the rounds that hold one family of a mixed round alone.
    pub fn parts_of(&self, number: u32) -> Vec<u32> {
        let Some(mixed) = self.round(number).filter(|round| round.is_mixed()) else {
            return Vec::new();
        };
        let is_part = |round: &Round| match (&round.parts[..], &mixed.parts[..]) {
            ([one], [all]) if !round.is_mixed() => {
                one.tensor == all.tensor && all.fills.contains(&one.fills[0])
            }
            _ => false,
        };
        (0..)
            .zip(&self.rounds)
            .filter(|(_, round)| is_part(round))
            .map(|(number, _)| number)
            .collect()
    }
}

/// Rounds in the order to run them, each with whether it runs whatever it costs.
struct Candidates {
    rounds: Vec<(Round, bool)>,
    /// How many of the others the budget allows.
    affordable: usize,
}

impl Candidates {
    /// Adds the rounds of each parameter. They have the first claim on half of the budget, because no
    /// required round stands in for them.
    fn with_parameters(mut self, of_each: Vec<Vec<Round>>) -> Self {
        let mut rounds = interleave(of_each).into_iter().map(|round| (round, false));
        self.rounds.splice(0..0, rounds.by_ref().take(self.affordable.div_ceil(2)));
        self.rounds.extend(rounds);
        self
    }
}

/// The first of each list, then the second of each, so that a budget is shared among them.
fn interleave<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut numbered: Vec<_> =
        lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    numbered.sort_by_key(|(number, _)| *number);
    numbered.into_iter().map(|(_, item)| item).collect()
}

/// The sizes of large values. They pass, in turn: where activations are cut off, where exp overflows
/// in f32, where it does in f64 and where fp8 ends, and where f16 ends.
const LARGE: [f32; 4] = [16.0, 128.0, 2048.0, 131_072.0];
/// The size of values that are all very low or all very high. It passes most of the floors that kernels
/// start a maximum from, and stops short of where scaling a score before subtracting the maximum breaks.
const EXTREME: f32 = 4_194_304.0;
/// A size that passes a floor of a billion. It is tried only where the maximum can be exactly this
/// power of two, which any scaling leaves exact.
const BILLION: f32 = 1_073_741_824.0;
/// The sizes of tiny values: where an epsilon of 1e-5 matters, and the size of gradients.
const TINY: [f32; 2] = [1.0 / 1024.0, 1.0 / 16_777_216.0];
/// The one size for f16, in which smaller values are mostly subnormal.
const TINY_FOR_HALF: f32 = 1.0 / 512.0;
/// A running f32 sum starts to round away the spread when its length times the ratio of mean to
/// spread passes this.
const UNBIASED_SUM: f32 = 4e6;

/// The ratio of a large mean to its spread, in lines of this length.
fn mean_ratio(len: usize, is_narrow: bool) -> f32 {
    // Narrow types cannot hold a small spread around a mean of thousands.
    (UNBIASED_SUM / len as f32).clamp(4.0, if is_narrow { 30.0 } else { 4000.0 })
}
