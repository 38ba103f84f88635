//! All that one command was asked to run.

use std::collections::HashMap;
use std::fmt::Write;

use kernelmark_core::record::{ModelWorkload, Part};

use super::{Job, Settings};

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
    /// Keeps the jobs of one part. Whole cases are dealt out, so all the kernels of a case meet the
    /// same machine, and nodes that find different devices still agree on the split.
    pub(super) fn keep(&mut self, settings: &Settings) -> Option<Part> {
        let Settings { shard, devices, all_devices, kernels, options, .. } = settings;
        if shard.is_whole() {
            return None;
        }
        let asked = (devices, all_devices, kernels, options.cache, options.timing);
        let (mut places, mut description) = (HashMap::new(), format!("{asked:?}\n"));
        self.jobs.retain(|job| {
            let next = places.len();
            let place = *places.entry(job.task.case.clone()).or_insert(next);
            if place == next {
                let kernels = job.task.contenders.iter().map(|contender| &contender.kernel);
                _ = writeln!(description, "{} {:?}", job.task.case, job.task.mode);
                kernels.for_each(|kernel| _ = writeln!(description, "{kernel} {}", kernel.threads));
            }
            shard.holds(place)
        });
        shard.part(&description)
    }
}
