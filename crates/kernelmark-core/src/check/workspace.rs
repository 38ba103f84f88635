//! A problem's tensors on a device, with their present contents.

use std::rc::Rc;
use std::sync::Arc;

use super::answers::Answers;
use super::families::{Plan, Round};
use super::guarded::{Guarded, UNWRITTEN};
use super::{Probe, Standard};
use crate::device::{Binding, Cache, Device, OutInit};
use crate::random::Random;
use crate::reference::{self, Contents, long_sums};
use crate::units::bytes;
use crate::{Error, Problem, Result, Role, Tensor, TensorSpec};

/// The buffers that every kernel of a case is lent. With an allocation each, page placement
/// alone makes identical kernels differ by several percent.
pub(crate) struct Workspace {
    pub(crate) problem: Problem,
    pub(super) seed: u64,
    copies: usize,
    pub(crate) tensors: Vec<Guarded>,
    /// Kernels that ask for the same scratch share it.
    scratch: Vec<Guarded>,
    pub(crate) probe: Probe,
    /// The round of the families that the probe stands for, if it stands for one.
    pub(super) round: Option<Rc<Round>>,
    pub(crate) contents: Vec<Option<Arc<Tensor>>>,
    /// The contents of [`Probe::First`], which the timing and the families come back to.
    pub(crate) first: Vec<Option<Arc<Tensor>>>,
    /// The last plain contents that gave way to the first, for calls that take turns on both.
    set_aside: Option<(Probe, Vec<Option<Arc<Tensor>>>)>,
    plans: Vec<(Standard, Rc<Plan>)>,
    pub(crate) answers: Answers,
    /// The number of the arm that ran last.
    pub(crate) user: Option<usize>,
    /// That arm's wish.
    pub(crate) out_init: OutInit,
    /// See [`Kernel::in_place`](crate::device::Kernel::in_place), of that arm too.
    pub(crate) in_place: Option<[usize; 2]>,
}

impl Workspace {
    pub(crate) fn new(
        device: &dyn Device,
        mut problem: Problem,
        cache: Cache,
        seed: u64,
    ) -> Result<Self> {
        // A cold batch gives each call its own copy. Only short calls, on little data, need a batch.
        // A CPU takes milliseconds to evict its caches, which more calls should share.
        let (room, most) =
            if device.info().shares_host_memory { (32 << 20, 96) } else { (8 << 20, 32) };
        let copies = if cache == Cache::Cold {
            (room / problem.working_set().max(1)).clamp(1, most) as usize
        } else {
            1
        };
        ensure_fits(device, &problem, copies)?;
        let limit = problem.input_limit;
        narrow_ranges(&mut problem, limit, true)?;
        let first: Vec<_> = (0..problem.tensors.len())
            .map(|index| Probe::First.contents(&problem, index, seed))
            .collect();
        let allocate = |(index, spec)| Guarded::new(device, spec, copies, index);
        let workspace = Self {
            tensors: problem.tensors.iter().enumerate().map(allocate).collect::<Result<_>>()?,
            contents: first.clone(),
            first,
            round: None,
            set_aside: None,
            plans: Vec::new(),
            problem,
            seed,
            copies,
            scratch: Vec::new(),
            probe: Probe::First,
            answers: Answers::default(),
            user: None,
            out_init: OutInit::Nan,
            in_place: None,
        };
        workspace.reset()?;
        Ok(workspace)
    }

    /// Keeps the plain contents within `limit` from now on, for every kernel, so that all are timed on
    /// the same ones. Parameters can change only while no kernel is prepared.
    pub(crate) fn limit_inputs(&mut self, limit: f32, with_parameters: bool) -> Result<()> {
        let changed = narrow_ranges(&mut self.problem, limit, with_parameters)?;
        if changed.is_empty() {
            return Ok(());
        }
        for index in changed {
            self.first[index] = Probe::First.contents(&self.problem, index, self.seed);
        }
        (self.probe, self.round, self.contents) = (Probe::First, None, self.first.clone());
        (self.set_aside, self.plans) = (None, Vec::new());
        self.answers.forget_all();
        self.reset()
    }

    /// The rounds of the families for a kernel of this standard.
    pub(crate) fn plan(&mut self, standard: Standard) -> Rc<Plan> {
        if let Some((_, plan)) = self.plans.iter().find(|known| known.0 == standard) {
            return Rc::clone(plan);
        }
        let plan = Rc::new(Plan::new(&self.problem, standard, &self.first));
        self.plans.push((standard, Rc::clone(&plan)));
        plan
    }

