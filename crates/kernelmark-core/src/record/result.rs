//! One kernel on one case.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Assumption, DriverProbe, ErrorMap, Hazard, Trial};
use crate::device::{Cache, Ceiling, Clock, GpuPeak, Timing};
use crate::sampler::Outcome;
use crate::units::rate;
use crate::words::word_enum;
use crate::{BenchOptions, Error, ErrorKind, Measurement, Problem, Tier};

word_enum! {
    /// How a case ended. Only `ok` and `unverified` ones have times.
    Status, "status" {
        /// Checked and right.
        Ok = "ok",
        /// There is no reference to check against.
        Unverified = "unverified",
        /// It failed a check.
        Wrong = "wrong",
        /// It was right, but its time cannot be honest.
        Suspect = "suspect",
        /// The kernel, device or machine cannot run this case.
        Skipped = "skipped",
        /// Its process died.
        Crashed = "crashed",
        /// It did not return in time.
        Timeout = "timeout",
        /// It could not be built, or reported an error.
        Failed = "failed",
        /// Listed, and not run.
        Planned = "planned",
    }
}

impl Status {
    /// Whether the kernel ran, and was found wrong or suspect.
    #[doc(hidden)]
    pub fn is_accused(self) -> bool {
        matches!(self, Self::Wrong | Self::Suspect)
    }

    /// Whether it crashed, hung, or could not be built.
    #[doc(hidden)]
    pub fn is_broken(self) -> bool {
        matches!(self, Self::Crashed | Self::Timeout | Self::Failed)
    }
}

word_enum! {
    /// How much of the output the first check compared with the reference.
    CheckKind, "check" {
        /// Every element.
        Full = "full",
        /// The sum of every row and column, a seeded sample with the edges, and all for NaN.
        Checksum = "checksum",
        /// A seeded sample with the edges, and all for NaN.
        Sampled = "sampled",
        /// Every element, against the other arm of a comparison, for want of a reference.
        Peer = "peer",
        /// None, for want of a reference: only the guards, the inputs, and that it was written.
        Guards = "guards",
    }
}

/// How far a kernel's results were from the reference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Check {
    /// Which check ran.
    pub kind: CheckKind,
    /// The largest finite error on plain inputs.
    pub max_abs_error: f64,
    /// The largest finite error on any inputs, over its own tolerance. Past 1 is wrong.
    pub worst_over_tolerance: f64,
    /// How many sets of contents were checked.
    #[serde(default)]
    pub rounds: u64,
    /// Whether a later check compared every element, where the first was by checksum or sampled.
    #[serde(default, rename = "completed", skip_serializing_if = "std::ops::Not::not")]
    pub is_completed: bool,
    /// Whether outputs that are all zeros would have passed too.
    #[serde(default, rename = "too_weak", skip_serializing_if = "std::ops::Not::not")]
    pub is_too_weak: bool,
    /// The hazards found. Only a kernel that passed in a worker process is probed for them.
    #[serde(default)]
    pub hazards: Vec<Hazard>,
    /// Where the wrong values lie, if there were any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_map: Option<Box<ErrorMap>>,
}

impl Check {
    #[doc(hidden)]
    pub fn new(kind: CheckKind) -> Self {
        Self {
            kind,
            max_abs_error: 0.0,
            worst_over_tolerance: 0.0,
            rounds: 1,
            is_completed: false,
            is_too_weak: false,
            hazards: Vec::new(),
            error_map: None,
        }
    }

    /// The record is strict JSON, which has no infinity; the reason tells of those.
    #[doc(hidden)]
    pub fn note(&mut self, error: f64, over_tolerance: f64) {
        for (largest, value) in
            [(&mut self.max_abs_error, error), (&mut self.worst_over_tolerance, over_tolerance)]
        {
            *largest = if value.is_finite() { largest.max(value) } else { *largest };
        }
    }

