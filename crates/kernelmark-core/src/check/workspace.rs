//! A problem's tensors on a device, with their present contents.

use std::sync::Arc;

use super::Probe;
use super::guarded::{Guarded, UNWRITTEN};
use super::verdict::Answers;
use crate::device::{Binding, Cache, Device, OutInit};
use crate::reference;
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
    pub(super) contents: Vec<Option<Arc<Tensor>>>,
    pub(crate) answers: Answers,
    /// The number of the arm that ran last.
    pub(crate) user: Option<usize>,
    /// That arm's wish.
    pub(crate) out_init: OutInit,
}

impl Workspace {
    pub(crate) fn new(
        device: &dyn Device,
        problem: Problem,
        cache: Cache,
        seed: u64,
    ) -> Result<Self> {
        // A cold batch gives each call its own copy. Only short calls, on little data, need a batch.
        let copies = if cache == Cache::Cold {
            ((8 << 20) / problem.working_set().max(1)).clamp(1, 32) as usize
        } else {
            1
        };
        ensure_fits(device, &problem, copies)?;
        let allocate = |(index, spec)| Guarded::new(device, spec, copies, index);
        let workspace = Self {
            tensors: problem.tensors.iter().enumerate().map(allocate).collect::<Result<_>>()?,
            contents: (0..problem.tensors.len())
                .map(|index| Probe::First.contents(&problem, index, seed))
                .collect(),
            problem,
            seed,
            copies,
            scratch: Vec::new(),
            probe: Probe::First,
            answers: Answers::default(),
            user: None,
            out_init: OutInit::Nan,
        };
        workspace.reset()?;
        Ok(workspace)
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

    pub(crate) fn clear_scratch(&self) -> Result<()> {
        self.scratch.iter().try_for_each(|scratch| scratch.fill([0; 2]))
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
        let chosen =
            self.tensors.iter().enumerate().filter(|(_, tensor)| includes(tensor.spec.role));
        for (index, tensor) in chosen {
            match (&self.contents[index], self.out_init) {
                (Some(contents), _) => tensor.write(&contents.bytes()),
                (None, OutInit::Nan) => tensor.fill(UNWRITTEN),
                (None, OutInit::Zero) => tensor.fill([0; 2]),
                (None, OutInit::Random) => {
                    tensor.write(&self.probe.random(&tensor.spec, index, self.seed, None)?.bytes())
                }
            }?;
        }
        Ok(())
    }

    /// Puts the probe's contents at the same addresses as ever, and refills the outputs. Returns
    /// false if the problem has no such contents.
    pub(crate) fn load(&mut self, probe: Probe) -> Result<bool> {
        if !probe.applies_to(&self.problem) {
            return Ok(false);
        }
        if probe != self.probe {
            self.probe = probe;
            self.answers.forget();
            for index in (0..self.contents.len())
                .filter(|index| self.problem.tensors[*index].role != Role::Parameter)
            {
                // Freed first, so that there are never two.
                self.contents[index] = None;
                self.contents[index] = probe.contents(&self.problem, index, self.seed);
            }
        }
        self.upload(|role| role != Role::Parameter)?;
        Ok(true)
    }

    /// Takes another workspace's contents, for a kernel that serves as its reference.
    pub(crate) fn load_contents(&mut self, contents: &[Option<Arc<Tensor>>]) -> Result<()> {
        self.contents = contents.to_vec();
        self.upload(|_| true)
    }

    /// Times are taken on plain contents, and on the user's if there are any: harsh ones run into
    /// slow subnormal arithmetic. Returns whether the contents changed.
    pub(crate) fn load_for_timing(&mut self) -> Result<bool> {
        let left_given = self.probe != Probe::First && !self.problem.given.is_empty();
        Ok((self.probe.is_harsh() || left_given) && self.load(Probe::First)?)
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
            tensor.ensure_guards_intact()?;
            if let Some(contents) = contents.as_ref().filter(|_| !tensor.spec.role.is_written()) {
                tensor.ensure_holds(&contents.bytes())?;
            }
        }
        self.scratch.iter().try_for_each(Guarded::ensure_guards_intact)
    }
}

/// Skips a case that would run out of memory, before anything is allocated.
fn ensure_fits(device: &dyn Device, problem: &Problem, copies: usize) -> Result<()> {
    let temporaries = problem.graph().map_or(0.0, |graph| {
        crate::graph::Plan::unfused(graph).temporaries.iter().map(|len| 4.0 * *len as f64).sum()
    });
    let buffers = problem.working_set() as f64 * copies as f64 + temporaries;
    // Each input has a host copy, and the output is read back as bytes and as values.
    let host_copy = |spec: &TensorSpec| {
        let exact = if spec.dtype.is_integer() { 8.0 } else { 0.0 };
        spec.elements() as f64 * (exact + if spec.role.is_written() { 12.0 } else { 4.0 })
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