    /// For each copy: the problem's tensors, and then these.
    pub(crate) fn lend(
        &mut self,
        device: &dyn Device,
        scratch: &[TensorSpec],
    ) -> Result<Vec<Vec<Binding>>> {
        self.scratch.retain(|kept| kept.is_lent() || scratch.contains(&kept.spec));
        for spec in scratch {
            if self.scratch.iter().all(|kept| kept.spec != *spec) {
                let (host, own) = match device.info().shares_host_memory {
                    true => (spec.bytes() as f64, 0.0),
                    false => (0.0, spec.bytes() as f64),
                };
                ensure_free(device, host, own).map_err(|error| error.at(&spec.name))?;
                let fresh = Guarded::new(device, spec, 1, self.tensors.len() + self.scratch.len())?;
                fresh.write_guards().and_then(|()| fresh.fill([0; 2]))?;
                self.scratch.push(fresh);
            }
        }
        let own =
            scratch.iter().flat_map(|spec| self.scratch.iter().find(|kept| kept.spec == *spec));
        let all: Vec<&Guarded> = self.tensors.iter().chain(own).collect();
        Ok((0..self.copies)
            .map(|copy| all.iter().map(|tensor| tensor.binding(copy)).collect())
            .collect())
    }

    pub(crate) fn fill_scratch(&self, pattern: [u8; 2]) -> Result<()> {
        self.scratch.iter().try_for_each(|scratch| scratch.fill(pattern))
    }

    /// The present contents of the tensors that the kernel reads, with their indices.
    pub(crate) fn contents(&self) -> impl Iterator<Item = (usize, &Tensor)> {
        self.contents
            .iter()
            .enumerate()
            .filter_map(|(index, tensor)| Some((index, tensor.as_deref()?)))
    }

    /// Writes every byte, guards too, which also touches every page before any clock starts.
    pub(crate) fn reset(&self) -> Result<()> {
        self.tensors.iter().chain(&self.scratch).try_for_each(Guarded::write_guards)?;
        self.upload(|_| true)
    }

    /// Writes the contents, or what an output starts as, to the tensors with these roles.
    pub(crate) fn upload(&self, includes: impl Fn(Role) -> bool) -> Result<()> {
        let mut chosen =
            (0..self.tensors.len()).filter(|index| includes(self.tensors[*index].spec.role));
        chosen.try_for_each(|index| self.upload_one(index))
    }

    fn upload_one(&self, index: usize) -> Result<()> {
        let tensor = &self.tensors[index];
        let source = self.in_place.filter(|pair| pair[1] == index).map_or(index, |pair| pair[0]);
        match (&self.contents[source], self.out_init) {
            (Some(contents), _) => tensor.write(&contents.bytes()),
            (None, OutInit::Nan) => tensor.fill(UNWRITTEN),
            (None, OutInit::Zero) => tensor.fill([0; 2]),
            (None, OutInit::Random) => {
                tensor.write(&self.probe.random(&tensor.spec, index, self.seed)?.bytes())
            }
        }
    }

    /// Where the kernel finds this input: in its own buffer, and in the output if it works in place.
    pub(crate) fn homes_of(&self, input: usize) -> impl Iterator<Item = &Guarded> {
        let output = self.in_place.filter(|pair| pair[0] == input).map(|pair| pair[1]);
        [input].into_iter().chain(output).map(|index| &self.tensors[index])
    }

    /// Puts the probe's contents at the same addresses as ever, and refills the outputs. Returns
    /// false if the problem has no such contents.
    pub(crate) fn load(&mut self, probe: Probe, standard: Standard) -> Result<bool> {
        let round = match probe {
            Probe::Family(number) => self.plan(standard).round(number).cloned(),
            _ => None,
        };
        let applies = match probe {
            Probe::First | Probe::Fresh(_) => true,
            Probe::Countable => long_sums::applies_to(&self.problem),
            Probe::Large | Probe::Small | Probe::Family(_) => round.is_some(),
        };
        if !applies {
            return Ok(false);
        }
        if (probe, &round) != (self.probe, &self.round) {
            let (left, kept) =
                ((self.probe, std::mem::take(&mut self.contents)), self.set_aside.take());
            let changed_before =
                self.round.as_ref().and_then(|round| round.parameter(&self.problem));
            // Otherwise they are freed here, before the new ones are made.
            self.set_aside = Some(left).filter(|left| probe == Probe::First && !left.0.is_harsh());
            self.contents = match kept.filter(|kept| kept.0 == probe) {
                Some((_, contents)) => contents,
                None => self.contents_of(probe, round.as_deref())?,
            };
            let changed_now = round.as_ref().and_then(|round| round.parameter(&self.problem));
            (self.probe, self.round) = (probe, round);
            for index in changed_before.into_iter().chain(changed_now) {
                self.upload_one(index)?;
            }
        }
        self.upload(|role| role != Role::Parameter)?;
        Ok(true)
    }

    fn contents_of(&self, probe: Probe, round: Option<&Round>) -> Result<Vec<Option<Arc<Tensor>>>> {
        let of_tensor = |index: usize| {
            let is_as_at_first = probe == Probe::First
                || self.problem.tensors[index].role == Role::Parameter
                || (round.is_some() && !self.problem.given.contains_key(&index));
            match is_as_at_first {
                true => self.first[index].clone(),
                false => probe.contents(&self.problem, index, self.seed),
            }
        };
        let plain: Vec<_> = (0..self.first.len()).map(of_tensor).collect();
        match round {
            Some(round) => {
                round.contents(&self.problem, &plain, Random::new(self.seed, &[probe.number()]))
            }
            None => Ok(plain),
        }
    }

