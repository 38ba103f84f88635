//! What is said of results, in words that suit the terminal, Markdown and HTML alike.

use std::collections::HashMap;

use kernelmark_core::record::{
    BenchResult, CheckKind, Finding, Gate, Machine, Record, Status, Verdict,
};
use kernelmark_core::units::{count, time};

use super::{Labels, gate, weighted_speedups};

/// The status, with the share of the tolerance that was used if it is right.
pub fn check_text(result: &BenchResult) -> String {
    let Some(check) = result.check.as_ref().filter(|_| result.status == Status::Ok) else {
        return result.status.to_string();
    };
    let mut text = match 100.0 * check.worst_over_tolerance {
        0.0 => "ok, exact".to_owned(),
        ..1.0 => "ok, <1% of tolerance".to_owned(),
        percent => format!("ok, {percent:.0}% of tolerance"),
    };
    let is_whole = check.kind == CheckKind::Full || check.is_completed;
    text.extend(result.precision.as_ref().map(|precision| format!(" as {precision}")));
    text.extend(result.input_limit.map(|limit| format!(", for inputs up to {limit}")));
    text.extend((!is_whole).then_some(" (outputs sampled)"));
    text
}

/// What the table's figures are held to, for those that it has.
pub fn legend(record: &Record) -> Vec<&'static str> {
    let has = |holds: fn(&BenchResult) -> bool| record.results.iter().any(holds);
    let has_interval = record.comparisons.iter().any(|it| it.finding.interval.is_some());
    let lines = [
        (
            has(|it| it.status == Status::Ok),
            "tolerance: the error that rounding can explain; a kernel past 100% of it is wrong",
        ),
        (
            has(|it| it.status == Status::Unverified),
            "unverified: it ran, and there is no reference to say whether it is right",
        ),
        (
            has(|it| it.peak_fraction.is_some()),
            "ceiling: this machine's measured limit, in arithmetic or in the cache or memory named",
        ),
        (
            has_interval,
            "→: that kernel's speed over the first one's, and [the range that holds it, with 99% confidence]",
        ),
    ];
    lines.into_iter().filter(|line| line.0).map(|line| line.1).collect()
}

pub fn finding_text(finding: &Finding) -> String {
    match finding.gate {
        _ if gate::is_lost(finding) => format!("{finding}, so the gate lost this case"),
        Some(Gate::Tripped) => format!("{finding}, past the limit"),
        Some(Gate::Undecided) => format!("{finding}, gate undecided"),
        _ => finding.to_string(),
    }
}

/// Such as `1. fast.c = tuned (tied), 3. naive`, if the results of one case have ranks.
pub fn ranking(results: &[&BenchResult], labels: &Labels) -> Option<String> {
    let mut ranked: Vec<_> =
        results.iter().filter_map(|it| Some((it.rank?, labels.of(it)))).collect();
    ranked.sort_by_key(|entry| entry.0);
    let place = |(rank, names): (usize, Vec<String>)| match names.len() {
        1 => format!("{rank}. {}", names[0]),
        _ => format!("{rank}. {} (tied)", names.join(" = ")),
    };
    let places: Vec<String> = super::grouped(ranked).into_iter().map(place).collect();
    (!places.is_empty()).then(|| places.join(", "))
}

/// A line for each case that has a ranking, and for each comparison that is inconclusive.
pub fn comparison_notes(record: &Record, labels: &Labels) -> Vec<String> {
    let groups = super::grouped(record.comparisons.iter().map(|it| (&it.a, it)));
    let mut notes = Vec::new();
    for (a, comparisons) in groups {
        let ids = [a].into_iter().chain(comparisons.iter().map(|it| &it.b));
        let results: Vec<_> = ids.filter_map(|id| record.result(id)).collect();
        let ranking = ranking(&results, labels).map(|ranking| format!("ranking: {ranking}"));
        let outlooks = comparisons.iter().filter(|_| results.iter().all(|it| it.trial.is_none()));
        let own = ranking.into_iter().chain(outlooks.filter_map(|it| it.finding.outlook()));
        notes.extend(own.map(|note| format!("{}: {note}", comparisons[0].case)));
    }
    notes
}

/// For a Python kernel, the PyTorch operations that it called and what the interpreter costs.
pub fn python_facts(result: &BenchResult) -> Option<String> {
    const MOST_SHOWN: usize = 6;
    let calls = result.operations.as_ref().map(|all| match all.len() {
        0 => "calls no PyTorch operation".to_owned(),
        1..=MOST_SHOWN => format!("calls {}", all.join(", ")),
        more => format!("calls {} and {} more", all[..MOST_SHOWN].join(", "), more - MOST_SHOWN),
    });
    let cost = result.interpreter_ns.map(|ns| format!("the interpreter takes {} a call", time(ns)));
    let facts: Vec<String> = calls.into_iter().chain(cost).collect();
    (!facts.is_empty()).then(|| facts.join("; "))
}

/// KernelBench's score of a suite: the share of its problems whose candidate is right, and more than
/// p times as fast as the reference. Here the whole interval must show that.
pub fn fast_p(record: &Record) -> Option<String> {
    let candidates: Vec<_> = record.results.iter().filter(|it| it.suite.is_some()).collect();
    let findings: HashMap<&str, &Finding> =
        record.comparisons.iter().map(|it| (it.b.as_str(), &it.finding)).collect();
    let score = |p: u8| {
        let is_fast = |finding: &&Finding| {
            finding.verdict == Verdict::Faster
                && finding.interval.is_some_and(|it| it[0] > p.into())
        };
        let right = candidates.iter().filter(|it| it.status == Status::Ok);
        let fast = right.filter(|it| p == 0 || findings.get(&*it.id).is_some_and(is_fast)).count();
        let all = candidates.len();
        format!("fast_{p} = {:.2} ({fast} of {all})", fast as f64 / all as f64)
    };
    (!candidates.is_empty()).then(|| format!("fast_p: {}", [0, 1, 2].map(score).join(", ")))
}

/// The closing lines.
pub fn conclusions(record: &Record) -> Vec<String> {
    tallies(record).into_iter().chain(fast_p(record)).collect()
}

/// The closing lines that come before any notes.
pub fn tallies(record: &Record) -> Vec<String> {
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
    lines.extend(gate::failure(record));
    lines.extend(record.overhead_advice());
    lines
}

/// Whether a geometric mean of the speed-ups means anything. It does not for a model's cases or a
/// driver's probes, which differ in weight, nor for a run-off or a ranking, nor across unlike machines.
fn has_one_mean(record: &Record) -> bool {
    let kinds = super::machine_kinds(record);
    let mut judged =
        record.comparisons.iter().filter_map(|comparison| record.result(&comparison.b));
    let first = judged.clone().next().map(|result| kinds.get(result.machine));
    record.workloads.is_empty()
        && judged.clone().all(|result| result.probe.is_none())
        && judged.all(|result| {
            result.trial.is_none()
                && result.rank.is_none()
                && Some(kinds.get(result.machine)) == first
        })
}

/// One warning of each sort. The parts of a sweep give the same ones, with other figures.
pub fn machine_warnings<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> Vec<&'a String> {
    let conditions = machines.into_iter().flat_map(|machine| &machine.conditions);
    let all = conditions.flat_map(|conditions| &conditions.warnings);
    let sorts = super::grouped(all.map(|warning| (warning.replace(char::is_numeric, ""), warning)));
    sorts.into_iter().map(|(_, warnings)| warnings[0]).collect()
}
