//! What one call left in a workspace, against all that is known of the right answer.

use std::rc::Rc;

use super::guarded::UNWRITTEN;
use super::judge::Judge;
use super::{Probe, Workspace};
use crate::device::OutInit;
use crate::problem::Definition;
use crate::random::Random;
use crate::record::{Check, CheckKind};
use crate::reference::{self, Answer, Effort, long_sums};
use crate::{DType, Error, ErrorKind, Precision, Result, Tensor};

/// What a kernel is held to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Standard {
    pub precision: Option<Precision>,
    /// See [`Effort::measures_sensitivity`].
    is_thorough: bool,
}

impl Standard {
    pub fn new(precision: Option<Precision>) -> Self {
        Self { precision, is_thorough: false }
    }
}

/// Right answers, kept so that a second kernel need not compute them again.
#[derive(Default)]
pub(crate) struct Answers {
    known: Vec<(Probe, Standard, Rc<[Answer]>)>,
    /// For a search, where hundreds of kernels meet the same few probes.
    pub outlive_their_probe: bool,
}

impl Answers {
    pub(super) fn forget(&mut self) {
        self.known.retain(|(probe, ..)| {
            self.outlive_their_probe && Probe::WITHOUT_TIMING.contains(probe)
        });
    }
}

impl Workspace {
    /// Judges `outputs`. The figures come back even when the result is wrong.
    pub(crate) fn judge(
        &mut self,
        outputs: &[Vec<u8>],
        standard: Standard,
    ) -> Result<(Check, Result<()>)> {
        let tensors = self.decode(outputs)?;
        let kind = CheckKind::Guards;
        let (check, verdict) = match self.ensure_complete(&tensors, outputs) {
            Ok(()) if tensors.is_empty() => (Check::new(kind), Ok(())),
            Ok(()) => self.judge_values(&tensors, standard)?,
            Err(error) if self.problem.has_reference() => (Check::new(CheckKind::Full), Err(error)),
            Err(error) => (Check::new(kind), Err(error)),
        };
        Ok((
            check,
            verdict.map_err(|error| error.at(format!("on {} (seed {})", self.probe, self.seed))),
        ))
    }

    /// Confirms that all of the outputs were written, and nothing else.
    pub(crate) fn ensure_complete(&self, tensors: &[Tensor], outputs: &[Vec<u8>]) -> Result<()> {
        self.ensure_untouched()?;
        let all = self.outputs().zip(tensors).zip(outputs);
        all.filter(|_| self.out_init == OutInit::Nan).try_for_each(|((place, tensor), bytes)| {
            let is_as_filled =
                |bytes: &[u8]| bytes.as_chunks().0.iter().all(|half| *half == UNWRITTEN);
            let (judge, size) = (Judge::new(&place.spec.name, tensor), tensor.dtype().size());
            if tensor.dtype().is_integer() {
                // Any one integer may rightly equal the filling.
                let is_untouched = bytes.len() >= 8 && is_as_filled(bytes);
                return judge.all_written(|_| is_untouched);
            }
            judge.all_written(|index| {
                tensor.values()[index].is_nan() && is_as_filled(&bytes[index * size..][..size])
            })
        })
    }

    fn judge_values(
        &mut self,
        tensors: &[Tensor],
        mut standard: Standard,
    ) -> Result<(Check, Result<()>)> {
        let mut judged = self.against_answers(tensors, standard)?;
        let is_exact = self.probe == Probe::Countable;
        if judged.1.is_err()
            && !is_exact
            && matches!(self.problem.definition, Definition::Kernel { .. })
        {
            standard.is_thorough = true;
            judged = self.against_answers(tensors, standard)?;
        }
        let (mut check, Err(mut error)) = judged else {
            return self.against_given(tensors, standard, judged.0);
        };
        if is_exact {
            error =
                error.with_help("a term is dropped or counted twice; check the ends of the loops");
        } else if let Some(lower) = self.passing_precision(tensors, standard)? {
            let (loss, value) = match lower {
                Precision::Relative(_) => {
                    (format!("by about {lower} of each value"), lower.to_string())
                }
                _ => (format!("as if by rounding to {lower}"), format!("\"{lower}\"")),
            };
            let help = format!(
                "look for a narrow type, an approximation or a dropped term; if it is meant, declare it, as with `precision = {value}`"
            );
            error = error.at(format!("precision is lost, {loss}")).with_help(help);
        }
        if self.problem.flops == 0
            && !is_exact
            && check.worst_over_tolerance < 1000.0
            && !tensors.iter().any(|out| out.dtype().is_integer())
        {
            let help = format!(
                "{}. If it sums many terms, give its `flops`, which widen the tolerance",
                error.help().unwrap_or_default()
            );
            error = error.with_help(help);
        }
        if let Definition::Kernel { peer: Some(peer), .. } = &self.problem.definition {
            check.kind = CheckKind::Peer;
            let message = format!(
                "it disagrees with {peer}, and no reference says which is right; taking that one's word, {}",
                error.message()
            );
            error = Error::new(ErrorKind::Suspect, message)
                .with_help("name a plain kernel as the `reference` in the header");
        }
        Ok((check, Err(error)))
    }

