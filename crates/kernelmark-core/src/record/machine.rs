//! Where results were measured. Nothing here identifies a host or a user.

use serde::{Deserialize, Serialize};

/// A machine, and the build that ran on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    /// The processor's name.
    pub cpu: String,
    /// The logical cores that the process may use.
    pub cores: usize,
    /// The best instruction set that the built-in kernels have for it.
    pub isa: String,
    /// The operating system and architecture.
    pub os: String,
    /// The GPUs found.
    pub gpus: Vec<String>,
    /// Their drivers.
    pub drivers: Vec<String>,
    /// The Rust compiler.
    pub compiler: String,
    /// The version of kernelmark.
    pub version: String,
    /// The commit checked out where the run was started.
    pub git_commit: Option<String>,
    /// A hash of the programs that measured.
    pub build: String,
    /// How fit the machine was for measuring, if that was looked at.
    pub conditions: Option<Conditions>,
}

impl Machine {
    /// Whether times from the two can be set side by side.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.cpu, self.cores, &self.isa, &self.os, &self.gpus)
            == (&other.cpu, other.cores, &other.isa, &other.os, &other.gpus)
    }
}

/// Signs of throttling and contention. Each is absent where the system does not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Conditions {
    /// The share of the run in which some task waited for a core.
    pub cpu_pressure: Option<f64>,
    /// The share of time that the hypervisor gave to others.
    pub steal: Option<f64>,
    /// How often the control group was held back for exceeding its CPU quota.
    pub quota_throttles: Option<u64>,
    /// How often a core was slowed for heat.
    pub thermal_throttles: Option<u64>,
    /// The hottest sensor, in degrees Celsius.
    pub temperature_c: Option<f64>,
    /// The highest speed allowed, as a share of the processor's own.
    pub speed_limit: Option<f64>,
    /// The frequency governor.
    pub governor: Option<String>,
    /// The mean rate of a loop of no-ops over its best. A busy sibling hyperthread lowers it.
    pub nop_rate: Option<f64>,
    /// Two threads' arithmetic over one's: 2 if a second core is really free.
    pub two_thread_scaling: Option<f64>,
    /// What was unfit, each with its remedy.
    pub warnings: Vec<String>,
}
