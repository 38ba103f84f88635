//! A prepared kernel as an arm. Checks and samples go through the same launch and the same timer.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Rig;
use super::cold::ColdCopies;
use super::diagnosis::Evidence;
use super::parameters::Reads;
use super::rare_faults::Watch;
use crate::arm::{Arm, Audit, Checked, Traits};
use crate::check::{Probe, Standard, Workspace};
use crate::clock::HostTimer;
use crate::device::{
    Binding, Cache, Device, GpuPeak, Kernel, Launch, OutInit, ThreadPool, Timer, Timing,
};
use crate::leftovers::Leftovers;
use crate::{Error, ErrorKind, Result, Role, Tensor};

/// Refilling the caches is a small part of a call this long, and an untimed call before each sample
/// would halve the number of pairs.
const WARMS_ITSELF: Duration = Duration::from_millis(8);

pub struct KernelArm<'a> {
    pub(super) device: &'a dyn Device,
    pub(super) kernel: &'a dyn Kernel,
    pub(super) workspace: Rc<RefCell<Workspace>>,
    pub(super) cache: Cache,
    pub(super) cold_copies: Rc<Cell<ColdCopies>>,
    pub(super) threads: usize,
    pub(super) warnings: Vec<String>,
    pub(super) standard: Standard,
    /// How many rounds of the input families it meets.
    family_rounds: u32,
    pub(super) out_init: OutInit,
    in_place: Option<[usize; 2]>,
    /// Whether its work is known to stay on the timed stream.
    pub(super) keeps_to_its_stream: bool,
    pub(super) has_scratch: bool,
    pub(super) launch: Box<dyn Launch + 'a>,
    /// A hash of each set of outputs that passed a check.
    pub(super) right_outputs: Vec<u64>,
    /// Whether outputs that are all zeros would have passed every check so far.
    pub(super) accepts_zeros: bool,
    /// The quickest of its checked calls.
    pub(super) quickest_check: Option<Duration>,
    pub(super) reads: Reads,
    pub(super) watch: Watch,
    pub(super) evidence: Option<Evidence>,
    /// Whether it is so much quicker on its own output that no timed call may follow another.
    needs_restoring: bool,
    /// Its own among the rig's arms.
    number: usize,
    timer: Box<dyn Timer + 'a>,
    /// Unusable readings so far, until the timer has given one good one.
    strikes: Option<u32>,
    /// By the host's clock, over those readings.
    quickest_call_ns: f64,
    /// The length of one call of the last sample.
    last_call: Option<Duration>,
    /// In end-to-end timing, the host's side of the copies that are inside the clock.
    pub(super) transfers: Option<Transfers>,
    pub(super) bindings: Vec<Vec<Binding>>,
    leftovers: Leftovers<Box<dyn Launch + 'a>>,
}

/// By tensor.
#[derive(Default)]
pub(super) struct Transfers {
    uploads: Vec<(usize, Vec<u8>)>,
    readback: Vec<(usize, Vec<u8>)>,
}

fn host_timer<'a>(device: &'a dyn Device) -> Box<dyn Timer + 'a> {
    Box::new(HostTimer::new(|| device.synchronize()))
}

impl<'a> KernelArm<'a> {
    pub(super) fn new(rig: &Rig<'a>, kernel: &'a dyn Kernel) -> Result<Self> {
        let standard = rig.admit(kernel)?;
        let (device, mut workspace) = (rig.device, rig.workspace.borrow_mut());
        let scratch = kernel.scratch(&workspace.problem)?;
        crate::tensor::validate(&[workspace.problem.tensors(), &scratch].concat())?;
        let bindings = workspace.lend(device, &scratch)?;
        let in_place = kernel.in_place(&workspace.problem)?;
        Ok(Self {
            device,
            kernel,
            workspace: Rc::clone(&rig.workspace),
            cache: rig.cache,
            cold_copies: Rc::clone(&rig.cold_copies),
            threads: kernel.threads(),
            warnings: Vec::new(),
            standard,
            family_rounds: workspace.plan(standard).scheduled,
            // Like a kernel that adds into zeros, one that works in place needs its output restored.
            out_init: if in_place.is_some() { OutInit::Zero } else { kernel.out_init() },
            in_place,
            keeps_to_its_stream: false,
            has_scratch: !scratch.is_empty(),
            right_outputs: Vec::new(),
            accepts_zeros: true,
            quickest_check: None,
            reads: Reads::default(),
            watch: Watch::default(),
            evidence: None,
            needs_restoring: false,
            number: rig.arms.replace(rig.arms.get() + 1),
            launch: kernel.prepare(device, &workspace.problem, &bindings)?,
            timer: if rig.timing == Timing::Kernel { device.timer() } else { host_timer(device) },
            strikes: Some(0),
            quickest_call_ns: f64::INFINITY,
            last_call: None,
            transfers: (rig.timing == Timing::EndToEnd).then(Transfers::default),
            bindings,
            leftovers: Leftovers::default(),
        })
    }

