//! The rounds of a graph, whose insides are known.
//!
//! Each input meets the families in its turn, scaled so that the stages after it see the extreme
//! values.

use super::domain::Domain;
use super::fill::DISTINCT_LINES;
use super::stages::{Gauge, leads_rows, lines_of};
use super::steering::low_directions;
use super::{
    BILLION, Candidates, EXTREME, Family, Fill, LARGE, Lines, Part, Place, Round, Shape, TINY,
    TINY_FOR_HALF, interleave, mean_ratio, parameters,
};
use crate::check::Standard;
use crate::graph::{Graph, Op};
use crate::reference::black_box::Harshness;
use crate::reference::{Contents, Coverage};
use crate::{DType, Problem, Role};

/// The reference's budget in one harsh round.
pub(super) const REFERENCE_NS: f64 = 5e6;
/// The budget of all the rounds that are not required.
const OPTIONAL_NS: f64 = 3e7;
const MOST_SWEEPS: usize = 64;

/// A graph's own rules need to know only that the inputs are harsh.
const HARSH: Option<Harshness> = Some(Harshness::of_magnitude(1.0));

struct Input {
    tensor: usize,
    lines: Lines,
    domain: Domain,
    leads_rows: bool,
    /// Whether a softmax reads it as it is.
    is_logits: bool,
    low_directions: Vec<Vec<f32>>,
}

impl Input {
    fn part(&self, fills: Vec<Fill>) -> Part {
        Part::new(self.tensor, self.lines, fills)
    }
}

struct Planner<'a> {
    gauge: Gauge<'a>,
    inputs: Vec<Input>,
    is_narrow: bool,
    /// Whether it takes the maximum of anything.
    has_maximum: bool,
}

pub(super) fn candidates(
    problem: &Problem,
    graph: &Graph,
    standard: Standard,
    plain: &Contents,
) -> Candidates {
    let input = |node: usize| {
        let Op::Tensor(tensor) = graph.nodes[node].op else { return None };
        let spec = Some(&problem.tensors[tensor]).filter(|spec| spec.role != Role::Parameter)?;
        let domain = Domain::new(spec, false, standard.input_limit);
        Some(Input {
            tensor,
            lines: lines_of(graph, node),
            domain,
            leads_rows: leads_rows(graph, node),
            is_logits: graph.readers()[node]
                .iter()
                .all(|reader| graph.nodes[*reader].op == Op::Softmax),
            low_directions: low_directions(problem, graph, plain, node),
        })
    };
    let planner = Planner {
        gauge: Gauge::new(problem, graph, standard.precision, plain),
        inputs: (0..graph.nodes.len()).filter_map(input).collect(),
        is_narrow: standard.precision.is_some()
            || !graph.is_uniform()
            || graph.dtype() != DType::F32,
        has_maximum: graph
            .nodes
            .iter()
            .any(|node| matches!(node.op, Op::Softmax | Op::Attention(_))),
    };
    let reference_ns = Coverage::cost_of_all_ns(graph);
    let elements: usize = problem.tensors.iter().map(|spec| spec.elements()).sum();
    let round_ns = 2e4 + 6.0 * elements as f64 + reference_ns.min(10.0 * REFERENCE_NS);
    let mut rounds = Vec::new();
    if reference_ns > Coverage::FIRST_NS {
        rounds.push((planner.repeated_rows(), true));
    }
    // Families alone come first, because their failures need no more calls to be named.
    let (alone, mixed): (Vec<_>, Vec<_>) =
        planner.inputs.iter().map(|input| planner.of_one(input)).unzip();
    rounds.extend(interleave(alone));
    rounds.extend(planner.inputs.iter().flat_map(|input| planner.steered(input)));
    rounds.extend(mixed.into_iter().flatten().map(|round| (round, true)));
    let far = (0..graph.nodes.len()).filter_map(|node| planner.scores_past_a_billion(graph, node));
    rounds.extend(far.map(|round| (round, false)));
    rounds.extend(planner.of_all().into_iter().chain(planner.sweeps()).map(|round| (round, false)));
    let of_parameter = |node: usize| {
        let Op::Tensor(tensor) = graph.nodes[node].op else { return None };
        let domain = Domain::new(&problem.tensors[tensor], false, standard.input_limit);
        parameters::is_free(problem, tensor)
            .then(|| planner.of_parameter(tensor, lines_of(graph, node), domain))
    };
    Candidates { rounds, affordable: (OPTIONAL_NS / round_ns) as usize }
        .with_parameters((0..graph.nodes.len()).filter_map(of_parameter).collect())
}

