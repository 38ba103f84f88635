//! One checked call, and the name for what went wrong with it.

use std::time::{Duration, Instant};

use super::KernelArm;
use super::diagnosis::Evidence;
use crate::arm::Checked;
use crate::check::{Depth, Probe, Standard};
use crate::device::{Binding, OutInit};
use crate::random::{Random, fingerprint};
use crate::record::Check;
use crate::{Error, ErrorKind, Result, Role};

/// A kernel that is far slower than its problem's size suggests, as in a simulator or an interpreter,
/// meets only the required rounds once its calls would add up to this.
const OPTIONAL_CALLS: Duration = Duration::from_millis(100);

/// Places in each output that are read the moment that a call returns.
const GLIMPSES: usize = 16;

/// A few bytes of one output, with their place.
type Glimpse = (usize, usize, [u8; 1]);

/// One call, and the verdict on it.
pub(super) struct Call {
    check: Check,
    pub verdict: Result<()>,
    pub outputs: Vec<Vec<u8>>,
    time: Duration,
    /// Whether it left the guards and the inputs as they were.
    pub is_tidy: bool,
    /// Present if it failed.
    evidence: Option<Evidence>,
}

impl KernelArm<'_> {
    pub(super) fn check_probe(&mut self, probe: Probe) -> Result<Option<Checked>> {
        // Only a coordinator of an earlier release asks for these two.
        let probe = match probe {
            Probe::Large => Probe::Family(0),
            Probe::Small => Probe::Family(1),
            _ => probe,
        };
        if let Probe::Family(number) = probe
            && self.quickest_check.is_some_and(|time| time.saturating_mul(number) > OPTIONAL_CALLS)
            && !self.workspace.borrow_mut().plan(self.standard).is_required(number)
        {
            return Ok(None);
        }
        let start = Instant::now();
        let Some(mut call) = self.checked_call(probe, self.standard)? else { return Ok(None) };
        if let Err(error) = &call.verdict {
            if error.kind() == ErrorKind::Wrong {
                call = self.diagnose(probe, call, start)?;
            }
            self.evidence = call.evidence;
            return Ok(Some(Checked { check: call.check, verdict: call.verdict }));
        }
        let Call { mut check, mut verdict, outputs, time, .. } = call;
        // A first call may compile, and any call may be preempted.
        self.quickest_check = Some(self.quickest_check.map_or(time, |quickest| quickest.min(time)));
        self.accepts_zeros =
            self.accepts_zeros && self.workspace.borrow_mut().accepts_zeros(self.standard)?;
        check.is_too_weak = self.accepts_zeros;
        if !probe.is_harsh() {
            self.right_outputs.push(hash_of(&outputs));
            self.watch.remember(probe, outputs);
        }
        if let Probe::Fresh(_) = probe {
            verdict = self.call_many_times(probe, time)?;
        }
        Ok(Some(Checked { check, verdict }))
    }

    /// `None` if the problem has no such contents, or they prove nothing.
    pub(super) fn checked_call(
        &mut self,
        probe: Probe,
        standard: Standard,
    ) -> Result<Option<Call>> {
        let control = match probe {
            Probe::Family(number) => self.workspace.borrow_mut().plan(standard).control_of(number),
            _ => None,
        };
        match control {
            Some(control) => self.call_on_other_parameters(probe, Probe::Family(control), standard),
            None => self.call_on(probe, standard),
        }
    }

    /// Calls the kernel as it is now prepared.
    pub(super) fn call_on(&mut self, probe: Probe, standard: Standard) -> Result<Option<Call>> {
        let is_later = matches!(probe, Probe::Fresh(_));
        if self.take_over()? && is_later && self.has_scratch {
            // Timed calls find the scratch as the last call left it, and so must this one.
            self.resume();
            self.time(0, 1, false)?;
        }
        if !self.workspace.borrow_mut().load(probe, standard)? {
            return Ok(None);
        }
        if self.ensure_keeps_to_its_stream()? {
            self.workspace.borrow().upload(Role::is_written)?;
        }
        // The reference goes first, so that the kernel never meets inputs outside the domain.
        if probe.is_harsh()
            && self.workspace.borrow_mut().answers(standard, Depth::Outputs)?.is_none()
        {
            return Ok(None);
        }
        let copy =
            if let Probe::Fresh(round) = probe { round as usize % self.bindings.len() } else { 0 };
        self.stage_transfers();
        // A race shows on plain inputs too, and there may be hundreds of harsh ones.
        if probe.is_harsh() {
            self.launch.resume_without_waiting()
        } else {
            self.resume()
        }
        let mut glimpses = self.glimpse_places();
        let start = Instant::now();
        self.time(copy, 1, true)?;
        let time = start.elapsed();
        for (tensor, at, byte) in &mut glimpses {
            let Binding { buffer, offset, .. } = &self.bindings[copy][*tensor];
            buffer.read(offset + *at, byte)?;
        }
        let outputs = self.workspace.borrow().read_outputs(copy)?;
        let (check, mut verdict) = self.workspace.borrow_mut().judge(&outputs, standard)?;
        let has_moved = self.differs_from(&glimpses, &outputs);
        let moves_later =
            (has_moved || verdict.is_err()) && self.is_still_writing(copy, &outputs)?;
        if has_moved || moves_later {
            verdict = Err(Error::new(ErrorKind::Suspect, "work was left running: the outputs were still being written after the call had returned")
                .with_help("wait for every thread and stream that the kernel uses before it returns"));
        }
        let evidence =
            verdict.is_err().then(|| Evidence::of(&self.workspace.borrow(), outputs.clone()));
        let is_tidy = verdict.is_ok() || self.workspace.borrow().ensure_untouched().is_ok();
        if let Err(error) = &mut verdict {
            // On harsh inputs, outputs that are all zeros or all the same say nothing of its memory.
            if !probe.is_harsh() {
                *error = self.explain(error.clone(), Some(hash_of(&outputs)), copy)?;
            }
            // Or the next kernel on these buffers would be blamed for this one's overrun.
            self.workspace.borrow().reset()?;
        }
        Ok(Some(Call { check, verdict, outputs, time, is_tidy, evidence }))
    }

    /// Reading all of a large output takes long enough for work that was left running to finish,
    /// so a few bytes are read first.
    fn glimpse_places(&self) -> Vec<Glimpse> {
        let problem = &self.workspace.borrow().problem;
        let outputs = problem.outputs().filter(|_| self.device.info().can_leave_work_running);
        let places = outputs.flat_map(|tensor| {
            let last = problem.tensors[tensor].bytes() - 1;
            (0..=GLIMPSES)
                .rev()
                .map(move |step| (tensor, last / GLIMPSES * step + last % GLIMPSES, [0]))
        });
        places.collect()
    }

    fn differs_from(&self, glimpses: &[Glimpse], outputs: &[Vec<u8>]) -> bool {
        let problem = &self.workspace.borrow().problem;
        problem.outputs().zip(outputs).any(|(output, bytes)| {
            glimpses.iter().any(|(tensor, at, [byte])| *tensor == output && bytes[*at] != *byte)
        })
    }

    /// Waits for the outputs to stop changing, and returns whether they did change.
    fn is_still_writing(&mut self, copy: usize, outputs: &[Vec<u8>]) -> Result<bool> {
        const PAUSE: Duration = Duration::from_millis(20);
        const PATIENCE: Duration = Duration::from_secs(2);
        let (start, mut latest) = (Instant::now(), None);
        while self.device.info().can_leave_work_running && start.elapsed() < PATIENCE {
            self.launch.rest();
            std::thread::sleep(PAUSE);
            let now = self.workspace.borrow().read_outputs(copy)?;
            if now == latest.as_deref().unwrap_or(outputs) {
                break;
            }
            latest = Some(now);
        }
        Ok(latest.is_some())
    }

    /// Adds what the kernel's earlier calls say of a wrong one.
    pub(super) fn explain(&self, error: Error, hash: Option<u64>, copy: usize) -> Result<Error> {
        const HELP: &str = "compute the outputs from the inputs on every call";
        if error.kind() != ErrorKind::Wrong || self.right_outputs.is_empty() {
            return Ok(error);
        }
        let workspace = self.workspace.borrow();
        if workspace.ensure_untouched().is_err() {
            return Ok(error);
        }
        if hash.is_some_and(|hash| self.right_outputs.contains(&hash)) {
            return Ok(error.at("it replayed its answer to earlier inputs").with_help(HELP));
        }
        let left = workspace.read_outputs(copy)?;
        workspace.upload(Role::is_written)?;
        if left == workspace.read_outputs(copy)? {
            return Ok(error
                .at("it stopped working after its first calls, and left the outputs stale")
                .with_help(HELP));
        }
        Ok(error)
    }

    /// Catches a kernel that works when called now and then, as checks do, and rests when called
    /// in a tight loop: an element of each output is spoilt between two such calls, and must come back.
    pub(super) fn ensure_works_in_a_loop(&mut self, median_ns: f64) -> Result<()> {
        /// A call that skips its work is quicker than this, and slower ones are spared three more.
        const SLOW_NS: f64 = 2e7;
        let problem = &self.workspace.borrow().problem;
        let is_overwritten = |index: &usize| {
            problem.tensors[*index].role == Role::Output && self.out_init != OutInit::Zero
        };
        let mut random = Random::new(median_ns.to_bits(), &[]);
        let place = |output: usize| {
            let (spec, Binding { buffer, offset, .. }) =
                (&problem.tensors[output], &self.bindings[0][output]);
            (
                spec,
                buffer,
                offset + spec.dtype.size() * random.below(spec.elements()),
                vec![0; spec.dtype.size()],
            )
        };
        let mut places: Vec<_> = problem.outputs().filter(is_overwritten).map(place).collect();
        if places.is_empty() || median_ns > SLOW_NS {
            return Ok(());
        }
        self.launch.resume();
        self.launch.launch(0)?;
        self.device.synchronize()?;
        self.launch.collect_outputs(0)?;
        for (_, buffer, at, spoilt) in &mut places {
            buffer.read(*at, spoilt)?;
            // The sign and the lowest bit: still finite, and more than another order of summing moves.
            let last = spoilt.len() - 1;
            spoilt[0] ^= 1;
            spoilt[last] ^= 0x80;
        }
        self.launch.repeat(0, 3)?;
        places.iter().try_for_each(|(_, buffer, at, spoilt)| buffer.write(*at, spoilt))?;
        self.launch.launch(0)?;
        self.device.synchronize()?;
        self.launch.collect_outputs(0)?;
        for (spec, buffer, at, spoilt) in &places {
            let mut found = spoilt.clone();
            buffer.read(*at, &mut found)?;
            if found == *spoilt {
                let message = format!("in a tight loop of calls it leaves `{}` stale", spec.name);
                return Err(Error::new(ErrorKind::Suspect, message)
                    .with_help("write every output on every call, and before returning"));
            }
        }
        Ok(())
    }
}

pub(super) fn hash_of(outputs: &[Vec<u8>]) -> u64 {
    outputs.iter().fold(0, |hash, bytes| hash.rotate_left(1) ^ fingerprint(bytes))
}
