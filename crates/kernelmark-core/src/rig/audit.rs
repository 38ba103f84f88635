//! Times that are too good to be true.

use super::KernelArm;
use crate::arm::Arm;
use crate::device::{Binding, Cache, Ceiling, OutInit, Workload};
use crate::measurement::median;
use crate::units::time;
use crate::{DType, Error, ErrorKind, Precision, Result, Role, Tensor};

/// A noisy neighbour can halve a measured ceiling, so only a wider margin accuses.
const PAST_THE_CEILING: f64 = 3.0;
/// Branch prediction on repeated data explains less than this.
const SLOWER_WHEN_FRESH: f64 = 5.0;
const REPLAY_TRIALS: usize = 8;

impl KernelArm<'_> {
    /// The ceiling for this work, unless the kernel beats what the whole device can do.
    pub(super) fn ceiling(&mut self, median_ns: f64) -> Result<Option<Ceiling>> {
        let workspace = self.workspace.borrow();
        let problem = &workspace.problem;
        if problem.flops == 0 && problem.bytes == 0 {
            return Ok(None);
        }
        let working_set =
            if problem.tensors.is_empty() { problem.bytes } else { problem.working_set() };
        let work = Workload {
            threads: self.threads,
            working_set,
            written: problem.outputs().map(|out| problem.tensors[out].bytes() as u64).sum(),
            is_in_place: problem.is_in_place(),
            cache: self.cache,
            precision: self.standard.precision,
            dtype: match self.standard.precision {
                Some(Precision::Int8) => DType::I8,
                Some(Precision::Bf16) => DType::BF16,
                _ => problem.arithmetic_dtype(),
            },
        };
        let ceiling = self.device.ceiling(&work).unwrap_or_else(|error| {
            let remedy = error.help().map(|help| format!("; {help}")).unwrap_or_default();
            self.warnings.push(format!("no ceiling was measured: {}{remedy}", error.message()));
            None
        });
        // Only a graph is known to need every byte of its tensors: a gather does not.
        let bytes = if problem.graph().is_some() { problem.bytes } else { 0 };
        let impossible_under_ns = |ceiling: &Ceiling| {
            // The ceiling is of floating point, which packed integers outrun.
            let is_packed = |dtype: DType| dtype.is_integer() || dtype.has_blocks();
            let is_floating = self.standard.precision != Some(Precision::Int8)
                && !problem.tensors.iter().any(|tensor| is_packed(tensor.dtype));
            let flops = if ceiling.covers_matrix_units && is_floating { problem.flops } else { 0 };
            let (arithmetic, traffic) = ceiling.least_ns(flops, bytes);
            Some(arithmetic.max(traffic) / ceiling.headroom)
                .filter(|least| *least > PAST_THE_CEILING * median_ns)
        };
        // Confirmed against warm ceilings, in case eviction left some of the data behind.
        let warm = Workload { cache: Cache::Warm, ..work };
        let again = || impossible_under_ns(&self.device.ceiling(&warm).ok()??);
        match ceiling
            .as_ref()
            .and_then(impossible_under_ns)
            .and_then(|_| again())
            .and_then(|_| again())
        {
            None => Ok(ceiling),
            Some(least) => {
                let message = format!(
                    "a call took {}, but the whole device needs at least {} for this work",
                    time(median_ns),
                    time(least)
                );
                Err(Error::new(ErrorKind::Suspect, message).with_help("do the work on every call, finish it before returning, and check the FLOP count"))
            }
        }
    }

    /// Catches host code whose work the device's clock would miss. It needs loaded inputs, and spoils
    /// the outputs. Returns whether it made any call.
    pub(super) fn ensure_keeps_to_its_stream(&mut self) -> Result<bool> {
        if self.keeps_to_its_stream || !self.launch.picks_its_own_streams() {
            return Ok(false);
        }
        if self.device.misses_work_of(&mut || self.launch.launch(0))? {
            let message = "it leaves work running on another stream, where the clock would miss it";
            return Err(Error::new(ErrorKind::Suspect, message).with_help(
                "launch on the stream that the argument \"stream\" gives, or make that stream wait for the others before returning",
            ));
        }
        self.keeps_to_its_stream = true;
        Ok(true)
    }

    /// Catches a kernel that remembers its answer, and so is timed doing nothing.
    pub(super) fn ensure_no_replay(&mut self) -> Result<()> {
        let noise_ns = 20.0 * self.traits().step_ns;
        let (mut fresh, mut repeated) = (f64::INFINITY, Vec::new());
        for trial in 1..=REPLAY_TRIALS {
            let Some((on_fresh, on_repeat)) = self.fresh_and_repeat(trial)? else { break };
            fresh = fresh.min(on_fresh);
            repeated.push(on_repeat);
            let repeat = median(&repeated);
            if fresh < SLOWER_WHEN_FRESH * repeat + noise_ns {
                break;
            }
            if trial == REPLAY_TRIALS {
                let message = format!(
                    "a call on new contents takes {}, but a repeat only {}",
                    time(fresh),
                    time(repeat)
                );
                return Err(Error::new(ErrorKind::Suspect, message).with_help(
                    "compute the result on every call; a remembered one is not the kernel's time",
                ));
            }
        }
        self.workspace.borrow().upload(|role| role != Role::Parameter)
    }

    /// One call on contents never seen before, and one on the same again with its result in place.
    /// Every byte is written before both, so that they find the caches alike.
    fn fresh_and_repeat(&mut self, shift: usize) -> Result<Option<(f64, f64)>> {
        self.workspace.borrow().upload(Role::is_written)?;
        if !self.write_shifted(shift)? {
            return Ok(None);
        }
        self.resume();
        self.evict_if_cold()?;
        let fresh = self.time(0, 1, false)?;
        let results = self.workspace.borrow().read_outputs(0)?;
        let workspace = self.workspace.borrow();
        workspace.upload(Role::is_written)?;
        for (output, result) in workspace.outputs().zip(&results) {
            if output.spec.role == Role::Output && self.out_init != OutInit::Zero {
                output.write(result)?;
            }
        }
        drop(workspace);
        self.write_shifted(shift)?;
        // Waking threads may give up the core, so both calls must follow that or neither.
        self.resume();
        self.evict_if_cold()?;
        Ok(fresh.zip(self.time(0, 1, false)?))
    }

    /// Rotates each input by `shift` elements, which makes new contents at no cost. Returns whether
    /// there was any input to rotate.
    fn write_shifted(&self, shift: usize) -> Result<bool> {
        let workspace = self.workspace.borrow();
        let problem = &workspace.problem;
        // The user's own whole numbers may be offsets or lengths, which only make sense in order.
        let is_free = |index: usize, tensor: &Tensor| {
            let is_whole = || tensor.values().iter().all(|value| value.fract() == 0.0);
            let is_bound = problem.graph().is_none() && problem.given.contains_key(&index);
            problem.tensors[index].role != Role::Parameter && !(is_bound && is_whole())
        };
        let mut any = false;
        for (index, tensor) in
            workspace.contents().filter(|(index, tensor)| is_free(*index, tensor))
        {
            let bytes = tensor.bytes();
            let (head, tail) = bytes.split_at(shift * tensor.dtype().size() % bytes.len());
            for Binding { buffer, offset, .. } in workspace.homes_of(index).map(|it| it.binding(0))
            {
                buffer.write(offset, tail)?;
                buffer.write(offset + tail.len(), head)?;
            }
            any = true;
        }
        Ok(any)
    }
}
