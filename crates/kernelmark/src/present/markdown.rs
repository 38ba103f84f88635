//! A record as a summary for a pull request.

use std::collections::HashSet;

use kernelmark_core::record::{BenchResult, Gate, Machine, Record, Stage};
use kernelmark_core::units::{count, time};

use super::wording::{check_text, comparison_notes, conclusions, finding_text, machine_warnings};
use super::{Labels, SUM_OF_KERNELS, breakdowns, grouped, machine_kinds, plain, workload_notes};

/// The first line of every summary. A bot can find its own comment by it.
pub const SIGNATURE: &str = "<!-- kernelmark -->";

/// Names come from users, and must stay text.
fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '\n' => " ".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#' | '@' => {
            format!("\\{c}")
        }
        _ => c.to_string(),
    };
    let text: String = plain(text).chars().map(escaped).collect();
    // GitHub makes a link of any address.
    text.replace("://", "\\://").replace("www.", "www\\.")
}

fn row<const N: usize>(cells: [String; N]) -> String {
    format!("| {} |", cells.join(" | "))
}

fn model_tables(record: &Record) -> Vec<String> {
    let mut lines = Vec::new();
    for breakdown in breakdowns(record) {
        let heading =
            format!("**{}**: {}", escape(&breakdown.title()), escape(&breakdown.summary()));
        let columns = "| Share | Time | Calls | Ceiling | Role | Case |\n|--:|--:|--:|--:|---|---|";
        lines.push(format!("\n{heading}\n\n{columns}"));
        lines.extend(
            breakdown.rows.iter().map(|it| row(breakdown.cells(it).map(|cell| escape(&cell)))),
        );
    }
    lines.extend((!lines.is_empty()).then(|| format!("\n{SUM_OF_KERNELS}")));
    lines
}

/// Each kind of machine, by the number that labels give it.
fn machine_lines(record: &Record, labels: &Labels) -> Vec<String> {
    let kinds = grouped(machine_kinds(record).into_iter().zip(&record.machines));
    let line = |(kind, machines): &(usize, Vec<&Machine>)| {
        let name = if kinds.len() > 1 { format!("machine {kind}, ") } else { String::new() };
        let Machine { cpu, cores, isa, gpus, .. } = machines[0];
        let gpus: String = gpus.iter().map(|gpu| format!(", {gpu}")).collect();
        let settings = labels.shared.join(", ");
        format!("{name}{cpu} ({}, {isa}{gpus}): {settings}", count(*cores, "core"))
    };
    kinds.iter().map(line).collect()
}

/// The record as a summary, with `notices` above all else.
pub fn markdown(record: &Record, notices: &[String]) -> String {
    let labels = Labels::of_record(record);
    let median =
        |result: &BenchResult| result.median_ns.map_or_else(|| result.status.to_string(), time);
    let mut lines = vec![SIGNATURE.to_owned(), "### kernelmark".to_owned()];
    lines.extend(notices.iter().map(|notice| format!("\n**Warning:** {}", escape(notice))));
    lines.extend(model_tables(record));
    let has_won = |result: &&BenchResult| {
        result.trial.as_ref().is_some_and(|trial| trial.stage == Stage::Winner)
    };
    lines.extend(record.results.iter().filter(has_won).map(|result| {
        format!("\n**Winner** on {}: {}", escape(&result.case), escape(&labels.of(result)))
    }));
    if !record.comparisons.is_empty() {
        lines.extend(
            [
                "",
                "| Case | A | B | A's time | B's time | Verdict on B, with its 99% interval |",
                "|---|---|---|--:|--:|---|",
            ]
            .map(str::to_owned),
        );
    }
    for comparison in &record.comparisons {
        let Some((a, b)) = record.result(&comparison.a).zip(record.result(&comparison.b)) else {
            continue;
        };
        let stress = if comparison.finding.gate == Some(Gate::Tripped) { "**" } else { "" };
        let verdict = format!("{stress}{}{stress}", finding_text(&comparison.finding));
        lines.push(row([
            escape(&comparison.case),
            escape(&labels.of(a)),
            escape(&labels.of(b)),
            median(a),
            median(b),
            verdict,
        ]));
    }
    let compared: HashSet<&String> =
        record.comparisons.iter().flat_map(|comparison| [&comparison.a, &comparison.b]).collect();
    for (index, result) in
        record.results.iter().filter(|result| !compared.contains(&result.id)).enumerate()
    {
        if index == 0 {
            lines.extend(
                [
                    "",
                    "| Case | Kernel | Median | Rate | Ceiling | Check |",
                    "|---|---|--:|--:|--:|---|",
                ]
                .map(str::to_owned),
            );
        }
        let [rate, ceiling] =
            [result.rate(), result.share_of_ceiling()].map(Option::unwrap_or_default);
        lines.push(row([
            result.case.clone(),
            labels.of(result),
            median(result),
            rate,
            ceiling,
            check_text(result),
        ]
        .map(|cell| escape(&cell))));
    }
    let reasons = record.results.iter().filter_map(|result| {
        Some(format!("{}, {}: {}", result.case, labels.of(result), result.reason.as_ref()?))
    });
    let of_comparisons = record.comparisons.iter().flat_map(|comparison| {
        comparison.finding.warnings.iter().map(|warning| format!("{}: {warning}", comparison.case))
    });
    let warnings = of_comparisons.chain(
        machine_warnings(&record.machines).into_iter().map(|warning| format!("warning: {warning}")),
    );

    lines.push(String::new());
    lines.extend(
        conclusions(record)
            .into_iter()
            .chain(comparison_notes(record, &labels))
            .chain(workload_notes(record))
            .chain(record.overhead_advice())
            .chain(reasons)
            .chain(warnings)
            .chain(machine_lines(record, &labels))
            .map(|note| format!("- {}", escape(&note))),
    );
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_stay_text() {
        assert_eq!(super::escape("a|b <img> *c*\n[d](e)"), r"a\|b \<img\> \*c\* \[d\](e)");
    }
}
