//! What one call left in a workspace, against all that is known of the right answer.

use super::guarded::UNWRITTEN;
use super::judge::Judge;
use super::{Depth, Probe, Standard, Workspace};
use crate::device::OutInit;
use crate::problem::Definition;
use crate::record::{Check, CheckKind};
use crate::reference::{Answer, TOLERANCE};
use crate::{Error, ErrorKind, Result, Tensor};

impl Workspace {
    /// Judges `outputs`. The figures come back even when the result is wrong.
    pub(crate) fn judge(
        &mut self,
        outputs: &[Vec<u8>],
        standard: Standard,
    ) -> Result<(Check, Result<()>)> {
        let tensors = self.decode(outputs)?;
        let mut check = Check::new(CheckKind::Guards);
        let (check, verdict) = match self.find_gaps(&tensors, outputs, &mut check) {
            Ok(()) if tensors.is_empty() => (check, Ok(())),
            Ok(()) => self.judge_values(&tensors, standard)?,
            Err(error) if self.problem.has_reference() => {
                (Check { kind: CheckKind::Full, ..check }, Err(error))
            }
            Err(error) => (check, Err(error)),
        };
        Ok((check, verdict.map_err(|error| error.at(self.describe_contents()))))
    }

    /// Such as `on the first inputs (seed 7)`.
    pub(crate) fn describe_contents(&self) -> String {
        match &self.round {
            Some(round) => format!("on {} (seed {})", round.describe(&self.problem), self.seed),
            None => format!("on {} (seed {})", self.probe, self.seed),
        }
    }

    /// Confirms that all of the outputs were written, and nothing else.
    pub(crate) fn ensure_complete(&self, tensors: &[Tensor], outputs: &[Vec<u8>]) -> Result<()> {
        self.find_gaps(tensors, outputs, &mut Check::new(CheckKind::Guards))
    }

    fn find_gaps(&self, tensors: &[Tensor], outputs: &[Vec<u8>], check: &mut Check) -> Result<()> {
        self.ensure_untouched()?;
        let all = self.outputs().zip(tensors).zip(outputs);
        all.filter(|_| self.out_init == OutInit::Nan).try_for_each(|((place, tensor), bytes)| {
            let is_as_filled =
                |bytes: &[u8]| bytes.as_chunks().0.iter().all(|half| *half == UNWRITTEN);
            let (judge, size) = (Judge::new(&place.spec.name, tensor), tensor.dtype().size());
            if tensor.dtype().is_integer() {
                // Any one integer may rightly equal the filling.
                let is_untouched = bytes.len() >= 8 && is_as_filled(bytes);
                return judge.all_written(|_| is_untouched, check);
            }
            let is_unwritten = |index: usize| {
                tensor.values()[index].is_nan() && is_as_filled(&bytes[index * size..][..size])
            };
            judge.all_written(is_unwritten, check)
        })
    }

    fn judge_values(
        &mut self,
        tensors: &[Tensor],
        standard: Standard,
    ) -> Result<(Check, Result<()>)> {
        let mut judged = self.against_answers(tensors, standard, Depth::Outputs)?;
        for depth in [Depth::Nudged, Depth::Counted] {
            if judged.1.is_err() && self.can_be_nudged() {
                judged = self.against_answers(tensors, standard, depth)?;
            }
        }
        let (mut check, Err(mut error)) = judged else {
            return self.against_given(tensors, standard, judged.0);
        };
        if self.replay().is_countable {
            error =
                error.with_help("a term is dropped or counted twice; check the ends of the loops");
        } else if let Some(help) = self.round.as_ref().and_then(|round| round.help(&self.problem)) {
            error = error.with_help(help);
        } else if self.problem.flops == 0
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

    pub(super) fn against_answers(
        &mut self,
        tensors: &[Tensor],
        standard: Standard,
        depth: Depth,
    ) -> Result<(Check, Result<()>)> {
        let answers = self.answers(standard, depth)?.unwrap_or_default();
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
        let answers = self.answers(standard, Depth::Nudged)?.unwrap_or_default();
        let mut all = self.problem.outputs().zip(tensors).zip(answers.iter());
        let verdict = all.try_for_each(|((index, tensor), answer)| {
            let judge = Judge::new(&self.problem.tensors[index].name, tensor);
            let given = self.problem.expected.get(&index);
            given.map_or(Ok(()), |given| judge.against_file(answer, given, &mut check))
        });
        Ok((check, verdict))
    }

    /// Whether outputs that are all zeros would pass on the present contents.
    pub(crate) fn accepts_zeros(&mut self, standard: Standard) -> Result<bool> {
        /// A larger problem is not run again on nudged inputs for this alone.
        const SMALL: u64 = 1 << 22;
        let is_small = self.problem.flops.max(self.problem.working_set()) < SMALL;
        let accepts = |answer: &Answer| match answer {
            Answer::Near(expected) => expected.elements().all(|(_, right)| {
                right.value.is_nan() || right.value.abs() <= TOLERANCE * right.unit
            }),
            Answer::Whole(spans) => spans.iter().all(|span| Judge::admits(*span, 0)),
        };
        let answers =
            self.answers(standard, if is_small { Depth::Nudged } else { Depth::Outputs })?;
        Ok(answers.is_none_or(|answers| !answers.is_empty() && answers.iter().all(accepts)))
    }

    /// Holds `outputs` to `earlier` ones that passed on the same contents, where the answer is known
    /// only in part. They may differ by the widest tolerance of any element that is known.
    pub(crate) fn against_earlier(
        &mut self,
        outputs: &[Vec<u8>],
        earlier: &[Vec<u8>],
        standard: Standard,
    ) -> Result<Result<()>> {
        let answers = self.answers(standard, Depth::Outputs)?.unwrap_or_default();
        let ([Answer::Near(expected)], false) = (&answers[..], self.problem.graph().is_none())
        else {
            return Ok(Ok(()));
        };
        // The user's own rows may differ in size, so that a few say nothing of the others.
        if expected.kind == CheckKind::Full || !self.problem.given.is_empty() {
            return Ok(Ok(()));
        }
        let unit = expected.elements().fold(0.0, |widest: f64, (_, right)| widest.max(right.unit));
        let (outputs, earlier) = (self.decode(outputs)?, self.decode(earlier)?);
        let verdict = Judge::new("out", &outputs[0]).against_earlier(&earlier[0], 2.0 * unit);
        Ok(verdict.map_err(|error| error.at(self.describe_contents())))
    }
}
