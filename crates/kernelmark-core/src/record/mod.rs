//! The record: all that a run found, as one JSON document. Every report is a function of it.

mod comparison;
mod diff;
mod error_map;
mod hazard;
mod machine;
mod part;
mod probe;
mod result;
mod schema;
mod store;
mod trial;
mod workload;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use comparison::{Comparison, Finding, Gate, Verdict};
pub use diff::{UNPAIRED_NOISE, diff};
pub(crate) use error_map::ErrorCounts;
pub use error_map::ErrorMap;
pub use hazard::{Assumption, Hazard};
pub use machine::{Conditions, Machine};
pub use part::Part;
pub use probe::{DriverProbe, Style};
pub use result::{BenchResult, Check, CheckKind, Status};
pub use schema::SCHEMA;
#[doc(hidden)]
pub use store::{Entry, Journal, replaceable, write_atomically};
pub use trial::{Stage, Trial};
pub use workload::{ModelWorkload, Usage};

use crate::device::{Ceiling, PeakRate};
use crate::words::word_enum;

/// The version of the format that this release writes.
pub const FORMAT: u32 = 1;

/// The results of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Record {
    /// The version of the format.
    pub format: u32,
    /// False if the run was interrupted before its last case.
    #[serde(default = "yes")]
    pub complete: bool,
    /// Where the results were measured.
    pub machines: Vec<Machine>,
    /// One for each kernel on each case.
    pub results: Vec<BenchResult>,
    /// Verdicts on pairs of results.
    #[serde(default)]
    pub comparisons: Vec<Comparison>,
    /// Cases that two builds or two records do not have in common.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Ceilings that were measured for their own sake.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peaks: Vec<Peak>,
    /// The passes through a model that the cases come from, with their call counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<ModelWorkload>,
    /// The parts of a split sweep that the record holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
}

/// A device's ceilings, one for each memory level.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Peak {
    /// The backend.
    pub device: String,
    /// The processor or card.
    pub adapter: String,
    /// CPU threads.
    pub threads: usize,
    /// From the nearest level to the farthest.
    pub ceilings: Vec<Ceiling>,
    /// A GPU's arithmetic in other types, its copies and its transfers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rates: Vec<PeakRate>,
}

fn yes() -> bool {
    true
}

word_enum! {
    /// Why a case could not be compared with its old self.
    ChangeKind, "change" {
        /// Only the new side has it.
        New = "new",
        /// Only the old side has it.
        Removed = "removed",
        /// Its tensors, cost or way of timing differ.
        Changed = "changed",
    }
}

/// A kernel on a case that the old and new sides do not have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Change {
    /// The case.
    pub case: String,
    /// The kernel.
    pub kernel: String,
    /// How the sides differ.
    pub change: ChangeKind,
    /// What a regression gate made of it. A case that the gate lost trips it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
}

impl Change {
    #[doc(hidden)]
    pub fn new(result: &BenchResult, change: ChangeKind) -> Self {
        Self { case: result.case.clone(), kernel: result.kernel.clone(), change, gate: None }
    }
}

impl Record {
    #[doc(hidden)]
    pub fn new(machines: Vec<Machine>) -> Self {
        Self {
            format: FORMAT,
            complete: false,
            machines,
            results: Vec::new(),
            comparisons: Vec::new(),
            changes: Vec::new(),
            peaks: Vec::new(),
            workloads: Vec::new(),
            parts: Vec::new(),
        }
    }

    /// The result with this id.
    pub fn result(&self, id: &str) -> Option<&BenchResult> {
        // Ids count from r1, so the search is rarely needed.
        let by_number = id
            .strip_prefix('r')
            .and_then(|number| self.results.get(number.parse::<usize>().ok()?.checked_sub(1)?));
        by_number
            .filter(|result| result.id == id)
            .or_else(|| self.results.iter().find(|result| result.id == id))
    }

    /// Adds the results of one case with the findings on them, and gives them their ids.
    #[doc(hidden)]
    pub fn add(&mut self, entry: Entry) {
        let (findings, first) = (entry.findings().cloned().collect::<Vec<_>>(), self.results.len());
        for result in entry.results {
            self.results.push(BenchResult { id: format!("r{}", self.results.len() + 1), ..result });
        }
        for (finding, b) in findings.into_iter().zip(self.results.iter().skip(first + 1)) {
            self.comparisons.push(Comparison::new(&self.results[first], b, finding));
        }
    }

    /// Removes some results with their comparisons, and numbers the rest afresh.
    #[doc(hidden)]
    pub fn forget(&mut self, is_unwanted: impl Fn(&BenchResult) -> bool) {
        self.results.retain(|result| !is_unwanted(result));
        let mut ids = HashMap::new();
        for (index, result) in self.results.iter_mut().enumerate() {
            let id = format!("r{}", index + 1);
            ids.insert(std::mem::replace(&mut result.id, id.clone()), id);
        }
        self.comparisons.retain_mut(|comparison| {
            let renamed = ids.get(&comparison.a).cloned().zip(ids.get(&comparison.b).cloned());
            renamed.map(|pair| (comparison.a, comparison.b) = pair).is_some()
        });
    }

    /// The geometric mean of the speed-ups, with an interval that holds if all of theirs do.
    pub fn mean_speedup(&self) -> Option<(f64, [f64; 2])> {
        let findings = self.comparisons.iter().map(|comparison| &comparison.finding);
        let figures: Vec<_> =
            findings.filter_map(|finding| finding.speedup.zip(finding.interval)).collect();
        let mean = |pick: fn(&(f64, [f64; 2])) -> f64| {
            (figures.iter().map(|figure| pick(figure).ln()).sum::<f64>() / figures.len() as f64)
                .exp()
        };
        (!figures.is_empty()).then(|| {
            (mean(|figure| figure.0), [mean(|figure| figure.1[0]), mean(|figure| figure.1[1])])
        })
    }
}
