//! The kernels that a model runs.

use serde::{Deserialize, Serialize};

/// One pass through a model, as cases and how often each is called.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ModelWorkload {
    /// The model's name, from its file or folder.
    pub model: String,
    /// Its architecture, such as `LlamaForCausalLM`.
    pub architecture: String,
    /// The pass, such as `prefill of 128 tokens`.
    pub pass: String,
    /// Each distinct case of the pass, whether or not it was run.
    pub kernels: Vec<Usage>,
    /// What the pass does beyond these cases, or otherwise than they do.
    pub notes: Vec<String>,
    /// The tokens that it computes, over all its sequences.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

/// What a pass uses one case for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Usage {
    /// The case.
    pub case: String,
    /// The parts of the model that have this shape, such as `gate` and `up`.
    pub roles: Vec<String>,
    /// How many times one pass calls it.
    pub calls: u64,
}

impl ModelWorkload {
    /// Counts `calls` more calls of `case`.
    #[doc(hidden)]
    pub fn add(&mut self, role: &str, case: String, calls: u64) {
        let index = self.kernels.iter().position(|usage| usage.case == case).unwrap_or_else(|| {
            self.kernels.push(Usage { case, ..Usage::default() });
            self.kernels.len() - 1
        });
        let usage = &mut self.kernels[index];
        usage.calls += calls;
        if !usage.roles.iter().any(|known| known == role) {
            usage.roles.push(role.to_owned());
        }
    }
}