    /// See [`Launch::detail`].
    pub fn detail(&self) -> Option<String> {
        self.launch.detail()
    }

    /// The first inputs, and the outputs that one call makes of them, right or wrong.
    pub fn tensors_of_one_call(&mut self) -> Result<Vec<(String, Tensor)>> {
        self.take_over()?;
        self.workspace.borrow_mut().load(Probe::First, self.standard)?;
        self.resume();
        self.time(0, 1, false)?;
        let workspace = self.workspace.borrow();
        Evidence::of(&workspace, workspace.read_outputs(0)?).named(&workspace)
    }

    /// The outputs for another rig's contents, for a kernel that is that rig's reference.
    pub fn outputs_for(&mut self, contents: &[Option<Arc<Tensor>>]) -> Result<Vec<Tensor>> {
        self.take_over()?;
        self.workspace.borrow_mut().load_contents(contents)?;
        self.resume();
        self.launch.stage_inputs()?;
        self.launch.launch(0)?;
        self.device.synchronize()?;
        self.launch.collect_outputs(0)?;
        self.launch.rest();
        let workspace = self.workspace.borrow();
        let outputs = workspace.read_outputs(0)?;
        let tensors = workspace.decode(&outputs)?;
        let verdict = workspace.ensure_complete(&tensors, &outputs);
        if verdict.is_err() {
            // An overrun on one set of harsh inputs must not spoil the answers to the next.
            workspace.reset()?;
        }
        verdict.map(|()| tensors)
    }

    /// Takes the workspace's present contents as what end-to-end calls upload.
    pub(super) fn stage_transfers(&mut self) {
        let (Some(transfers), workspace) = (&mut self.transfers, self.workspace.borrow()) else {
            return;
        };
        let specs = &workspace.problem.tensors;
        let inputs =
            workspace.contents().filter(|(index, _)| specs[*index].role != Role::Parameter);
        transfers.uploads =
            inputs.map(|(index, tensor)| (index, tensor.bytes().into_owned())).collect();
        // Not zeros, which would leave the pages untouched until the clock is running.
        transfers.readback =
            workspace.problem.outputs().map(|out| (out, vec![1; specs[out].bytes()])).collect();
    }

    /// Times `calls` calls, from copy `first` on, with nothing but them inside the clock.
    pub(super) fn time(
        &mut self,
        first: usize,
        calls: u64,
        with_transfers: bool,
    ) -> Result<Option<f64>> {
        self.cold_copies.take();
        let Self { launch, bindings, .. } = self;
        launch.stage_inputs()?;
        let mut copies = (0..bindings.len()).cycle().skip(first).take(calls as usize);
        let used = copies.clone().take(bindings.len());
        let is_read_back = with_transfers && self.transfers.is_some();
        let reading =
            self.timer.time(&mut || match self.transfers.as_mut().filter(|_| with_transfers) {
                None if bindings.len() == 1 => launch.repeat(0, calls),
                None => copies.try_for_each(|copy| launch.launch(copy)),
                Some(Transfers { uploads, readback }) => copies.try_for_each(|copy| {
                    let tensors = &bindings[copy];
                    uploads.iter().try_for_each(|(index, bytes)| {
                        tensors[*index].buffer.write(tensors[*index].offset, bytes)
                    })?;
                    launch.launch(copy)?;
                    launch.collect_outputs(copy)?;
                    readback.iter_mut().try_for_each(|(index, bytes)| {
                        tensors[*index].buffer.read(tensors[*index].offset, bytes)
                    })
                }),
            })?;
        used.filter(|_| !is_read_back).try_for_each(|copy| launch.collect_outputs(copy))?;
        Ok(reading)
    }

    pub(super) fn resume(&mut self) {
        self.launch.resume();
    }