    /// The finest declared precision under which these outputs would pass. Few outputs cannot tell
    /// rounding from a mistake.
    fn passing_precision(
        &mut self,
        tensors: &[Tensor],
        standard: Standard,
    ) -> Result<Option<Precision>> {
        const FEWEST: usize = 64;
        let is_telling = standard.precision.is_none()
            && tensors.iter().all(|out| out.dtype() == DType::F32 && out.values().len() >= FEWEST)
            && self
                .problem
                .tensors
                .iter()
                .all(|spec| spec.dtype == DType::F32 || spec.dtype.is_integer());
        let mut finest = None;
        for lower in
            [Precision::Bf16, Precision::F16, Precision::Relative(1e-4), Precision::Relative(1e-5)]
        {
            if !is_telling
                || self
                    .against_answers(tensors, Standard { precision: Some(lower), ..standard })?
                    .1
                    .is_err()
            {
                break;
            }
            finest = Some(lower);
        }
        Ok(finest)
    }

    fn against_answers(
        &mut self,
        tensors: &[Tensor],
        standard: Standard,
    ) -> Result<(Check, Result<()>)> {
        let answers = self.answers(standard)?;
        let is_peer = matches!(self.problem.definition, Definition::Kernel { peer: Some(_), .. });
        let kind = answers.first().map_or(CheckKind::Guards, Answer::kind);
        let mut check = Check::new(if is_peer { CheckKind::Peer } else { kind });
        let mut all = self.outputs().zip(tensors).zip(answers.iter());
        let verdict = all.try_for_each(|((place, tensor), answer)| {
            Judge::new(&place.spec.name, tensor).against_reference(answer, &mut check)
        });
        Ok((check, verdict))
    }

    /// Holds a kernel that agrees with the reference to the user's own outputs as well.
    fn against_given(
        &mut self,
        tensors: &[Tensor],
        standard: Standard,
        mut check: Check,
    ) -> Result<(Check, Result<()>)> {
        let is_the_reference = matches!(self.problem.definition, Definition::Unknown);
        if self.probe != Probe::First || self.problem.expected.is_empty() || is_the_reference {
            return Ok((check, Ok(())));
        }
        let answers = self.answers(Standard { is_thorough: true, ..standard })?;
        let mut all = self.problem.outputs().zip(tensors).zip(answers.iter());
        let verdict = all.try_for_each(|((index, tensor), answer)| {
            let judge = Judge::new(&self.problem.tensors[index].name, tensor);
            let given = self.problem.expected.get(&index);
            given.map_or(Ok(()), |given| judge.against_file(answer, given, &mut check))
        });
        Ok((check, verdict))
    }

    /// One for each output, or none if the problem has no reference.
    pub(crate) fn answers(&mut self, standard: Standard) -> Result<Rc<[Answer]>> {
        let mut known = self.answers.known.iter();
        if let Some(known) = known.find(|known| (known.0, known.1) == (self.probe, standard)) {
            return Ok(Rc::clone(&known.2));
        }
        // The first check is the thorough one. Later ones look for a change of behaviour.
        let budget_ns = match self.probe {
            Probe::First => 1e9,
            Probe::Large | Probe::Small | Probe::Countable => 1e8,
            Probe::Fresh(_) => 2e7,
        };
        let effort = Effort { budget_ns, measures_sensitivity: standard.is_thorough };
        let mut random = Random::new(self.seed, &[self.probe.number(), u64::MAX]);
        if !self.answers.outlive_their_probe {
            self.answers.known.clear();
        }
        if self.probe == Probe::Countable {
            let answers: Rc<[Answer]> =
                long_sums::answers(&self.problem, &self.contents, standard.precision)?.into();
            self.answers.known.push((self.probe, standard, Rc::clone(&answers)));
            return Ok(answers);
        }
        let answers: Rc<[Answer]> = reference::answers(
            &self.problem,
            &self.contents,
            standard.precision,
            effort,
            &mut random,
        )?
        .into();
        // A graph is undefined only where the user's own inputs make it so.
        let mut outputs =
            self.outputs().zip(answers.iter()).filter(|_| self.problem.graph().is_none());
        outputs.try_for_each(|(output, answer)| answer.ensure_defined(&output.spec.name))?;
        drop(outputs);
        self.answers.known.push((self.probe, standard, Rc::clone(&answers)));
        Ok(answers)
    }
}
