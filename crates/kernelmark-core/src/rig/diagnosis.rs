//! More calls of a kernel that has failed, to say what is wrong with it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checking::Call;
use super::{KernelArm, name_before};
use crate::check::{Probe, Replay, Standard, Workspace};
use crate::{Error, Precision, Result, Tensor};

/// No new call starts after this long, so that a slow kernel is found wrong and not out of time.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) const RACE_HELP: &str =
    "look for a race, a missing barrier, or memory that is read before it is written";

/// The tensors of a call that failed.
pub(super) struct Evidence {
    contents: Vec<Option<Arc<Tensor>>>,
    outputs: Vec<Vec<u8>>,
    replay: Replay,
}

impl Evidence {
    pub fn of(workspace: &Workspace, outputs: Vec<Vec<u8>>) -> Self {
        Self { contents: workspace.contents.clone(), outputs, replay: workspace.replay() }
    }

    /// In place, the contents before the call are named by [`name_before`].
    pub fn named(&self, workspace: &Workspace) -> Result<Vec<(String, Tensor)>> {
        let inputs =
            workspace.problem.tensors.iter().zip(&self.contents).filter_map(|(spec, tensor)| {
                let name = if spec.role.is_written() {
                    name_before(&spec.name)
                } else {
                    spec.name.clone()
                };
                Some((name, tensor.as_deref()?.clone()))
            });
        let names = workspace.outputs().map(|output| output.spec.name.clone());
        Ok(inputs.chain(names.zip(workspace.decode(&self.outputs)?)).collect())
    }
}

/// What `--dump` saves of a call that failed.
pub struct Failure {
    /// The inputs, and the wrong outputs.
    pub tensors: Vec<(String, Tensor)>,
    /// For [`Problem::replay`](crate::Problem::replay).
    pub note: String,
}

impl KernelArm<'_> {
    /// The call that the arm's error is about, if it failed a check.
    pub fn failure(&self) -> Result<Option<Failure>> {
        let Some(evidence) = &self.evidence else { return Ok(None) };
        let note = serde_json::to_string(&evidence.replay).unwrap_or_default();
        Ok(Some(Failure { tensors: evidence.named(&self.workspace.borrow())?, note }))
    }

    /// The failing call that tells the most, given this one.
    pub(super) fn diagnose(
        &mut self,
        probe: Probe,
        mut call: Call,
        start: Instant,
    ) -> Result<Call> {
        match probe {
            Probe::First if call.is_tidy => {
                if let Some(lower) = self.lower_precision(&call.outputs, start)? {
                    call.verdict = call.verdict.map_err(|error| advise(lower, error));
                }
                Ok(call)
            }
            Probe::Family(number) if start.elapsed() < PATIENCE => self.blame(number, call, start),
            _ => Ok(call),
        }
    }

    /// Finds out whether a failure on harsh inputs is due to them, and to which family.
    fn blame(&mut self, number: u32, mut call: Call, start: Instant) -> Result<Call> {
        let again = self.checked_call(Probe::Family(number), self.standard)?;
        if again.is_some_and(|again| again.verdict.is_ok()) {
            let place = "one call was wrong, and the next on the same inputs was right";
            call.verdict = call.verdict.map_err(|error| error.at(place).with_help(RACE_HELP));
            return Ok(call);
        }
        // A kernel that has stopped working fails on plain inputs too.
        let alone = self.workspace.borrow_mut().plan(self.standard).parts_of(number);
        let probes = [Probe::Fresh(0)].into_iter().chain(alone.into_iter().map(Probe::Family));
        for probe in probes.take_while(|_| start.elapsed() < PATIENCE) {
            if let Some(other) =
                self.checked_call(probe, self.standard)?.filter(|call| call.verdict.is_err())
            {
                return Ok(other);
            }
        }
        Ok(call)
    }

    /// The finest precision that the errors look like, and under which the kernel would pass every
    /// family as well. A dropped term hides in the tolerance of bf16 on plain inputs, but not there.
    fn lower_precision(
        &mut self,
        outputs: &[Vec<u8>],
        start: Instant,
    ) -> Result<Option<Precision>> {
        let likely = self.workspace.borrow_mut().likely_precisions(outputs, self.standard)?;
        'precisions: for lower in likely {
            let standard = Standard { precision: Some(lower), ..self.standard };
            let rounds = self.workspace.borrow_mut().plan(standard).scheduled;
            for probe in Probe::Large.expand(rounds) {
                let is_late = start.elapsed() > PATIENCE;
                if is_late
                    || self.checked_call(probe, standard)?.is_some_and(|call| call.verdict.is_err())
                {
                    continue 'precisions;
                }
            }
            return Ok(Some(lower));
        }
        Ok(None)
    }
}

fn advise(lower: Precision, error: Error) -> Error {
    let (loss, value) = match lower {
        Precision::Relative(_) => (format!("by about {lower} of each value"), lower.to_string()),
        _ => (format!("as if by rounding to {lower}"), format!("\"{lower}\"")),
    };
    error.at(format!("precision is lost, {loss}")).with_help(format!(
        "look for a narrow type or an approximation; if it is meant, declare it, as with `precision = {value}`"
    ))
}
