//! Where one configuration stands in a search of a kernel's tunables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::words::word_enum;

word_enum! {
    /// How far a configuration got.
    Stage, "stage" {
        /// It has no time: it failed to build, crashed, hung or was wrong.
        Rejected = "rejected",
        /// It was checked, and a few samples showed it to be a clear loser.
        Dropped = "dropped",
        /// It was measured, and was not among the leaders.
        Measured = "measured",
        /// It lost in the paired run-off.
        Finalist = "finalist",
        /// The run-off could not tell it from the winner.
        Tied = "tied",
        /// It won the run-off.
        Winner = "winner",
    }
}

/// One configuration of a tuned kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Trial {
    /// The kernel file, without settings.
    pub file: String,
    /// A hash of the file, its includes and its flags.
    pub source: String,
    /// The value of each tunable.
    pub settings: BTreeMap<String, String>,
    /// Whether each tunable has its first value.
    pub is_default: bool,
    /// How far it got.
    pub stage: Stage,
    /// Its speed relative to the others of its search, from pairs with the leaders. Configurations
    /// rank by this, since their medians were taken at different moments.
    #[serde(default)]
    pub speedup: Option<f64>,
}

impl Trial {
    #[doc(hidden)]
    pub fn new(file: &str, source: &str, settings: BTreeMap<String, String>) -> Self {
        let (file, source) = (file.to_owned(), source.to_owned());
        Self { file, source, settings, is_default: false, stage: Stage::Rejected, speedup: None }
    }
}
