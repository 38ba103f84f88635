//! Whether a regression gate has failed, and why.

use kernelmark_core::record::{ChangeKind, Finding, Gate, Record};
use kernelmark_core::units::count;

/// What the gate made of each comparison and each change. It is empty if there was no gate.
fn outcomes(record: &Record) -> impl Iterator<Item = Gate> {
    let of_pairs = record.comparisons.iter().map(|comparison| comparison.finding.gate);
    of_pairs.chain(record.changes.iter().map(|change| change.gate)).flatten()
}

/// The pair tripped the gate because the new side did not run, and not by being slower.
pub fn is_lost(finding: &Finding) -> bool {
    finding.gate == Some(Gate::Tripped) && finding.speedup.is_none()
}

fn has_compared_nothing(record: &Record) -> bool {
    // One part of a sweep may have no pair by chance. A new case trips only if no part has one.
    let mut new_cases = record.changes.iter().filter(|change| change.change == ChangeKind::New);
    let is_whole = record.parts.is_empty() || new_cases.any(|it| it.gate == Some(Gate::Tripped));
    record.complete
        && is_whole
        && outcomes(record).next().is_some()
        && record.comparisons.iter().all(|comparison| comparison.finding.speedup.is_none())
}

pub fn has_failed(record: &Record) -> bool {
    outcomes(record).any(|gate| gate == Gate::Tripped) || has_compared_nothing(record)
}

/// Why the gate failed, if that was for another reason than a slowdown.
pub fn failure(record: &Record) -> Option<String> {
    if has_compared_nothing(record) {
        return Some("the gate failed, because it compared nothing: no case ran on both sides under the same name and definition".to_owned());
    }
    let changes = record.changes.iter().filter(|change| change.gate == Some(Gate::Tripped));
    let pairs = record.comparisons.iter().filter(|comparison| is_lost(&comparison.finding));
    let lost: Vec<String> = (changes.map(|change| format!("{}/{}", change.case, change.kernel)))
        .chain(pairs.filter_map(|it| Some(format!("{}/{}", it.case, record.result(&it.b)?.kernel))))
        .collect();
    (!lost.is_empty()).then(|| {
        format!(
            "the gate failed, because it lost {} that the old side had: {}; if that is meant, name each with --allow-lost",
            count(lost.len(), "case"),
            lost.join(", ")
        )
    })
}
