//! What one of `overhead`'s probes measured, and what a user can do about it.

use serde::{Deserialize, Serialize};

use super::{BenchResult, Record};
use crate::units::time;
use crate::words::word_enum;

word_enum! {
    /// How a program reaches its driver.
    Style, "binding style" {
        /// Through kernelmark's own layer, which turns every failure into an error.
        Checked = "checked",
        /// Through the backend's library, with no look at what it answers.
        Unchecked = "unchecked",
        /// Through the driver's entry points, resolved in advance.
        Raw = "raw",
        /// Metal: the objects of a submission are left to an autorelease pool.
        Autoreleased = "autoreleased",
        /// Metal: each is retained, and released when it is done with.
        Retained = "retained",
    }
}

/// The settings of one of `overhead`'s probes, whose name is the result's `pattern`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct DriverProbe {
    /// Which of the probe's costs, such as `cold`, `release` or `upload`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// The binding style, for a probe that comes in several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub style: Option<Style>,
    /// The size of the buffer or the transfer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The launches in one submission or graph.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<u64>,
    /// For `inference_sim`: the share of its time that as many empty launches take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overhead_share: Option<f64>,
}

impl Record {
    /// What the probes mean for someone who writes a runtime, in a few sentences for each device.
    #[doc(hidden)]
    pub fn overhead_advice(&self) -> Vec<String> {
        let is_usual = |result: &&BenchResult| {
            let is_checked =
                |probe: &DriverProbe| probe.style.is_none_or(|style| style == Style::Checked);
            result.probe.as_ref().is_some_and(is_checked)
                && result.median_ns.is_some_and(|ns| ns > 0.0)
                && result.build.is_none()
        };
        let mut devices: Vec<Vec<&BenchResult>> = Vec::new();
        for result in self.results.iter().filter(is_usual) {
            let is_same = |other: &BenchResult| {
                (other.machine, &other.device, &other.adapter)
                    == (result.machine, &result.device, &result.adapter)
            };
            match devices.iter_mut().find(|results| is_same(results[0])) {
                Some(results) => results.push(result),
                None => devices.push(vec![result]),
            }
        }
        devices.iter().flat_map(|results| advice(results)).collect()
    }
}

/// `results` are one device's, and all have times.
fn advice(results: &[&BenchResult]) -> Vec<String> {
    let cheapest = |pattern: &str| {
        let of_probe = results.iter().filter(|result| result.pattern == pattern);
        let costs = of_probe.filter_map(|result| Some((result.median_ns?, result.probe.as_ref()?)));
        costs.min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let alone = cheapest("dispatch_sync").map(|cost| cost.0);
    let mut lines: Vec<String> = Vec::new();
    lines.extend(alone.map(|ns| {
        format!("launching dominates a kernel under {} that is awaited alone", time(ns))
    }));
    for (pattern, together) in [("dispatch_batch", "one submission"), ("graph_replay", "a graph")] {
        let Some((ns, DriverProbe { batch: Some(batch), .. })) = cheapest(pattern) else {
            continue;
        };
        lines.push(match alone {
            Some(alone) if *batch == 1 || ns >= alone => {
                format!("putting launches in {together} saves nothing")
            }
            Some(alone) => format!(
                "with {batch} launches in {together} that falls to {}, which saves {} a launch ({:.0}%)",
                time(ns),
                time(alone - ns),
                (100.0 * (1.0 - ns / alone)).floor()
            ),
            None => format!("with {batch} in {together}, a launch costs {}", time(ns)),
        });
    }
    let shares = results.iter().filter_map(|result| result.probe.as_ref()?.overhead_share);
    lines.extend(shares.map(|share| {
        format!("{:.0}% of the simulated inference is the cost of launching", 100.0 * share)
    }));
    lines.into_iter().map(|line| format!("{}: {line}", results[0].device)).collect()
}