    /// Absolute errors on harsh inputs are large and honest, and would only alarm.
    pub(crate) fn merge(&mut self, later: &Self, is_harsh: bool) {
        self.note(if is_harsh { 0.0 } else { later.max_abs_error }, later.worst_over_tolerance);
        self.rounds += later.rounds;
        self.error_map.clone_from(&later.error_map);
        let is_partial = matches!(self.kind, CheckKind::Checksum | CheckKind::Sampled);
        self.is_completed |= is_partial && later.kind == CheckKind::Full;
        self.is_too_weak &= later.is_too_weak;
    }
}

/// One kernel on one case: whether it is right and, if so, how fast. It displays as one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct BenchResult {
    /// Its name within a record, such as `r2`.
    pub id: String,
    /// An index into the record's machines.
    pub machine: usize,
    /// The pattern with its shape, such as `matmul:m=8,n=64,k=64`.
    pub case: String,
    /// The pattern alone.
    pub pattern: String,
    /// Every key of the case, defaults too.
    pub(super) params: BTreeMap<String, serde_json::Value>,
    /// One operation, or several.
    pub tier: Option<Tier>,
    /// A hash of the tensors and cost, which differs if the case is redefined.
    #[serde(default)]
    pub definition: String,
    /// A hash of what was asked for, by which a resumed run knows that this is done.
    #[serde(default)]
    pub request: String,
    /// The backend.
    pub device: String,
    /// The processor or card.
    pub adapter: Option<String>,
    /// The kernel.
    pub kernel: String,
    /// How the kernel ran, such as its instruction set or library version.
    pub detail: Option<String>,
    /// `old` or `new`, when two builds or records are compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// The reduced precision that the kernel declared.
    pub precision: Option<String>,
    /// The largest magnitude of input that the kernel declared itself meant for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_limit: Option<f32>,
    /// What the kernel declared that it relies on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumes: Vec<Assumption>,
    /// CPU threads.
    pub threads: usize,
    /// The cache state.
    pub cache: Cache,
    /// What was inside the clock.
    pub timing: Timing,
    /// Whose clock that was.
    pub clock: Clock,
    /// The seed of the inputs.
    #[serde(default)]
    pub seed: u64,
    /// How it ended.
    pub status: Status,
    /// Why, if it did not end well.
    pub reason: Option<String>,
    /// What to do about that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// What its process was doing when it crashed or ran out of time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The signal that killed its process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// The last of what its process printed, if the case did not end well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The errors found, if a check ran.
    pub check: Option<Check>,
    /// The median time of one call. A wrong or unmeasured result has none.
    pub median_ns: Option<f64>,
    /// The time per call of each sample, in the order taken.
    pub samples_ns: Vec<f64>,
    /// The calls in each sample.
    pub calls_per_sample: Option<u64>,
    /// The floating-point operations in one call.
    pub flops: u64,
    /// The bytes that one call must move.
    pub bytes: u64,
    /// The share of the ceiling that binds.
    pub peak_fraction: Option<f64>,
    /// Which that is: `compute`, or a memory level such as `L2`.
    pub bound: Option<String>,
    /// The ceilings, measured just after the samples.
    pub ceiling: Option<Ceiling>,
    /// A GPU's most extreme readings while the samples were taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_peak: Option<GpuPeak>,
    /// Its place, from 1, among three or more kernels that were compared together. Kernels that were
    /// not shown to differ share a place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// For a Python kernel, what the interpreter takes to call an empty function with the same
    /// arguments. It is part of each time that the host's clock took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interpreter_ns: Option<f64>,
    /// For a Python kernel, the PyTorch operations that it called, such as `aten.mm`. Views are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operations: Option<Vec<String>>,
    /// The folder of problems, if it is a candidate in a `suite`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// Its place in a search, if `tune` measured it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// Its settings, if it is one of `overhead`'s probes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<DriverProbe>,
    /// Reasons to read the time with care, each with its remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl BenchResult {
    /// The result before anything has run. `options` gives the kernel's name and threads.
    #[doc(hidden)]
    pub fn planned(problem: &Problem, device: &str, options: &BenchOptions) -> Self {
        Self {
            id: String::new(),
            machine: 0,
            case: problem.case.clone(),
            pattern: problem.pattern.clone(),
            params: problem.params.clone(),
            tier: Some(problem.tier),
            definition: problem.fingerprint(),
            request: String::new(),
            device: device.to_owned(),
            adapter: None,
            kernel: options.kernel.clone(),
            detail: None,
            build: None,
            precision: None,
            input_limit: None,
            assumes: Vec::new(),
            threads: options.threads,
            cache: options.cache.unwrap_or(Cache::Warm),
            timing: options.timing.unwrap_or(Timing::Kernel),
            clock: Clock::Host,
            seed: options.seed,
            status: Status::Planned,
            reason: None,
            help: None,
            phase: None,
            signal: None,
            output: None,
            check: None,
            median_ns: None,
            samples_ns: Vec::new(),
            calls_per_sample: None,
            flops: problem.flops,
            bytes: problem.bytes,
            peak_fraction: None,
            bound: None,
            ceiling: None,
            gpu_peak: None,
            rank: None,
            interpreter_ns: None,
            operations: None,
            suite: None,
            trial: None,
            probe: None,
            warnings: Vec::new(),
        }
    }

    #[doc(hidden)]
    pub fn conclude(&mut self, outcome: Outcome) {
        let is_verified = outcome
            .check
            .as_ref()
            .is_some_and(|check| !matches!(check.kind, CheckKind::Guards | CheckKind::Peer));
        self.status = if is_verified { Status::Ok } else { Status::Unverified };
        (self.check, self.clock) = (outcome.check, outcome.clock);
        self.warnings.extend(outcome.audit.warnings);
        if let Some(error) = outcome.error {
            return self.fail(&error);
        }
        if self.check.as_ref().is_some_and(|check| check.is_too_weak) {
            self.warnings.push("the check is too weak here: outputs that are all zeros would pass too; use sizes, ranges or tensors that give larger outputs, or a finer precision".to_owned());
        }
        // Digits past a picosecond would only make the record longer.
        self.samples_ns = outcome.samples_ns.iter().map(|ns| (ns * 1e3).round() / 1e3).collect();
        self.median_ns = self.measurement().map(|measurement| measurement.median_ns());
        self.calls_per_sample = self.median_ns.map(|_| outcome.calls);
        (self.ceiling, self.gpu_peak) = (outcome.audit.ceiling, outcome.gpu_peak);
        if let Some((ceiling, median_ns)) =
            self.ceiling.as_ref().zip(self.median_ns.filter(|ns| *ns > 0.0))
        {
            let (arithmetic, traffic) = ceiling.least_ns(self.flops, self.bytes);
            let fraction = arithmetic.max(traffic) / median_ns;
            self.peak_fraction = Some(fraction);
            if fraction > 1.25 {
                self.warnings.push("it ran over 25% faster than the measured limit of the hardware, so its share of that limit is too high; run again on a quiet machine, and check `--threads` and any `flops` or `bytes` that you declared".to_owned());
            }
            self.bound = Some(if arithmetic >= traffic {
                "compute".to_owned()
            } else {
                ceiling.level.clone()
            });
        }
    }

    /// Drops the ceiling, for a result whose cost says nothing of its time.
    #[doc(hidden)]
    pub fn forget_ceiling(&mut self) {
        (self.ceiling, self.peak_fraction, self.bound) = (None, None, None);
    }

    /// Drops the times, which must not be shown.
    #[doc(hidden)]
    pub fn forget_times(&mut self) {
        (self.samples_ns, self.median_ns, self.calls_per_sample) = (Vec::new(), None, None);
        self.forget_ceiling();
    }

    /// Ends the result, which has no samples, with this error.
    #[doc(hidden)]
    pub fn fail(&mut self, error: &Error) {
        self.status = match error.kind() {
            ErrorKind::Unsupported => Status::Skipped,
            ErrorKind::Wrong => Status::Wrong,
            ErrorKind::Suspect => Status::Suspect,
            ErrorKind::Crashed => Status::Crashed,
            ErrorKind::Timeout => Status::Timeout,
            ErrorKind::Invalid | ErrorKind::Failed => Status::Failed,
        };
        (self.reason, self.help) =
            (Some(error.message().to_owned()), error.help().map(str::to_owned));
    }

    /// Whether its process was ended by a signal that comes from outside, such as a scheduler's or
    /// that of a system that is short of memory. That says nothing of the kernel.
    #[doc(hidden)]
    pub fn was_killed(&self) -> bool {
        let outside = ["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"];
        self.status == Status::Crashed
            && self.signal.as_deref().is_some_and(|signal| outside.contains(&signal))
    }

    /// The value of a numeric key of the case, such as `m` or `eps`.
    pub fn param(&self, key: &str) -> Option<f64> {
        self.params.get(key)?.as_f64()
    }

    /// The samples with their minimum, maximum, mean, median and quantiles, if there are any.
    pub fn measurement(&self) -> Option<Measurement> {
        Some(Measurement::new(self.samples_ns.clone())?.with_warnings(self.warnings.clone()))
    }

    /// The shortest sample.
    pub fn min_ns(&self) -> Option<f64> {
        self.quantile_ns(0.0)
    }

    /// The longest sample.
    pub fn max_ns(&self) -> Option<f64> {
        self.quantile_ns(1.0)
    }

    /// The mean of the samples.
    pub fn mean_ns(&self) -> Option<f64> {
        self.measurement().map(|measurement| measurement.mean_ns())
    }

    /// See [`Measurement::quantile_ns`].
    pub fn quantile_ns(&self, q: f64) -> Option<f64> {
        self.measurement().map(|measurement| measurement.quantile_ns(q))
    }

    /// Floating-point operations per second, at the median.
    pub fn flops_per_s(&self) -> Option<f64> {
        self.per_second(self.flops)
    }

    /// Bytes per second, at the median.
    pub fn bytes_per_s(&self) -> Option<f64> {
        self.per_second(self.bytes)
    }

    fn per_second(&self, amount: u64) -> Option<f64> {
        self.median_ns.filter(|ns| *ns > 0.0 && amount > 0).map(|ns| amount as f64 / ns * 1e9)
    }

    /// The rate that the binding ceiling limits, such as `91.3 GFLOP/s`.
    #[doc(hidden)]
    pub fn rate(&self) -> Option<String> {
        let arithmetic = || self.flops_per_s().map(|flops| rate(flops, "FLOP"));
        let traffic = || self.bytes_per_s().map(|bytes| rate(bytes, "B"));
        if self.bound.as_ref().is_some_and(|bound| bound != "compute") {
            traffic()
        } else {
            arithmetic().or_else(traffic)
        }
    }

    /// Such as `93% of compute`.
    #[doc(hidden)]
    pub fn share_of_ceiling(&self) -> Option<String> {
        self.peak_fraction
            .zip(self.bound.as_ref())
            .map(|(fraction, bound)| format!("{:.0}% of {bound}", 100.0 * fraction))
    }
}

impl fmt::Display for BenchResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<String> = self.measurement().iter().map(ToString::to_string).collect();
        parts.extend(self.rate().into_iter().chain(self.share_of_ceiling()));
        parts.extend(self.gpu_peak.iter().flat_map(GpuPeak::parts));
        parts.push(match self.reason.as_ref().and_then(|reason| reason.lines().next()) {
            Some(reason) => format!("{}: {reason}", self.status),
            None => self.status.to_string(),
        });
        write!(
            f,
            "{} {}@{} ({}): {}",
            self.case,
            self.kernel,
            self.device,
            self.timing,
            parts.join(", ")
        )
    }
}
