//! `kernelmark::record`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::Path;
use std::str::FromStr;

use kernelmark::record::{
    Change, ChangeKind, Check, CheckKind, Comparison, Conditions, DriverProbe, FORMAT, Finding,
    Gate, Machine, ModelWorkload, Part, Peak, Record, SCHEMA, Stage, Style, Trial, UNPAIRED_NOISE,
    Usage,
};
use kernelmark::{
    BenchResult, Cache, CompareOptions, Error, GpuPeak, Measurement, Result, Status, Tier, Timing,
    Verdict, device, record,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::AutoTraits;

fields! { Comparison; case: String, a: String, b: String, finding: Finding }
implements! { Comparison; AutoTraits, Clone, Debug, DeserializeOwned, PartialEq, Serialize }

fields! { Finding;
    verdict: Verdict, speedup: Option<f64>, interval: Option<[f64; 2]>, gate: Option<Gate>,
    pairs: usize, elapsed_ns: u64, warnings: Vec<String>
}
implements! { Finding;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, Display, PartialEq, Serialize
}

variants! { Gate; Passed, Tripped, Undecided }
implements! { Gate;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Gate;
    fn name(this: Gate) -> &'static str;
}

same!(Verdict, record::Verdict);
variants! { Verdict; Faster, Slower, Equivalent, Inconclusive, None }
implements! { Verdict;
    AutoTraits, Clone, Copy, Debug, Default, DeserializeOwned, Display, Eq, FromStr<Err = Error>,
    Hash, PartialEq, Serialize
}
methods! { Verdict;
    fn name(this: Verdict) -> &'static str;
}

const _: f64 = UNPAIRED_NOISE;

fields! { Conditions;
    cpu_pressure: Option<f64>, steal: Option<f64>, quota_throttles: Option<u64>,
    thermal_throttles: Option<u64>, temperature_c: Option<f64>, speed_limit: Option<f64>,
    governor: Option<String>, nop_rate: Option<f64>, two_thread_scaling: Option<f64>,
    warnings: Vec<String>
}
implements! { Conditions;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}

fields! { Machine;
    cpu: String, cores: usize, isa: String, os: String, gpus: Vec<String>, drivers: Vec<String>,
    compiler: String, version: String, git_commit: Option<String>, build: String,
    conditions: Option<Conditions>
}
implements! { Machine;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}
methods! { Machine;
    fn is_like(this: &Machine, other: &Machine) -> bool;
}

fields! { Part; number: usize, of: usize, sweep: String }
implements! { Part; AutoTraits, Clone, Debug, DeserializeOwned, Eq, PartialEq, Serialize }
methods! { Part;
    fn is_beside(this: &Part, other: &Part) -> bool;
}

fields! { DriverProbe;
    part: Option<String>, style: Option<Style>, bytes: Option<u64>, batch: Option<u64>,
    overhead_share: Option<f64>
}
implements! { DriverProbe;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}

variants! { Style; Checked, Unchecked, Raw, Autoreleased, Retained }
implements! { Style;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Style;
    fn name(this: Style) -> &'static str;
}

same!(BenchResult, record::BenchResult);
fields! { BenchResult;
    id: String, machine: usize, case: String, pattern: String, tier: Option<Tier>,
    definition: String, request: String, device: String, adapter: Option<String>, kernel: String,
    detail: Option<String>, build: Option<String>, precision: Option<String>, threads: usize,
    cache: Cache, timing: Timing, clock: device::Clock, seed: u64, status: Status,
    reason: Option<String>, help: Option<String>, phase: Option<String>, signal: Option<String>,
    output: Option<String>, check: Option<Check>, median_ns: Option<f64>,
    samples_ns: Vec<f64>, calls_per_sample: Option<u64>, flops: u64, bytes: u64,
    peak_fraction: Option<f64>, bound: Option<String>, ceiling: Option<device::Ceiling>,
    gpu_peak: Option<GpuPeak>, trial: Option<Trial>, probe: Option<DriverProbe>,
    warnings: Vec<String>
}
implements! { BenchResult;
    AutoTraits, Clone, Debug, DeserializeOwned, Display, PartialEq, Serialize
}
methods! { BenchResult;
    fn param(this: &BenchResult, key: &str) -> Option<f64>;
    fn measurement(this: &BenchResult) -> Option<Measurement>;
    fn min_ns(this: &BenchResult) -> Option<f64>;
    fn max_ns(this: &BenchResult) -> Option<f64>;
    fn mean_ns(this: &BenchResult) -> Option<f64>;
    fn quantile_ns(this: &BenchResult, q: f64) -> Option<f64>;
    fn flops_per_s(this: &BenchResult) -> Option<f64>;
    fn bytes_per_s(this: &BenchResult) -> Option<f64>;
}

fields! { Check;
    kind: CheckKind, max_abs_error: f64, worst_over_tolerance: f64, rounds: u64
}
implements! { Check; AutoTraits, Clone, Debug, DeserializeOwned, PartialEq, Serialize }

variants! { CheckKind; Full, Checksum, Sampled, Peer, Guards }
implements! { CheckKind;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { CheckKind;
    fn name(this: CheckKind) -> &'static str;
}

same!(Status, record::Status);
variants! { Status; Ok, Unverified, Wrong, Suspect, Skipped, Crashed, Timeout, Failed, Planned }
implements! { Status;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Status;
    fn name(this: Status) -> &'static str;
}

const _: &str = SCHEMA;

variants! { Stage; Rejected, Dropped, Measured, Finalist, Tied, Winner }
implements! { Stage;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Stage;
    fn name(this: Stage) -> &'static str;
}

fields! { Trial;
    file: String, source: String, settings: BTreeMap<String, String>, is_default: bool,
    stage: Stage, speedup: Option<f64>
}
implements! { Trial; AutoTraits, Clone, Debug, DeserializeOwned, PartialEq, Serialize }

fields! { ModelWorkload;
    model: String, architecture: String, pass: String, kernels: Vec<Usage>,
    notes: Vec<String>
}
implements! { ModelWorkload;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}

fields! { Usage; case: String, roles: Vec<String>, calls: u64 }
implements! { Usage;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}

const _: u32 = FORMAT;

fields! { Record;
    format: u32, complete: bool, machines: Vec<Machine>, results: Vec<BenchResult>,
    comparisons: Vec<Comparison>, changes: Vec<Change>, peaks: Vec<Peak>,
    workloads: Vec<ModelWorkload>, parts: Vec<Part>
}
implements! { Record; AutoTraits, Clone, Debug, DeserializeOwned, PartialEq, Serialize }
methods! { Record;
    fn load(path: impl AsRef<Path>) -> Result<Record>;
    fn parse(bytes: &[u8]) -> Result<Record>;
    fn to_json(this: &Record) -> String;
    fn save(this: &Record, path: impl AsRef<Path>) -> Result<()>;
    fn result['s](this: &'s Record, id: &str) -> Option<&'s BenchResult>;
    fn mean_speedup(this: &Record) -> Option<(f64, [f64; 2])>;
}

fields! { Peak;
    device: String, adapter: String, threads: usize, ceilings: Vec<device::Ceiling>,
    rates: Vec<device::PeakRate>
}
implements! { Peak;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}

variants! { ChangeKind; New, Removed, Changed }
implements! { ChangeKind;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { ChangeKind;
    fn name(this: ChangeKind) -> &'static str;
}

fields! { Change; case: String, kernel: String, change: ChangeKind }
implements! { Change; AutoTraits, Clone, Debug, DeserializeOwned, PartialEq, Serialize }

functions! { kernelmark::record;
    fn diff(old: &Record, new: &Record, options: &CompareOptions) -> Record;
}
