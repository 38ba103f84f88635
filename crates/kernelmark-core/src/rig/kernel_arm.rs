//! A prepared kernel as an arm. Checks and samples go through the same launch and the same timer.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::{Rig, name_before};
use crate::arm::{Arm, Audit, Checked, Traits};
use crate::check::{Probe, Workspace};
use crate::clock::HostTimer;
use crate::device::{Binding, Cache, Device, GpuPeak, Kernel, Launch, OutInit, Timer, Timing};
use crate::{Error, ErrorKind, Precision, Result, Role, Tensor};

pub struct KernelArm<'a> {
    pub(super) device: &'a dyn Device,
    pub(super) workspace: Rc<RefCell<Workspace>>,
    pub(super) cache: Cache,
    pub(super) threads: usize,
    pub(super) warnings: Vec<String>,
    pub(super) precision: Option<Precision>,
    pub(super) out_init: OutInit,
    pub(super) has_scratch: bool,
    pub(super) launch: Box<dyn Launch + 'a>,
    /// A hash of each set of outputs that passed a check.
    pub(super) right_outputs: Vec<u64>,
    /// Whether it is so much quicker on its own output that no timed call may follow another.
    needs_restoring: bool,
    /// Its own among the rig's arms.
    number: usize,
    timer: Box<dyn Timer + 'a>,
    /// Unusable readings so far, until the timer has given one good one.
    strikes: Option<u32>,
    /// By the host's clock, over those readings.
    quickest_call_ns: f64,
    /// In end-to-end timing, the host's side of the copies that are inside the clock.
    transfers: Option<Transfers>,
    pub(super) bindings: Vec<Vec<Binding>>,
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
        let (device, mut workspace) = (rig.device, rig.workspace.borrow_mut());
        let scratch = kernel.scratch(&workspace.problem)?;
        crate::tensor::validate(&[workspace.problem.tensors(), &scratch].concat())?;
        let bindings = workspace.lend(device, &scratch)?;
        Ok(Self {
            device,
            workspace: Rc::clone(&rig.workspace),
            cache: rig.cache,
            threads: kernel.threads(),
            warnings: Vec::new(),
            precision: kernel.precision().map(Precision::validate).transpose()?,
            out_init: kernel.out_init(),
            has_scratch: !scratch.is_empty(),
            right_outputs: Vec::new(),
            needs_restoring: false,
            number: rig.arms.replace(rig.arms.get() + 1),
            launch: kernel.prepare(device, &workspace.problem, &bindings)?,
            timer: if rig.timing == Timing::Kernel { device.timer() } else { host_timer(device) },
            strikes: Some(0),
            quickest_call_ns: f64::INFINITY,
            transfers: (rig.timing == Timing::EndToEnd).then(Transfers::default),
            bindings,
        })
    }

    /// See [`Launch::detail`].
    pub fn detail(&self) -> Option<String> {
        self.launch.detail()
    }

    /// The first inputs, and the outputs that one call makes of them, right or wrong. In place, the
    /// contents before the call are named by [`name_before`].
    pub fn tensors_of_one_call(&mut self) -> Result<Vec<(String, Tensor)>> {
        self.take_over()?;
        self.workspace.borrow_mut().load(Probe::First)?;
        self.resume();
        self.time(0, 1, false)?;
        let workspace = self.workspace.borrow();
        let name = |index: usize| match &workspace.problem.tensors[index] {
            spec if spec.role.is_written() => name_before(&spec.name),
            spec => spec.name.clone(),
        };
        let inputs = workspace.contents().map(|(index, tensor)| (name(index), tensor.clone()));
        let names = workspace.outputs().map(|output| output.spec.name.clone());
        Ok(inputs.chain(names.zip(workspace.decode(&workspace.read_outputs(0)?)?)).collect())
    }

    /// The outputs for another rig's contents, for a kernel that is that rig's reference.
    pub fn outputs_for(&mut self, contents: &[Option<Arc<Tensor>>]) -> Result<Vec<Tensor>> {
        self.take_over()?;
        self.workspace.borrow_mut().load_contents(contents)?;
        self.resume();
        self.launch.launch(0)?;
        self.device.synchronize()?;
        self.launch.rest();
        let workspace = self.workspace.borrow();
        let outputs = workspace.read_outputs(0)?;
        let tensors = workspace.decode(&outputs)?;
        workspace.ensure_complete(&tensors, &outputs).map(|()| tensors)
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
        let Self { launch, bindings, .. } = self;
        let mut copies = (0..bindings.len()).cycle().skip(first).take(calls as usize);
        self.timer.time(&mut || match self.transfers.as_mut().filter(|_| with_transfers) {
            None if bindings.len() == 1 => launch.repeat(0, calls),
            None => copies.try_for_each(|copy| launch.launch(copy)),
            Some(Transfers { uploads, readback }) => copies.try_for_each(|copy| {
                let tensors = &bindings[copy];
                uploads.iter().try_for_each(|(index, bytes)| {
                    tensors[*index].buffer.write(tensors[*index].offset, bytes)
                })?;
                launch.launch(copy)?;
                readback.iter_mut().try_for_each(|(index, bytes)| {
                    tensors[*index].buffer.read(tensors[*index].offset, bytes)
                })
            }),
        })
    }

    pub(super) fn resume(&mut self) {
        self.launch.resume();
    }

    pub(super) fn evict_if_cold(&mut self) -> Result<()> {
        let caveat = if self.cache == Cache::Cold { self.device.evict_caches()? } else { None };
        let caveat = caveat.filter(|caveat| !self.warnings.contains(caveat));
        self.warnings.extend(caveat);
        Ok(())
    }

    /// Makes the workspace as this kernel wants it. Returns whether another had it before.
    pub(super) fn take_over(&self) -> Result<bool> {
        let mut workspace = self.workspace.borrow_mut();
        if workspace.user.replace(self.number) == Some(self.number) {
            return Ok(false);
        }
        workspace.out_init = self.out_init;
        if self.has_scratch {
            workspace.clear_scratch()?;
        }
        Ok(true)
    }

    /// Whether each call builds on what the last left in the outputs.
    fn accumulates(&self) -> bool {
        self.out_init == OutInit::Zero || self.workspace.borrow().problem.is_in_place()
    }

    /// Gives a kernel that accumulates its starting values back.
    fn restore(&self) -> Result<()> {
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
        let mut odd_values = |calls| -> Result<usize> {
            self.restore()?;
            self.time(0, calls, false)?;
            let workspace = self.workspace.borrow();
            let outputs = workspace.decode(&workspace.read_outputs(0)?)?;
            let values = outputs.iter().flat_map(Tensor::values);
            Ok(values.filter(|value| !value.is_finite() || value.is_subnormal()).count())
        };
        // With room for the untimed call that may come before the batch.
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
        }
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        self.check_one_call(probe)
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
        let reloaded = self.workspace.borrow_mut().load_for_timing()?;
        if reloaded || after_switch || self.strikes.is_some() {
            self.stage_transfers();
        }
        self.restore()?;
        self.resume();
        if after_switch && self.cache == Cache::Warm {
            // The first call after another kernel can take nearly twice the steady time.
            self.time(0, 1, true)?;
            if self.needs_restoring {
                self.restore()?;
            }
        }
        self.evict_if_cold()?;
        let start = Instant::now();
        let reading = self.time(0, calls, true)?;
        self.judge_timer(reading, calls, start.elapsed().as_nanos() as f64);
        Ok(reading)
    }

    fn take_readings(&mut self) -> Option<GpuPeak> {
        self.device.take_peak_readings()
    }

    fn usable_batch(&mut self, mut calls: u64) -> Result<u64> {
        let is_uploaded_anew = self.transfers.is_some() && self.out_init != OutInit::Zero;
        let accumulates = self.accumulates() && !is_uploaded_anew && self.cache == Cache::Warm;
        if accumulates && !self.needs_restoring && self.is_quicker_on_its_own_output()? {
            self.needs_restoring = true;
            self.warnings.push("it is far quicker on its own output, so each call was timed alone, on restored contents".to_owned());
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

    fn audit(&mut self, median_ns: f64) -> Result<Audit> {
        self.take_over()?;
        self.ensure_no_replay()?;
        self.ensure_works_in_a_loop(median_ns)?;
        self.launch.rest();
        self.warnings.extend(self.timer.take_warnings());
        Ok(Audit {
            ceiling: self.ceiling(median_ns)?,
            warnings: std::mem::take(&mut self.warnings),
        })
    }
}