    /// Makes the workspace as this kernel wants it. Returns whether another had it before.
    pub(super) fn take_over(&self) -> Result<bool> {
        let mut workspace = self.workspace.borrow_mut();
        if workspace.user.replace(self.number) == Some(self.number) {
            return Ok(false);
        }
        (workspace.out_init, workspace.in_place) = (self.out_init, self.in_place);
        if self.has_scratch {
            workspace.fill_scratch([0; 2])?;
        }
        Ok(true)
    }

    /// Whether each call builds on what the last left in the outputs.
    fn accumulates(&self) -> bool {
        self.out_init == OutInit::Zero || self.workspace.borrow().problem.is_in_place()
    }

    /// Gives a kernel that accumulates its starting values back.
    pub(super) fn restore(&self) -> Result<()> {
        self.take_over()?;
        let is_zeroed = |role| role == Role::Output && self.out_init == OutInit::Zero;
        self.workspace.borrow().upload(|role| role == Role::InOut || is_zeroed(role))
    }

    /// Moves to the host's clock if the device's has only ever failed, on work long enough for it.
    ///
    /// A coarse clock rightly reads zero on short work, which a preempted host mistakes for long.
    /// So the quickest call so far is the measure, and only very long work is believed at once.
    fn judge_timer(&mut self, reading: Option<f64>, calls: u64, host_ns: f64) {
        const LONGER_THAN_A_PREEMPTION_NS: f64 = 5e7;
        let Some(strikes) = self.strikes else { return };
        self.quickest_call_ns = self.quickest_call_ns.min(host_ns / calls as f64);
        let work_ns = self.quickest_call_ns * calls as f64;
        let strikes = if work_ns > 10.0 * self.timer.step_ns() { strikes + 1 } else { 0 };
        self.strikes = reading.is_none().then_some(strikes);
        let enough = if work_ns > LONGER_THAN_A_PREEMPTION_NS { 3 } else { 8 };
        if self.strikes.is_some_and(|strikes| strikes >= enough) {
            self.timer = host_timer(self.device);
            self.warnings.push("the device's clock gave no usable reading, so these times are by the host's and include submission".to_owned());
        }
    }

