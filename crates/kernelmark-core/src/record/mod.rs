//! The record: all that a run found, as one JSON document. Every report is a function of it.

mod comparison;
mod diff;
mod machine;
mod part;
mod probe;
mod result;
mod schema;
mod store;
mod trial;
mod workload;

use serde::{Deserialize, Serialize};

pub use comparison::{Comparison, Finding, Gate, Verdict};
pub use diff::{UNPAIRED_NOISE, diff};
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
}

impl Change {
    #[doc(hidden)]
    pub fn new(result: &BenchResult, change: ChangeKind) -> Self {
        Self { case: result.case.clone(), kernel: result.kernel.clone(), change }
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

    /// Adds one result, or two and the finding on them, and gives them their ids.
    #[doc(hidden)]
    pub fn add(&mut self, Entry { results, finding }: Entry) {
        for result in results {
            self.results.push(BenchResult { id: format!("r{}", self.results.len() + 1), ..result });
        }
        if let (Some(finding), [.., a, b]) = (finding, &self.results[..]) {
            self.comparisons.push(Comparison::new(a, b, finding));
        }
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
