//! What is said of results, in words that suit the terminal, Markdown and HTML alike.

use kernelmark_core::record::{BenchResult, CheckKind, Finding, Gate, Machine, Record, Status};
use kernelmark_core::units::count;

use super::weighted_speedups;

/// The status, with the largest error if it is right.
pub fn check_text(result: &BenchResult) -> String {
    let Some(check) = result.check.as_ref().filter(|_| result.status == Status::Ok) else {
        return result.status.to_string();
    };
    let mut text = format!("ok {:.1e}", check.max_abs_error);
    text.extend((check.kind != CheckKind::Full).then(|| format!(" ({})", check.kind)));
    text.extend(result.precision.as_ref().map(|precision| format!(" as {precision}")));
    text
}

pub fn finding_text(finding: &Finding) -> String {
    match finding.gate {
        Some(Gate::Tripped) => format!("{finding}, past the limit"),
        Some(Gate::Undecided) => format!("{finding}, gate undecided"),
        _ => finding.to_string(),
    }
}

/// The closing lines.
pub fn conclusions(record: &Record) -> Vec<String> {
    let tally = |names: &mut dyn Iterator<Item = &'static str>| {
        let mut counts: Vec<(&str, usize)> = Vec::new();
        for name in names {
            match counts.iter_mut().find(|known| known.0 == name) {
                Some(known) => known.1 += 1,
                None => counts.push((name, 1)),
            }
        }
        counts
            .iter()
            .map(|(name, number)| format!("{number} {name}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut lines: Vec<String> = record
        .changes
        .iter()
        .map(|change| format!("{}: {} {}", change.change, change.case, change.kernel))
        .collect();
    if !record.results.is_empty() {
        lines.push(format!(
            "{}: {}",
            count(record.results.len(), "result"),
            tally(&mut record.results.iter().map(|result| result.status.name()))
        ));
    }
    let findings = || record.comparisons.iter().map(|comparison| &comparison.finding);
    if let Some((mean, [low, high])) = record.mean_speedup().filter(|_| findings().count() > 1) {
        let verdicts = tally(&mut findings().map(|finding| finding.verdict.name()));
        let mut line = format!("{}: {verdicts}", count(findings().count(), "comparison"));
        line.extend(
            has_one_mean(record)
                .then(|| format!("; geometric mean {mean:.3}× [{low:.3}, {high:.3}]")),
        );
        lines.push(line);
    }
    lines.extend(weighted_speedups(record));
    lines.extend(
        record
            .parts
            .iter()
            .filter(|_| record.parts.len() == 1)
            .map(|part| format!("this is part {} of {}", part.number, part.of)),
    );
    if findings().any(|finding| finding.gate.is_some()) {
        lines.push(format!(
            "gate: {}",
            tally(&mut findings().filter_map(|finding| Some(finding.gate?.name())))
        ));
        let undecided = record
            .comparisons
            .iter()
            .filter(|comparison| comparison.finding.gate == Some(Gate::Undecided));
        lines.extend(undecided.map(|comparison| format!("undecided: {}", comparison.case)));
    }
    lines.extend(record.overhead_advice());
    lines
}

/// A model's cases do not weigh alike, nor do a driver's probes, a run-off sets many kernels against
/// one, and unlike machines are never pooled.
fn has_one_mean(record: &Record) -> bool {
    let kinds = super::machine_kinds(record);
    let mut judged =
        record.comparisons.iter().filter_map(|comparison| record.result(&comparison.b));
    let first = judged.clone().next().map(|result| kinds.get(result.machine));
    record.workloads.is_empty()
        && judged.clone().all(|result| result.probe.is_none())
        && judged.all(|result| result.trial.is_none() && Some(kinds.get(result.machine)) == first)
}

/// One warning of each sort. The parts of a sweep give the same ones, with other figures.
pub fn machine_warnings<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> Vec<&'a String> {
    let conditions = machines.into_iter().flat_map(|machine| &machine.conditions);
    let all = conditions.flat_map(|conditions| &conditions.warnings);
    let sorts = super::grouped(all.map(|warning| (warning.replace(char::is_numeric, ""), warning)));
    sorts.into_iter().map(|(_, warnings)| warnings[0]).collect()
}
