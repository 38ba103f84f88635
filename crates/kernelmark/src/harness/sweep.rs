//! All that one command was asked to run.

use std::collections::HashMap;
use std::fmt::Write;

use kernelmark_core::record::{ModelWorkload, Part};

use super::{Contender, Job, Settings, Shard};

/// The jobs of a run, before it is split among machines.
#[derive(Default)]
pub struct Sweep {
    pub jobs: Vec<Job>,
    /// The passes of a model that the cases come from.
    pub workloads: Vec<ModelWorkload>,
}

impl From<Vec<Job>> for Sweep {
    fn from(jobs: Vec<Job>) -> Self {
        Self { jobs, workloads: Vec::new() }
    }
}

impl Sweep {
    /// Keeps the jobs of one part.
    pub(super) fn keep(&mut self, settings: &Settings) -> Option<Part> {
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