    /// As a sort is, honestly, and a kernel that returns when it finds its work done.
    fn is_quicker_on_its_own_output(&mut self) -> Result<bool> {
        const TRIALS: usize = 5;
        const FAR_QUICKER: f64 = 3.0;
        let (mut first, mut second) = (f64::INFINITY, f64::INFINITY);
        self.resume();
        for _ in 0..TRIALS {
            self.restore()?;
            first = first.min(self.time(0, 1, false)?.unwrap_or(0.0));
            second = second.min(self.time(0, 1, false)?.unwrap_or(0.0));
            if first < FAR_QUICKER * second + 20.0 * self.timer.step_ns() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a batch leaves `out` with no more infinite, NaN or subnormal values than one call.
    fn batch_stays_ordinary(&mut self, calls: u64) -> Result<bool> {
        self.resume();
        let mut odd_values = |calls| -> Result<usize> {
            self.restore()?;
            self.time(0, calls, false)?;
            let workspace = self.workspace.borrow();
            let outputs = workspace.decode(&workspace.read_outputs(0)?)?;
            let values = outputs.iter().flat_map(Tensor::values);
            Ok(values.filter(|value| !value.is_finite() || value.is_subnormal()).count())
        };
        // With room for the untimed call that may follow the batch.
        Ok(odd_values(calls + 1)? <= odd_values(1)?)
    }
}

impl Arm for KernelArm<'_> {
    fn traits(&self) -> Traits {
        Traits {
            clock: self.timer.clock(),
            step_ns: self.timer.step_ns(),
            cache: self.cache,
            max_calls: if self.cache == Cache::Cold {
                self.bindings.len() as u64
            } else {
                u64::MAX
            },
            ramp: self.device.info().ramp,
            is_renewable: false,
            family_rounds: self.family_rounds,
        }
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        self.check_probe(probe)
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        let workspace = self.workspace.borrow();
        match workspace.ensure_untouched() {
            Err(damage) if damage.kind() == ErrorKind::Wrong => {
                workspace.reset().map(|()| Some(damage))
            }
            other => other.map(|()| None),
        }
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        let reloaded = self.workspace.borrow_mut().load_for_timing(self.standard)?;
        if reloaded || after_switch || self.strikes.is_some() {
            self.stage_transfers();
        }
        self.take_over()?;
        let after_look = std::mem::take(&mut self.watch.has_disturbed);
        let warms_up = (after_switch || after_look)
            && self.cache == Cache::Warm
            && self.last_call.is_none_or(|call| call < WARMS_ITSELF);
        if warms_up {
            if self.needs_restoring {
                self.restore()?;
            }
            self.resume();
            // The first call after another kernel can take nearly twice the steady time.
            let start = Instant::now();
            self.time(0, 1, true)?;
            if !after_switch {
                self.watch.charge(start.elapsed());
            }
        }
        let cold_copy = self.claim_cold_copies(calls)?;
        // This comes last, so that samples find the caches alike with or without an untimed call.
        if cold_copy.is_none() && self.accumulates() {
            self.restore()?;
        }
        if !warms_up || self.accumulates() {
            self.resume();
        }
        let first = cold_copy.map_or_else(|| self.evict_if_cold().map(|()| 0), Ok)?;
        let start = Instant::now();
        let reading = self.time(first, calls, true)?;
        let (time, copies) = (start.elapsed(), self.bindings.len() as u64);
        if cold_copy.is_some() {
            self.cold_copies.set(ColdCopies::From(first + calls as usize));
        }
        self.judge_timer(reading, calls, time.as_nanos() as f64);
        self.last_call = Some(time.div_f64(calls.max(1) as f64));
        let is_only_call = calls <= copies;
        let last_copy = first + (calls.saturating_sub(1) % copies) as usize;
        self.look_at_sample(last_copy, time, is_only_call || !self.accumulates())?;
        Ok(reading)
    }

    fn take_readings(&mut self) -> Option<GpuPeak> {
        self.device.take_peak_readings()
    }

    fn usable_batch(&mut self, mut calls: u64) -> Result<u64> {
        self.cold_copies.take();
        let is_uploaded_anew = self.transfers.is_some() && self.out_init != OutInit::Zero;
        let accumulates = self.accumulates() && !is_uploaded_anew && self.cache == Cache::Warm;
        if accumulates && !self.needs_restoring && self.is_quicker_on_its_own_output()? {
            self.needs_restoring = true;
            self.warnings.push("it runs far quicker on data that it has already processed, so each call was timed alone, on fresh inputs".to_owned());
        }
        if self.needs_restoring {
            return Ok(1);
        }
        while accumulates && calls > 1 && !self.batch_stays_ordinary(calls)? {
            calls /= 2;
        }
        Ok(calls)
    }

    fn rest(&mut self) -> Result<()> {
        self.launch.rest();
        Ok(())
    }

    fn thread_pool(&self) -> Option<ThreadPool> {
        self.launch.thread_pool()
    }

    fn hand_over(&mut self) -> Result<()> {
        self.launch.hand_over();
        Ok(())
    }

    fn share_next_eviction(&mut self) -> Result<u64> {
        self.ready_copies()
    }

    fn can_relocate(&self) -> bool {
        self.launch.can_relocate()
    }

    fn relocate(&mut self, call_ns: f64) -> Result<()> {
        /// Loading a kernel's code again makes it forget its static state, which a longer one is
        /// likelier to rely on.
        const LONGEST_CALL_TO_MOVE_CODE_NS: f64 = 1.5e5;
        let is_short = call_ns < LONGEST_CALL_TO_MOVE_CODE_NS;
        let Some(moved) = self.launch.relocated(is_short) else { return Ok(()) };
        let old = std::mem::replace(&mut self.launch, moved);
        // A long kernel may have large temporaries, whose pages are new each time in any case.
        if is_short {
            self.leftovers.keep(old);
        }
        if self.cache == Cache::Cold {
            // A warm sample starts with an untimed call, which touches the new pages. A cold one does not.
            self.restore()?;
            self.resume();
            self.time(0, 1, false)?;
            self.launch.rest();
        }
        Ok(())
    }

    fn audit(&mut self, median_ns: f64) -> Result<Audit> {
        self.take_over()?;
        self.ensure_no_replay()?;
        self.ensure_works_in_a_loop(median_ns)?;
        self.launch.rest();
        self.warnings.extend(self.timer.take_warnings().into_iter().chain(self.launch.caveats()));
        Ok(Audit {
            ceiling: self.ceiling(median_ns)?,
            warnings: std::mem::take(&mut self.warnings),
        })
    }
}
