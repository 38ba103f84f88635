//! Setting a problem up, preparing kernels on it, and checking and timing them.

use kernelmark_core::arm::Arm;
use kernelmark_core::check::Probe;
use kernelmark_core::device::{Cache, Device, Kernel};
use kernelmark_core::random::fresh_seed;
use kernelmark_core::record::{BenchResult, Entry, Finding};
use kernelmark_core::rig::{KernelArm, Rig};
use kernelmark_core::sampler::{self, Outcome, Race, Ranking, real_time};
use kernelmark_core::{BenchOptions, CompareOptions, Error, Problem, Result, Tensor};

use super::warnings::crowding_warning;
use super::{HazardProbe, Mode, Observed, Observer, Phase, Prober, UNOBSERVED};

/// Takes the named inputs and outputs of one call, and the note of its failure if it failed.
type Dump<'a> = &'a dyn Fn(&[(String, Tensor)], Option<&str>) -> Result<()>;

/// How to measure.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    pub mode: Mode,
    pub options: &'a BenchOptions,
    pub comparing: &'a CompareOptions,
    pub observer: Observer<'a>,
    /// It is used when there is one kernel.
    pub dump: Option<Dump<'a>>,
}

/// A kernel on its device, or the reason why one of the two cannot be had.
pub struct Competitor<'a> {
    /// Its result before anything has run.
    pub planned: BenchResult,
    pub found: Result<(&'a dyn Device, &'a dyn Kernel)>,
}

/// A prepared kernel, or the reason why it could not be prepared.
pub struct Entrant<A> {
    /// All that is known before the first check.
    pub result: BenchResult,
    pub arm: Result<A>,
}

pub struct Measured {
    pub entry: Entry,
    /// Why the first kernel that could not be prepared could not be. Its result says so too.
    pub unprepared: Option<Error>,
}

/// A problem's buffers on one device. Every kernel that is prepared on it gets the same ones.
pub struct Setup<'a> {
    device: &'a dyn Device,
    rig: Result<Rig<'a>>,
    cache: Cache,
    observer: Observer<'a>,
}

impl<'a> Setup<'a> {
    /// Prepares a kernel, and fills in what only the open device and the kernel know.
    pub fn prepare(
        &self,
        kernel: &'a dyn Kernel,
        mut result: BenchResult,
        side: usize,
    ) -> Entrant<Observed<'a, KernelArm<'a>>> {
        let info = self.device.info();
        (result.device, result.adapter) = (info.backend.clone(), Some(info.adapter.clone()));
        (result.kernel, result.threads) = (kernel.name().to_owned(), kernel.threads());
        result.cache = self.cache;
        let precision = self.rig().map_or(kernel.precision(), |rig| rig.precision_of(kernel));
        result.precision = precision.map(|precision| precision.to_string());
        (result.input_limit, result.assumes) = (kernel.input_limit(), kernel.assumes());
        result.warnings.extend(crowding_warning(result.threads));
        (self.observer)(Phase::Prepare, side);
        let arm = self.rig().and_then(|rig| rig.arm(kernel));
        result.detail = arm.as_ref().ok().and_then(KernelArm::detail);
        Entrant { result, arm: arm.map(|arm| Observed::new(arm, self.observer, side)) }
    }

    /// The buffers, unless they could not be made.
    pub fn rig(&self) -> Result<&Rig<'a>> {
        self.rig.as_ref().map_err(Clone::clone)
    }

    /// Runs a reference kernel now, so that its own crash is not blamed on `kernel`.
    pub fn try_reference(&self, kernel: &dyn Kernel, side: usize) -> Result<()> {
        (self.observer)(Phase::Reference, side);
        self.rig()?.try_reference(kernel.precision())
    }
}

impl<A> Entrant<A> {
    pub fn map<B>(self, change: impl FnOnce(A) -> B) -> Entrant<B> {
        Entrant { result: self.result, arm: self.arm.map(change) }
    }

    fn concluded(&self, outcome: Option<Outcome>) -> BenchResult {
        let mut result = self.result.clone();
        outcome.into_iter().for_each(|outcome| result.conclude(outcome));
        self.arm.as_ref().err().into_iter().for_each(|error| result.fail(error));
        result
    }
}

impl<'a> Method<'a> {
    pub fn new(mode: Mode, options: &'a BenchOptions, comparing: &'a CompareOptions) -> Self {
        Self { mode, options, comparing, observer: UNOBSERVED, dump: None }
    }

    /// The whole pipeline, for one kernel or for several to compare. Only a failed dump is an error.
    pub fn measure(&self, problem: &Problem, competitors: Vec<Competitor<'a>>) -> Result<Measured> {
        self.measure_then(problem, competitors, |measured, _| measured)
    }

