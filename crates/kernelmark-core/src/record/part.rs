//! A share of a sweep that was split among machines.

use serde::{Deserialize, Serialize};

/// One part of a sweep or tuning space, as `--shard` chose it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Part {
    /// Which part this is, from 1.
    pub number: usize,
    /// How many parts there are.
    pub of: usize,
    /// A hash of the whole sweep, which its parts have in common.
    pub sweep: String,
}

impl Part {
    #[doc(hidden)]
    pub fn new(number: usize, of: usize, sweep: String) -> Self {
        Self { number, of, sweep }
    }

    /// Whether the two are parts of one sweep, split one way.
    pub fn is_beside(&self, other: &Self) -> bool {
        (&self.sweep, self.of) == (&other.sweep, other.of)
    }
}