    /// Takes another workspace's contents, for a kernel that serves as its reference.
    pub(crate) fn load_contents(&mut self, contents: &Contents) -> Result<()> {
        self.contents = contents.to_vec();
        self.upload(|_| true)
    }

    /// Times are taken on plain contents, and on the user's if there are any: harsh ones run into
    /// slow subnormal arithmetic. Returns whether the contents changed.
    pub(crate) fn load_for_timing(&mut self, standard: Standard) -> Result<bool> {
        let left_given = self.probe != Probe::First && !self.problem.given.is_empty();
        Ok((self.probe.is_harsh() || left_given) && self.load(Probe::First, standard)?)
    }

    /// The tensors that the kernel writes.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Guarded> {
        self.tensors.iter().filter(|tensor| tensor.spec.role.is_written())
    }

    /// The bytes of each of the [`outputs`](Self::outputs).
    pub(crate) fn read_outputs(&self, copy: usize) -> Result<Vec<Vec<u8>>> {
        self.outputs().map(|tensor| tensor.read(copy)).collect()
    }

    pub(crate) fn decode(&self, outputs: &[Vec<u8>]) -> Result<Vec<Tensor>> {
        let specs = self.outputs().map(|tensor| &tensor.spec);
        specs
            .zip(outputs)
            .map(|(spec, bytes)| Tensor::from_bytes(spec.shape.clone(), spec.dtype, bytes))
            .collect()
    }

    /// Confirms that no guard, and no tensor that is only to be read, has changed.
    pub(crate) fn ensure_untouched(&self) -> Result<()> {
        for (tensor, contents) in self.tensors.iter().zip(&self.contents) {
            // Reading large weights back would be most of a round's cost. The next plain check does it.
            let can_wait = self.round.is_some()
                && tensor.spec.role == Role::Parameter
                && tensor.spec.bytes() > 1 << 20;
            let kept = contents.as_ref().filter(|_| !tensor.spec.role.is_written() && !can_wait);
            tensor.ensure_intact(kept.map(|contents| contents.bytes()).as_deref())?;
        }
        self.scratch.iter().try_for_each(|scratch| scratch.ensure_intact(None))
    }
}

/// Cuts the ranges of the real tensors that are drawn at random down to `limit`. Returns those that
/// changed.
fn narrow_ranges(problem: &mut Problem, limit: f32, with_parameters: bool) -> Result<Vec<usize>> {
    let (mut changed, is_graph) = (Vec::new(), problem.graph().is_some());
    for (index, spec) in problem.tensors.iter_mut().enumerate() {
        let is_drawn =
            spec.role != Role::Output && (is_graph || !problem.given.contains_key(&index));
        let is_fixed = spec.role == Role::Parameter && !with_parameters;
        let (low, high) = spec.range;
        if !is_drawn || is_fixed || spec.dtype.is_integer() || low.abs().max(high.abs()) <= limit {
            continue;
        }
        // A narrow type may round a value up.
        let most = limit * (1.0 - 2.0 * spec.dtype.roundoff() as f32);
        if low > most || high < -most {
            let cause = format!(
                "`{}` runs from {low} to {high}, past the `input_limit` of {limit}",
                spec.name
            );
            return Err(Error::unsupported(cause).with_help("raise the limit, or change the range"));
        }
        spec.range = (low.max(-most), high.min(most));
        changed.push(index);
    }
    Ok(changed)
}

/// Skips a case that would run out of memory, before anything is allocated.
fn ensure_fits(device: &dyn Device, problem: &Problem, copies: usize) -> Result<()> {
    let temporaries = problem.graph().map_or(0.0, |graph| {
        crate::graph::Plan::unfused(graph).temporaries.iter().map(|len| 4.0 * *len as f64).sum()
    });
    let buffers = problem.working_set() as f64 * copies as f64 + temporaries;
    // The host has an input's first and present contents. It reads an output back as bytes and as
    // values, and keeps two that passed.
    let host_copy = |spec: &TensorSpec| {
        let exact = if spec.dtype.is_integer() { 8.0 } else { 0.0 };
        let copies = match spec.role {
            Role::Parameter => 1.0,
            Role::Input => 2.0,
            _ => 5.0,
        };
        spec.elements() as f64 * (exact + 4.0 * copies)
    };
    let mut host =
        problem.tensors.iter().map(host_copy).sum::<f64>() + reference::memory_needed(problem);
    if device.info().shares_host_memory {
        host += buffers;
    }
    ensure_free(device, host, buffers)
}

fn ensure_free(device: &dyn Device, host: f64, own: f64) -> Result<()> {
    let free = device.free_memory();
    for (needed, free, kind) in [(host, free.host, "memory"), (own, free.device, "device memory")] {
        if let Some(free) = free.map(|free| free as f64).filter(|free| needed > *free) {
            let message = format!("needs {} of {kind}, and {} is free", bytes(needed), bytes(free));
            return Err(Error::unsupported(message).with_help("use smaller sizes"));
        }
    }
    Ok(())
}
