//! The right answers for a workspace's contents, and which of them are kept.

use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Probe, Workspace};
use crate::problem::Definition;
use crate::random::Random;
use crate::reference::black_box::{self, Baseline, Harshness, Question};
use crate::reference::{Answer, Coverage, Evaluator, long_sums};
use crate::{Precision, Result, Role};

/// What a kernel has declared, and so what it is held to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Standard {
    pub precision: Option<Precision>,
    /// Infinite if there is none.
    pub input_limit: f32,
}

/// How much is known of the tolerance of a reference whose insides are unknown. Each step takes more
/// of its calls and can only widen the tolerance, so it waits until a kernel fails without it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Outputs,
    Nudged,
    /// Nudged, and with the fan-in measured.
    Counted,
}

/// What a dump of harsh inputs carries, so that they are judged again as they were.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Replay {
    pub seed: u64,
    pub harshness: Option<Harshness>,
    /// Whether they are those of [`Probe::Countable`].
    pub is_countable: bool,
}

struct Known {
    probe: Probe,
    standard: Standard,
    depth: Depth,
    answers: Option<Rc<[Answer]>>,
}

/// Right answers, kept so that a second kernel or a second look need not compute them again.
#[derive(Default)]
pub(crate) struct Answers {
    known: Vec<Known>,
    baseline: Option<Baseline>,
    fan_in: Vec<f64>,
    /// For a search, where hundreds of kernels meet the same probes.
    pub outlive_their_probe: bool,
}

impl Answers {
    /// The most that a search keeps of the families' answers. Later rounds are computed each time.
    const MOST_BYTES: usize = 256 << 20;
    /// Two arms may differ in their standards.
    const MOST_STANDARDS: usize = 2;

    pub(super) fn forget_all(&mut self) {
        *self = Self { outlive_their_probe: self.outlive_their_probe, ..Self::default() };
    }

    /// Drops what will not be needed again, before an answer for `probe` is computed.
    fn make_room(&mut self, probe: Probe, standard: Standard) {
        let (mut bytes, mut seen) = (0, Vec::new());
        self.known.retain(|known| {
            seen.push(known.probe);
            let is_surplus =
                seen.iter().filter(|probe| **probe == known.probe).count() > Self::MOST_STANDARDS;
            let is_wanted = match known.probe {
                _ if known.probe == probe => known.standard != standard,
                // Samples are taken on these contents, and compared.
                Probe::First => true,
                Probe::Countable | Probe::Fresh(0) if self.outlive_their_probe => true,
                Probe::Fresh(_) => probe == Probe::First,
                _ => {
                    bytes += known
                        .answers
                        .iter()
                        .flat_map(|all| all.iter())
                        .map(Answer::bytes)
                        .sum::<usize>();
                    self.outlive_their_probe && bytes <= Self::MOST_BYTES
                }
            };
            is_wanted && !is_surplus
        });
    }
}

impl Workspace {
    /// One for each output, or none if the problem has no reference. It is `None` if the present
    /// contents prove nothing.
    pub(crate) fn answers(
        &mut self,
        standard: Standard,
        depth: Depth,
    ) -> Result<Option<Rc<[Answer]>>> {
        let depth = if self.can_be_nudged() { depth } else { Depth::Outputs };
        let is_wanted = |known: &&Known| {
            (known.probe, known.standard) == (self.probe, standard) && known.depth >= depth
        };
        if let Some(known) = self.answers.known.iter().find(is_wanted) {
            return Ok(known.answers.clone());
        }
        self.answers.make_room(self.probe, standard);
        let answers: Option<Rc<[Answer]>> = self.compute(standard.precision, depth)?.map(Rc::from);
        // Once the fan-in on plain inputs is known, every answer uses it.
        let is_counted = depth == Depth::Nudged
            && !self.answers.fan_in.is_empty()
            && self.replay().harshness.is_none();
        let depth = if is_counted { Depth::Counted } else { depth };
        self.answers.known.push(Known {
            probe: self.probe,
            standard,
            depth,
            answers: answers.clone(),
        });
        Ok(answers)
    }

