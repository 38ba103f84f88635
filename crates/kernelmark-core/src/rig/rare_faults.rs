//! Faults that spoil one call in thousands, as a race does.
//!
//! Outputs are compared with ones that passed the check on the same contents, which costs little. Only
//! those that differ are judged, so a kernel that adds in another order on each call still passes.
//! A batch overwrites all but its last call's outputs, so single calls are made as well.

use std::time::{Duration, Instant};

use super::KernelArm;
use super::diagnosis::{Evidence, RACE_HELP};
use crate::check::Probe;
use crate::{Error, Result, Role};

/// The single calls after one check on new contents stop at this number, or after `BRIEF`.
const MOST_CALLS: u32 = 8192;
const BRIEF: Duration = Duration::from_millis(8);
/// If a time is to be reported they may go on for this long, provided that makes `WORTHWHILE` calls.
/// A slower kernel is timed a few calls at a time, so its samples show most of them anyway.
const LONG: Duration = Duration::from_millis(60);
const WORTHWHILE: u32 = 1024;
/// Inputs up to this size change between the calls. A race then shows even if all that it does is
/// read what the last call left.
const SMALL_INPUTS: usize = 256 << 10;
/// Looking at the samples' outputs takes at most a fifth of the time.
const SAMPLING_PER_LOOKING: u32 = 4;

#[derive(Default)]
pub(super) struct Watch {
    /// The outputs that passed on the first contents, and on the latest new ones.
    passed: [Option<(Probe, Vec<Vec<u8>>)>; 2],
    buffer: Vec<u8>,
    calling: Duration,
    sampling: Duration,
    looking: Duration,
    /// Whether the last look may have left the caches or the kernel's threads cold.
    pub has_disturbed: bool,
}

impl Watch {
    pub fn remember(&mut self, probe: Probe, outputs: Vec<Vec<u8>>) {
        self.passed[usize::from(probe != Probe::First)] = Some((probe, outputs));
    }

    /// Counts an untimed call that a look made necessary.
    pub fn charge(&mut self, time: Duration) {
        self.looking += time;
    }
}

impl KernelArm<'_> {
    /// Makes many single calls on the contents that have just passed, each of which took `call_time`.
    pub(super) fn call_many_times(
        &mut self,
        probe: Probe,
        call_time: Duration,
    ) -> Result<Result<()>> {
        // A process that was started only for a few more samples has had no first check.
        let is_wanted = self.watch.passed[0].is_some() && self.watch.calling < 2 * LONG;
        if !is_wanted || call_time > BRIEF || !self.can_be_judged() {
            return Ok(Ok(()));
        }
        let input_bytes: usize = {
            let problem = &self.workspace.borrow().problem;
            let inputs = problem.tensors.iter().filter(|spec| spec.role == Role::Input);
            inputs.map(|spec| spec.bytes() * self.bindings.len()).sum()
        };
        let (start, mut calls) = (Instant::now(), 0);
        let is_timed = probe != Probe::Fresh(0);
        // A check alone, of which a search makes hundreds, takes half as many.
        let (most_calls, brief) =
            if is_timed { (MOST_CALLS, BRIEF) } else { (MOST_CALLS / 2, BRIEF / 2) };
        self.resume();
        loop {
            let elapsed = start.elapsed();
            let is_worthwhile = is_timed && elapsed < LONG && elapsed * WORTHWHILE < LONG * calls;
            if calls == most_calls || (elapsed >= brief && !is_worthwhile) {
                break;
            }
            calls += 1;
            if input_bytes <= SMALL_INPUTS {
                let turn = if calls.is_multiple_of(2) { probe } else { Probe::First };
                self.workspace.borrow_mut().load(turn, self.standard)?;
            } else {
                self.workspace.borrow().upload(Role::is_written)?;
            }
            self.time(0, 1, false)?;
            if let Err(error) = self.compare_outputs(0)? {
                let error =
                    self.explain(rare(error, format!("on call {calls} of a series")), None, 0)?;
                self.workspace.borrow().reset()?;
                return Ok(Err(error));
            }
        }
        self.watch.calling += start.elapsed();
        let mut workspace = self.workspace.borrow_mut();
        let damage = workspace.ensure_untouched();
        if damage.is_err() {
            workspace.reset()?;
        }
        workspace.load(probe, self.standard)?;
        Ok(damage.map_err(|error| error.at("in a series of calls")))
    }

    /// Compares what the last of a sample's calls left, as often as the time allows. `is_comparable` is
    /// false if that call built on the outputs of others.
    pub(super) fn look_at_sample(
        &mut self,
        copy: usize,
        time: Duration,
        is_comparable: bool,
    ) -> Result<()> {
        self.watch.sampling += time;
        let is_due = SAMPLING_PER_LOOKING * self.watch.looking <= self.watch.sampling;
        if !(is_comparable && is_due && self.can_be_judged()) {
            return Ok(());
        }
        let start = Instant::now();
        let verdict = self.compare_outputs(copy)?;
        self.watch.looking += start.elapsed();
        self.watch.has_disturbed = 100 * start.elapsed() > time;
        // Damage to the inputs may be the other arm's doing, which the next inspection sorts out.
        match verdict {
            Err(error) if self.workspace.borrow().ensure_untouched().is_ok() => {
                Err(rare(error, "during the timed calls"))
            }
            _ => {
                self.evidence = None;
                Ok(())
            }
        }
    }

    fn can_be_judged(&self) -> bool {
        self.workspace.borrow().problem.has_reference()
    }

    /// The verdict on the outputs of one copy, if any have passed on the present contents.
    fn compare_outputs(&mut self, copy: usize) -> Result<Result<()>> {
        let (mut workspace, Watch { passed, buffer, .. }) =
            (self.workspace.borrow_mut(), &mut self.watch);
        let Some((_, right)) = passed.iter().flatten().find(|passed| passed.0 == workspace.probe)
        else {
            return Ok(Ok(()));
        };
        let mut is_same = true;
        for (output, right) in workspace.outputs().zip(right) {
            is_same &= output.holds(copy, right, buffer)?;
        }
        if is_same {
            return Ok(Ok(()));
        }
        let outputs = workspace.read_outputs(copy)?;
        let verdict = match workspace.judge(&outputs, self.standard)?.1 {
            Ok(()) => workspace.against_earlier(&outputs, right, self.standard)?,
            wrong => wrong,
        };
        self.evidence = verdict.is_err().then(|| Evidence::of(&workspace, outputs));
        Ok(verdict)
    }
}

fn rare(error: Error, when: impl std::fmt::Display) -> Error {
    error.at(format!("it was right before, and wrong {when}")).with_help(RACE_HELP)
}
