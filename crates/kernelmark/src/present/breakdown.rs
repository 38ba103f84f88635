//! Where a model's time goes: each kernel's time, weighted by how often a pass calls it.

use std::collections::HashMap;

use kernelmark_core::record::{BenchResult, ModelWorkload, Record, Usage, Verdict};
use kernelmark_core::units::{count, significant, time};

use super::{Labels, grouped};

/// Said wherever a sum is shown.
pub const SUM_OF_KERNELS: &str = "This is a sum of kernels, each timed alone, and not end-to-end \
    latency. With a warm cache, a weight that fits it is read faster than in the model.";

/// One pass, as one kernel ran it on one device of one kind of machine.
pub struct Breakdown<'a> {
    pub workload: &'a ModelWorkload,
    /// The kernel, with whatever else tells it from the record's others.
    pub label: String,
    /// From the most time to the least. Cases without a time are left out.
    pub rows: Vec<Row<'a>>,
    pub total_ns: f64,
}

pub struct Row<'a> {
    pub usage: &'a Usage,
    pub result: &'a BenchResult,
    /// The time of all its calls.
    pub total_ns: f64,
}

fn title(workload: &ModelWorkload) -> String {
    format!("{}, {}", workload.model, workload.pass)
}

fn coverage(timed: usize, workload: &ModelWorkload) -> String {
    match workload.kernels.len() {
        all if all == timed => count(all, "kernel"),
        all => format!("only {timed} of {all} kernels"),
    }
}

pub fn breakdowns(record: &Record) -> Vec<Breakdown<'_>> {
    if record.workloads.is_empty() {
        return Vec::new();
    }
    let labels = Labels::of_passes(record);
    let timed = record.results.iter().filter(|result| result.median_ns.is_some());
    let timed = timed.filter(|result| result.trial.is_none());
    let groups = grouped(timed.map(|result| (labels.of(result), (result.case.as_str(), result))));
    let groups: Vec<(String, HashMap<_, _>)> =
        groups.into_iter().map(|(label, results)| (label, results.into_iter().collect())).collect();
    let mut all = Vec::new();
    for workload in &record.workloads {
        for (label, results) in &groups {
            let mut rows: Vec<Row> = (workload.kernels.iter())
                .filter_map(|usage| {
                    let result = *results.get(usage.case.as_str())?;
                    Some(Row { usage, result, total_ns: result.median_ns? * usage.calls as f64 })
                })
                .collect();
            rows.sort_by(|a, b| b.total_ns.total_cmp(&a.total_ns));
            let total_ns = rows.iter().map(|row| row.total_ns).sum();
            if total_ns > 0.0 {
                all.push(Breakdown { workload, label: label.clone(), rows, total_ns });
            }
        }
    }
    all
}

impl Breakdown<'_> {
    pub const COLUMNS: [&'static str; 6] = ["share", "time", "calls", "ceiling", "role", "case"];

    pub fn title(&self) -> String {
        format!("{}, {}", title(self.workload), self.label)
    }

    /// The sum, what it would be if every kernel ran at its ceiling, and the tokens a second.
    pub fn summary(&self) -> String {
        let at_ceiling = |row: &Row| Some(row.total_ns * row.result.peak_fraction?.min(1.0));
        let least: Option<f64> = self.rows.iter().map(at_ceiling).sum();
        let tokens =
            self.workload.tokens.filter(|_| self.rows.len() == self.workload.kernels.len());
        let rate = tokens.map(|tokens| significant(tokens as f64 * 1e9 / self.total_ns));
        format!(
            "sum of {}: {}{}{}",
            coverage(self.rows.len(), self.workload),
            time(self.total_ns),
            least.map(|ns| format!(" ({} at their ceilings)", time(ns))).unwrap_or_default(),
            rate.map(|rate| format!(", or {rate} tokens a second")).unwrap_or_default()
        )
    }

    /// One row's text under each of [`Self::COLUMNS`].
    pub fn cells(&self, row: &Row) -> [String; 6] {
        [
            format!("{:.1}%", 100.0 * row.total_ns / self.total_ns),
            time(row.total_ns),
            row.usage.calls.to_string(),
            row.result.share_of_ceiling().unwrap_or_default(),
            row.usage.roles.join(", "),
            row.usage.case.clone(),
        ]
    }
}

/// For each pass and pair of kernels, B's speed-up on the whole pass.
///
/// Each case weighs as much as its calls take in A. B's time comes from the paired ratio, which is
/// far steadier than its own median, and the interval holds if those of all the cases do.
pub fn weighted_speedups(record: &Record) -> Vec<String> {
    if record.workloads.is_empty() {
        return Vec::new();
    }
    let labels = Labels::of_passes(record);
    let pairs = grouped(record.comparisons.iter().filter_map(|comparison| {
        let (a, b) = record.result(&comparison.a).zip(record.result(&comparison.b))?;
        let finding = Some(&comparison.finding).filter(|it| it.verdict != Verdict::None)?;
        let figures = (a.median_ns?, finding.speedup?, finding.interval?);
        b.trial.is_none().then(|| ((labels.of(a), labels.of(b)), (a.case.as_str(), figures)))
    }));
    let mut lines = Vec::new();
    for ((a, b), cases) in pairs {
        let cases: HashMap<_, _> = cases.into_iter().collect();
        for workload in &record.workloads {
            let (mut of_a, mut of_b, mut timed) = (0.0, [0.0; 3], 0);
            for usage in &workload.kernels {
                let Some(&(ns, speedup, [low, high])) = cases.get(usage.case.as_str()) else {
                    continue;
                };
                let weight = ns * usage.calls as f64;
                (of_a, timed) = (of_a + weight, timed + 1);
                of_b.iter_mut().zip([speedup, low, high]).for_each(|(sum, by)| *sum += weight / by);
            }
            let [speedup, low, high] = of_b.map(|of_b| of_a / of_b);
            lines.extend((timed > 0).then(|| {
                format!(
                    "{}: {b} against {a}, weighted by calls, {speedup:.3}× [{low:.3}, {high:.3}] \
                     (sum of {}: {} against {})",
                    title(workload),
                    coverage(timed, workload),
                    time(of_b[0]),
                    time(of_a)
                )
            }));
        }
    }
    lines
}

/// The notes of every pass, each once.
pub fn workload_notes(record: &Record) -> Vec<String> {
    let notes = record.workloads.iter().flat_map(|workload| {
        workload.notes.iter().map(|note| (format!("{}: {note}", workload.model), ()))
    });
    grouped(notes).into_iter().map(|(note, _)| note).collect()
}
