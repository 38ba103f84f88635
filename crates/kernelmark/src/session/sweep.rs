//! All that one command was asked to run.

use std::collections::HashMap;
use std::fmt::Write;

use kernelmark_core::record::{Change, Entry, ModelWorkload, Part};

use super::{Job, Settings, Shard};
use crate::measure::Contender;
use crate::worker::WorkerCommand;

/// The jobs of a run, before they are split among machines, and the way to run one.
pub struct Sweep<'a> {
    pub jobs: Vec<Job>,
    /// The passes of a model that the cases come from.
    pub workloads: Vec<ModelWorkload>,
    /// The cases that two builds do not have in common.
    pub changes: Vec<Change>,
    /// The programs that will measure. The record identifies its build by them.
    pub programs: Vec<WorkerCommand>,
    pub execute: Box<dyn FnMut(&Job) -> Entry + 'a>,
}

impl<'a> Sweep<'a> {
    pub fn new(
        jobs: Vec<Job>,
        programs: &[WorkerCommand],
        execute: impl FnMut(&Job) -> Entry + 'a,
    ) -> Self {
        let (workloads, changes) = Default::default();
        Self { jobs, workloads, changes, programs: programs.to_vec(), execute: Box::new(execute) }
    }

    /// Drops the jobs of other machines' parts.
    pub(super) fn keep_own_part(&mut self, settings: &Settings) -> Option<Part> {
        let mut dealer = Dealer::new(settings);
        self.jobs.retain(|job| dealer.holds(job));
        dealer.part()
    }
}

/// Deals out whole cases, so that all the kernels of a case meet the same machine, and nodes that
/// find different devices still agree on the split.
pub(super) struct Dealer {
    shard: Shard,
    places: HashMap<String, usize>,
    /// Of the whole sweep so far.
    description: String,
}

impl Dealer {
    pub fn new(settings: &Settings) -> Self {
        let Settings { shard, devices, all_devices, kernels, options, .. } = settings;
        let asked = (devices, all_devices, kernels, options.cache, options.timing);
        Self { shard: *shard, places: HashMap::new(), description: format!("{asked:?}\n") }
    }

    /// Whether the next job of the sweep is this part's.
    pub fn holds(&mut self, Job { task, .. }: &Job) -> bool {
        if self.shard.is_whole() {
            return true;
        }
        let next = self.places.len();
        let place = *self.places.entry(task.case.clone()).or_insert(next);
        if place == next {
            _ = writeln!(self.description, "{} {:?}", task.case, task.mode);
            for Contender { kernel, .. } in &task.contenders {
                _ = writeln!(self.description, "{kernel} {}", kernel.threads);
            }
        }
        self.shard.holds(place)
    }

    pub fn part(self) -> Option<Part> {
        self.shard.part(&self.description)
    }
}
