//! A record as Google Benchmark writes its results, for the tools and dashboards that read those.

use std::collections::HashMap;

use kernelmark::backends::DeviceChoice;
use kernelmark::present::{Colour, Terminal, grouped, machine_kinds};
use kernelmark::record::Record;
use kernelmark::{BenchResult, Timing};
use kernelmark_core::units::count;
use serde_json::json;

/// How every export starts.
pub const SIGNATURE: &str = "{\"exporter\": \"kernelmark\",";

/// A dashboard follows a name from run to run, so it says nothing that depends on what else ran,
/// unless that is needed to keep unlike results apart.
fn name(result: &BenchResult) -> String {
    let usual_cache = DeviceChoice::first_of(&result.device).default_cache();
    let parts = [
        Some(format!("{}/{}@{}", result.case, result.kernel, result.device)),
        (result.threads > 1).then(|| format!("threads:{}", result.threads)),
        (result.cache != usual_cache && result.probe.is_none()).then(|| result.cache.to_string()),
        (result.timing != Timing::Kernel).then(|| result.timing.to_string()),
        result.build.clone(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}

/// Each result under its name. Results that share one are repetitions.
fn named<'a>(record: &Record, timed: &[&'a BenchResult]) -> Vec<(String, Vec<&'a BenchResult>)> {
    let kinds = machine_kinds(record);
    let mut all = Vec::new();
    for (name, results) in grouped(timed.iter().map(|result| (name(result), *result))) {
        let places =
            grouped(results.into_iter().map(|it| {
                ((kinds[it.machine], &it.adapter, &record.machines[it.machine].build), it)
            }));
        let is_shared = places.len() > 1;
        all.extend(places.into_iter().map(|((kind, adapter, build), results)| {
            let adapter = adapter.as_deref().unwrap_or_default();
            (
                if is_shared {
                    format!("{name}/{adapter}/machine:{kind}/build:{build:.7}")
                } else {
                    name.clone()
                },
                results,
            )
        }));
    }
    all
}

pub fn render(record: &Record) -> String {
    // Google Benchmark gives a failure a time of zero, which its readers take for a speed-up.
    let (timed, untimed): (Vec<_>, Vec<_>) =
        record.results.iter().partition(|it| it.median_ns.is_some());
    if !untimed.is_empty() {
        let message =
            format!("the export leaves out {} with no time", count(untimed.len(), "result"));
        Terminal::stderr().problem(Colour::Yellow, "warning", &message);
    }
    let (mut lines, mut families) = (Vec::new(), HashMap::new());
    for (name, results) in named(record, &timed) {
        let next = families.len();
        let (family, instances) = families.entry(&results[0].pattern).or_insert((next, 0));
        for (repetition, result) in results.iter().enumerate() {
            let calls = result.calls_per_sample.unwrap_or(1);
            let mut entry = json!({
                "name": name,
                "run_name": name,
                "run_type": "iteration",
                "family_index": family,
                "per_family_instance_index": instances,
                "repetitions": results.len(),
                "repetition_index": repetition,
                "threads": result.threads,
                "iterations": calls.saturating_mul(result.samples_ns.len() as u64),
                "real_time": result.median_ns,
                "cpu_time": result.median_ns,
                "time_unit": "ns",
                "label": result.status.name(),
            });
            for (counter, value) in [
                ("bytes_per_second", result.bytes_per_s()),
                ("flops_per_second", result.flops_per_s()),
                ("peak_fraction", result.peak_fraction),
            ] {
                value.into_iter().for_each(|value| entry[counter] = value.into());
            }
            lines.push(entry.to_string());
        }
        *instances += 1;
    }
    let machine = record.machines.first().cloned().unwrap_or_default();
    let context = json!({
        "executable": "kernelmark",
        "library_version": machine.version,
        "json_schema_version": 1,
        "num_cpus": machine.cores,
        "caches": [],
        "cpu": machine.cpu,
        "gpus": machine.gpus.join(", "),
        "git_commit": machine.git_commit.unwrap_or_default(),
    });
    format!("{SIGNATURE}\n\"context\": {context},\n\"benchmarks\": [\n{}\n]}}\n", lines.join(",\n"))
}