    /// As [`measure`](Self::measure), but the kernels stay prepared for `then` to probe for hazards.
    pub fn measure_then<T>(
        &self,
        problem: &Problem,
        competitors: Vec<Competitor<'a>>,
        then: impl FnOnce(Measured, Prober) -> T,
    ) -> Result<T> {
        let (mut setups, mut entrants) = (Vec::<Setup>::new(), Vec::new());
        let mut unprepared = None;
        let kernels: Vec<_> =
            competitors.iter().filter_map(|it| Some(it.found.as_ref().ok()?.1)).collect();
        for (side, Competitor { planned, found }) in competitors.into_iter().enumerate() {
            let (device, kernel) = match found {
                Ok(found) => found,
                Err(error) => {
                    unprepared.get_or_insert_with(|| error.clone());
                    entrants.push(Entrant { result: planned, arm: Err(error) });
                    continue;
                }
            };
            // Kernels on one device share its buffers, so that their placement favours neither.
            let is_own = |setup: &Setup| std::ptr::addr_eq(setup.device, device);
            if !setups.iter().any(is_own) {
                let setup = self.set_up(device, problem);
                setup.rig.iter().for_each(|rig| rig.admit_all(kernels.iter().copied()));
                setups.push(setup);
            }
            let setup = setups.iter().find(|setup| is_own(setup)).expect("it was just added");
            let mut entrant = setup.prepare(kernel, planned, side);
            unprepared = unprepared.or_else(|| entrant.arm.as_ref().err().cloned());
            entrant.arm =
                entrant.arm.and_then(|arm| setup.try_reference(kernel, side).map(|()| arm));
            entrants.push(entrant);
        }
        if let (Some(dump), [Entrant { arm: Ok(arm), .. }]) = (self.dump, &mut entrants[..]) {
            // This comes first, so that there is a dump even if a later call crashes.
            dump(&arm.enter(Phase::Check).tensors_of_one_call()?, None)?;
        }
        let entry = self.sample(&mut entrants);
        if let (Some(dump), [Entrant { arm: Ok(arm), .. }]) = (self.dump, &mut entrants[..])
            && let Some(failure) = arm.enter(Phase::Check).failure()?
        {
            dump(&failure.tensors, Some(&failure.note))?;
        }
        let mut prober = |probe: HazardProbe| {
            let arm = entrants.get_mut(probe.side).and_then(|it| it.arm.as_mut().ok());
            arm.map_or(Ok(None), |arm| probe.run(arm))
        };
        Ok(then(Measured { entry, unprepared }, &mut prober))
    }

    pub fn set_up(&self, device: &'a dyn Device, problem: &Problem) -> Setup<'a> {
        Setup {
            device,
            rig: Rig::new(device, problem.clone(), self.options),
            cache: self.options.cache.unwrap_or(device.info().default_cache),
            observer: self.observer,
        }
    }

    /// Checks the entrants. Under [`Mode::Time`] it also times a single one, or compares several
    /// with the first. The entrants can be sampled again afterwards.
    pub fn sample<'e, A: Arm + 'e>(
        &self,
        entrants: impl IntoIterator<Item = &'e mut Entrant<A>>,
    ) -> Entry {
        let mut entrants: Vec<&mut Entrant<A>> = entrants.into_iter().collect();
        let mut results: Vec<_> = entrants.iter().map(|it| it.concluded(None)).collect();
        let mut findings = vec![Finding::default(); entrants.len() - 1];
        let mut standing: Vec<usize> =
            (0..entrants.len()).filter(|side| entrants[*side].arm.is_ok()).collect();
        loop {
            let is_compared = self.mode == Mode::Time && matches!(standing[..], [0, _, ..]);
            let chosen = entrants.iter_mut().enumerate().filter(|it| standing.contains(&it.0));
            let arms = chosen.filter_map(|(_, it)| Some(it.arm.as_mut().ok()? as &mut dyn Arm));
            let Ranking { outcomes, findings: found, places } = match is_compared {
                true => sampler::rank(arms.collect(), self.comparing, fresh_seed(), &real_time()),
                false => {
                    let outcomes = arms.map(|arm| self.sample_alone(arm, results.len())).collect();
                    Ranking { outcomes, findings: Vec::new(), places: Vec::new() }
                }
            };
            for (side, outcome) in standing.iter().zip(outcomes) {
                results[*side] = entrants[*side].concluded(Some(outcome));
            }
            standing.iter().skip(1).zip(found).for_each(|(side, it)| findings[side - 1] = it);
            for (side, place) in standing.iter().zip(&places).filter(|_| entrants.len() > 2) {
                results[*side].rank = Some(*place);
            }
            // One kernel's failure stops a comparison, so the others start again without it.
            let before = standing.len();
            standing.retain(|side| results[*side].reason.is_none());
            if standing.len() == before || !is_compared || !matches!(standing[..], [0, _, ..]) {
                return Entry::new(results, findings);
            }
        }
    }

    /// An arm whose partners have failed is still checked, so that its status is true.
    fn sample_alone(&self, arm: &mut dyn Arm, entrants: usize) -> Outcome {
        match self.mode {
            Mode::Time if entrants == 1 => sampler::measure(arm, self.options, &real_time()),
            Mode::Once => sampler::check(arm, [Probe::First]),
            Mode::Time | Mode::Check => sampler::check(arm, Probe::WITHOUT_TIMING),
        }
    }

    /// Checks a challenger, and takes just enough pairs to see whether it has lost to `leader`.
    pub fn race(&self, leader: &mut dyn Arm, challenger: &mut dyn Arm) -> Race {
        sampler::race(leader, challenger, fresh_seed(), &real_time())
    }
}