impl Planner<'_> {
    /// Plain inputs with few distinct rows. The reference computes each of those once, and so the
    /// whole of an output that is too large for the first check is compared.
    fn repeated_rows(&self) -> Round {
        let leading = self.inputs.iter().filter(|input| input.leads_rows);
        let parts = leading.filter(|input| input.lines.count > DISTINCT_LINES).map(|input| {
            let shape = Shape::RepeatedLines(input.domain.plain);
            input.part(vec![Fill { family: Family::Repeated, shape }])
        });
        Round { parts: parts.collect(), background: Vec::new(), harshness: None }
    }

    /// The fills of both signs, each with whether it is essential. Those that are not are milder
    /// forms of one that is, or matter only to a stage that this input does not drive.
    fn signed_fills(&self, input: &Input) -> Vec<(Option<Fill>, bool)> {
        let (domain, drives) = (input.domain, self.gauge.drives_a_stage(&[input.tensor]));
        let size = |wanted| self.gauge.size_for(&[input.tensor], wanted, None);
        let large = |wanted| domain.large(size(wanted)?);
        let spike = |place| domain.spike(place, size(LARGE[2])?);
        let has_room = !self.gauge.has_narrow_range();
        let tiny = |factor| domain.tiny(factor).filter(|_| has_room);
        // A maximum sees only the highest spike, so each place needs a line of its own.
        let one_by_one = drives && self.has_maximum;
        let mean = mean_ratio(input.lines.len, self.is_narrow).min(size(EXTREME).unwrap_or(1.0));
        vec![
            (large(LARGE[1]), drives),
            (large(LARGE[3]), true),
            (domain.large_mean(mean).filter(|_| mean >= 4.0), true),
            (domain.tiny(if has_room { TINY[0] } else { TINY_FOR_HALF }), drives || !has_room),
            (tiny(TINY[1]), true),
            (domain.zeros(), true),
            (domain.constant(), true),
            (spike(Place::Several), !one_by_one),
            (spike(Place::First), one_by_one),
            (spike(Place::Last), one_by_one),
            (spike(Place::Odd), one_by_one),
            (spike(Place::Edge), one_by_one),
            (size(LARGE[3]).and_then(|size| domain.outliers(size)), true),
            (domain.ties(), true),
            (domain.sparse(1), false),
            (large(LARGE[0]), false),
            (large(LARGE[2]), false),
            (tiny(TINY[1] / 65_536.0), false),
            (domain.zero_lines(), false),
        ]
    }

    fn one_signed_fills(&self, input: &Input) -> Vec<(Option<Fill>, bool)> {
        let others: Vec<usize> = self.inputs.iter().map(|other| other.tensor).collect();
        let size = |wanted| self.gauge.size_for(&[input.tensor], wanted, Some(&others));
        let low = |wanted| input.domain.low(size(wanted)?);
        let high = |wanted| input.domain.high(size(wanted)?);
        vec![
            (low(EXTREME), true),
            (high(EXTREME), true),
            (
                input
                    .domain
                    .beyond(-BILLION)
                    .filter(|_| input.is_logits && !self.gauge.has_narrow_range()),
                true,
            ),
            (low(2.0 * LARGE[1]), false),
            (high(2.0 * LARGE[1]), false),
            (low(LARGE[0]), false),
            (input.domain.low(input.domain.reach()), false),
        ]
    }

    fn positive_others(&self, input: &Input) -> Vec<Part> {
        let others = self.inputs.iter().filter(|other| other.tensor != input.tensor);
        others.filter_map(|other| Some(other.part(vec![other.domain.positive()?]))).collect()
    }

    /// Sparse lines for the second operand of a product. They leave each output few of the terms of
    /// `input`'s own sparse lines, and each term in some output.
    fn sparse_others(&self, input: &Input) -> Vec<Part> {
        let others = self
            .inputs
            .iter()
            .filter(|other| !other.leads_rows && other.lines.len == input.lines.len);
        others
            .filter_map(|other| Some(other.part(vec![other.domain.sparse(input.lines.period())?])))
            .collect()
    }

    /// Rounds in which the stage after a product with weights sees rows that are all very low.
    fn steered(&self, input: &Input) -> Vec<(Round, bool)> {
        let round = |direction: &Vec<f32>, wanted: f32| {
            let fill = input.domain.along(self.gauge.size_for(&[input.tensor], wanted, None)?)?;
            let parts = vec![Part { direction: direction.clone(), ..input.part(vec![fill]) }];
            Some((Round { parts, background: Vec::new(), harshness: HARSH }, wanted == EXTREME))
        };
        let directions =
            input.low_directions.iter().filter(|direction| direction.len() == input.lines.len);
        directions
            .flat_map(|direction| [EXTREME, LARGE[2]].map(|wanted| round(direction, wanted)))
            .flatten()
            .collect()
    }

    /// The rounds with one family in this input, each with whether it is required, and then the
    /// rounds that mix families, all of which are.
    fn of_one(&self, input: &Input) -> (Vec<(Round, bool)>, Vec<Round>) {
        // Keys, or the weights of a norm, meet in every row of the stage after them. The largest line
        // would decide what that stage sees, so they take their families one at a time.
        let is_shared = !input.leads_rows && self.gauge.drives_a_stage(&[input.tensor]);
        let (mut alone, mut mixed) = (Vec::<Vec<_>>::new(), Vec::new());
        let lists = [
            (self.signed_fills(input), Vec::new()),
            (self.one_signed_fills(input), self.positive_others(input)),
        ];
        for (fills, background) in lists {
            let fills: Vec<(Fill, bool)> = fills
                .into_iter()
                .filter_map(|(fill, is_essential)| Some((fill?, is_essential)))
                .collect();
            let round = |fills: &[Fill]| {
                let background = match fills[0].family {
                    // A key that is a spike wins only against a query of the same sign.
                    Family::Spike(_) if input.lines.share_places => self.positive_others(input),
                    Family::Sparse if input.leads_rows && fills.len() == 1 => {
                        self.sparse_others(input)
                    }
                    _ => background.clone(),
                };
                Round { parts: vec![input.part(fills.to_vec())], background, harshness: HARSH }
            };
            let is_needed_alone = |fill: &Fill| match fill.family {
                Family::Large | Family::Low => is_shared,
                Family::Spike(_) => input.lines.share_places,
                // In a narrow type, a term that is dropped from a long sum shows only among few others.
                Family::Sparse => self.is_narrow && input.leads_rows,
                _ => false,
            };
            let one = |(fill, is_essential): &(Fill, bool)| {
                (
                    round(&[*fill]),
                    (*is_essential || fill.family == Family::Sparse) && is_needed_alone(fill),
                )
            };
            alone.push(fills.iter().map(one).collect());
            let has_room = input.lines.count >= fills.len();
            let chosen: Vec<Fill> =
                fills.iter().filter(|fill| fill.1 || has_room).map(|fill| fill.0).collect();
            mixed.extend(chosen.chunks(input.lines.count).map(round));
        }
        (alone.concat(), mixed)
    }

    /// A parameter can drive a stage that no input can without breaking another, as the weights of the
    /// values do in a block of attention.
    fn of_parameter(&self, tensor: usize, lines: Lines, domain: Domain) -> Vec<Round> {
        let size_for = |wanted| self.gauge.size_for(&[tensor], wanted, None);
        let round = |fill| Round {
            parts: vec![Part::new(tensor, lines, vec![fill])],
            background: Vec::new(),
            harshness: HARSH,
        };
        let fills = parameters::fills(domain, size_for, self.gauge.has_narrow_range());
        fills.into_iter().map(round).collect()
    }

    /// For attention on two inputs, a round in which the scores of each head's last query are all below
    /// a floor of a billion. That query sees every key, so a mask of -1e9 is not at stake.
    fn scores_past_a_billion(&self, graph: &Graph, node: usize) -> Option<Round> {
        /// A tenth either way stays between a billion and 2³¹/log₂e. A kernel that fuses the scaling
        /// with the subtraction of the maximum is then off by 2⁶⁴ at most, and divides that out again.
        const SCORE: f32 = 1.24e9;
        let Op::Attention(dims) = graph.nodes[node].op else { return None };
        let [query, key] = [0, 1].map(|position| {
            let operand = graph.nodes[node].operands[position];
            let is_only_for_this = graph.readers()[operand] == [node];
            self.inputs
                .iter()
                .find(|input| is_only_for_this && graph.tensor_of(operand) == Some(input.tensor))
        });
        let (query, key) = query.zip(key).filter(|_| !self.is_narrow && dims.scale > 0.0)?;
        // With one term, and a power of two in it, a product is exact in any order.
        let size = (SCORE / dims.scale).log2().ceil().exp2();
        Some(Round {
            parts: vec![query.part(vec![query.domain.lone_in_last_line(dims.q_len, -size)?])],
            background: vec![key.part(vec![key.domain.around(SCORE / dims.scale / size)?])],
            harshness: HARSH,
        })
    }

    /// Rounds in which every input has the same family.
    fn of_all(&self) -> Vec<Round> {
        let all: Vec<usize> = self.inputs.iter().map(|input| input.tensor).collect();
        let round = |fill: &dyn Fn(Domain) -> Option<Fill>| {
            let parts = self.inputs.iter().map(|input| Some(input.part(vec![fill(input.domain)?])));
            Some(Round {
                parts: parts.collect::<Option<_>>()?,
                background: Vec::new(),
                harshness: HARSH,
            })
        };
        let tiny = if self.gauge.has_narrow_range() { 1.0 / 32.0 } else { TINY[0] };
        let rounds = [
            round(&|domain| domain.large(self.gauge.size_for(&all, LARGE[3], None)?)),
            round(&|domain| domain.high(self.gauge.size_for(&all, LARGE[3], Some(&[]))?)),
            round(&|domain| domain.low(self.gauge.size_for(&all, LARGE[3], Some(&[]))?)),
            round(&|domain| domain.tiny(tiny)),
            round(&|domain| domain.tiny(TINY[1]).filter(|_| !self.gauge.has_narrow_range())),
            round(&Domain::zeros),
            round(&Domain::ties),
        ];
        rounds.into_iter().flatten().filter(|_| all.len() > 1).collect()
    }

    /// A spike at more places of each input that a maximum is taken over.
    fn sweeps(&self) -> Vec<Round> {
        let searched = self.inputs.iter().filter(|input| {
            self.has_maximum && (input.lines.share_places || self.inputs.len() == 1)
        });
        let of_input = |input: &Input| -> Vec<Round> {
            let round = |number| {
                let size = self.gauge.size_for(&[input.tensor], LARGE[2], None)?;
                let parts = vec![input.part(vec![input.domain.spike(Place::Sweep(number), size)?])];
                Some(Round { parts, background: self.positive_others(input), harshness: HARSH })
            };
            (0..input.lines.sweeps().min(MOST_SWEEPS)).filter_map(round).collect()
        };
        searched.flat_map(of_input).collect()
    }
}