    /// Whether a greater [`Depth`] can change the answers.
    pub(super) fn can_be_nudged(&self) -> bool {
        matches!(self.problem.definition, Definition::Function(_) | Definition::Kernel { .. })
            && !self.replay().is_countable
    }

    /// All that is special about the present contents.
    pub(crate) fn replay(&self) -> Replay {
        // Only a graph's inputs ever change from those that the user gave.
        let is_given = self.probe == Probe::First || self.problem.graph().is_none();
        self.problem.replay.filter(|_| is_given).unwrap_or(Replay {
            seed: self.seed,
            harshness: self.round.as_ref().and_then(|round| round.harshness),
            is_countable: self.probe == Probe::Countable,
        })
    }

    fn compute(
        &mut self,
        precision: Option<Precision>,
        depth: Depth,
    ) -> Result<Option<Vec<Answer>>> {
        let Replay { seed, harshness, is_countable } = self.replay();
        let mut random = Random::new(self.seed, &[self.probe.number(), u64::MAX]);
        if let Some(graph) = self.problem.graph() {
            // Later plain checks only look for a change of behaviour.
            let budget_ns = if self.probe == Probe::First { Coverage::FIRST_NS } else { 2e7 };
            let coverage =
                self.round.as_ref().map_or(Coverage::Within(budget_ns), |round| round.coverage());
            let evaluator = Evaluator::new(graph, &self.contents, precision, harshness.is_some());
            return Ok(Some(vec![Answer::Near(evaluator.expected(coverage, &mut random))]));
        }
        if is_countable {
            return long_sums::answers(&self.problem, &self.contents, precision).map(Some);
        }
        if harshness.is_some() && self.answers.baseline.is_none() {
            let outputs = black_box::call(&self.problem, &self.plain_contents(seed))?;
            self.answers.baseline = Some(Baseline::new(&outputs));
        }
        if depth == Depth::Counted && self.answers.fan_in.is_empty() {
            let (plain, random) = (self.plain_contents(seed), Random::new(seed, &[u64::MAX]));
            self.answers.fan_in = black_box::fan_in(&self.problem, &plain, random)?;
        }
        let mut fan_in = self.answers.fan_in.clone();
        if depth == Depth::Counted && harshness.is_some() {
            // Harsh inputs may lengthen a sum, as when they stop a recurrence from forgetting.
            let own = black_box::fan_in(&self.problem, &self.contents, random.clone());
            fan_in
                .iter_mut()
                .zip(own.unwrap_or_default())
                .for_each(|(terms, own)| *terms = terms.max(own));
        }
        let question = Question {
            problem: &self.problem,
            contents: &self.contents,
            precision,
            fan_in: &fan_in,
            harsh: harshness.zip(self.answers.baseline.as_ref()),
        };
        let answers = question.answers((depth > Depth::Outputs).then_some(&mut random))?;
        let mut outputs =
            self.outputs().zip(answers.iter().flatten()).filter(|_| harshness.is_none());
        outputs.try_for_each(|(output, answer)| answer.ensure_defined(&output.spec.name))?;
        drop(outputs);
        Ok(answers)
    }

    /// The first contents, or for a dump of harsh inputs, the plain ones that those were made from.
    fn plain_contents(&self, seed: u64) -> Vec<Option<Arc<crate::Tensor>>> {
        if self.problem.replay.is_none_or(|replay| replay.harshness.is_none()) {
            return self.first.clone();
        }
        let plain = self.problem.tensors.iter().enumerate().map(|(index, spec)| {
            let is_read = spec.role != Role::Output;
            Probe::First.random(spec, index, seed).ok().filter(|_| is_read).map(Arc::new)
        });
        plain.collect()
    }
}
