//! The table of results. Its columns are sized from the plan, so each row can be printed as soon as
//! its case ends.

use std::collections::HashMap;

use kernelmark_core::record::{BenchResult, Finding, Machine, Record, Status, Verdict};
use kernelmark_core::units::{count, time};

use super::wording::{
    check_text, fast_p, finding_text, legend, machine_warnings, python_facts, ranking, tallies,
};
use super::{
    Breakdown, Colour, Labels, SUM_OF_KERNELS, Terminal, breakdowns, plain, workload_notes,
};
use crate::backends::is_host;

pub struct Table {
    labels: Labels,
    case_width: usize,
    label_width: usize,
    is_timed: bool,
    /// Warnings, each said once below the table and marked by number in its rows.
    notes: HashMap<String, usize>,
    /// The GPUs named so far. Only a worker learns a device's name.
    gpus: Vec<String>,
}

/// Prints a whole record.
pub fn show_record(terminal: &mut Terminal, record: &Record) {
    let mut table = Table::labelled(Labels::of_record(record), record.results.iter(), true);
    record.machines.last().inspect(|machine| table.heading(terminal, machine));
    table.rows_so_far(terminal, record);
    table.summary(terminal, record);
}

/// A record as the command prints it.
pub fn record_text(record: &Record) -> String {
    let is_timed = record.results.iter().any(|result| result.median_ns.is_some());
    let mut table = Table::new(record.results.iter(), is_timed);
    Terminal::capture(|terminal| {
        record.machines.last().inspect(|machine| table.heading(terminal, machine));
        table.rows_so_far(terminal, record);
        table.summary(terminal, record);
    })
}

impl Table {
    pub fn new<'a>(results: impl Iterator<Item = &'a BenchResult> + Clone, is_timed: bool) -> Self {
        Self::labelled(Labels::new(results.clone(), is_timed), results, is_timed)
    }

    fn labelled<'a>(
        labels: Labels,
        results: impl Iterator<Item = &'a BenchResult> + Clone,
        is_timed: bool,
    ) -> Self {
        let widest = |heading: &str, text: &dyn Fn(&BenchResult) -> usize| {
            results.clone().map(text).fold(heading.len(), usize::max)
        };
        let case_width = widest("case", &|result| result.case.chars().count());
        let label_width = widest("kernel", &|result| labels.of(result).chars().count());
        Self { labels, case_width, label_width, is_timed, notes: HashMap::new(), gpus: Vec::new() }
    }

    fn names(&self, case: &str, label: &str) -> String {
        let Self { case_width, label_width, .. } = *self;
        let names = if self.labels.is_needed {
            format!("{case:case_width$}  {label:label_width$}  ")
        } else {
            format!("{case:case_width$}  ")
        };
        plain(&names).replace('\n', " ")
    }

    fn figures(&self, [median, spread, rate, ceiling]: [&str; 4]) -> String {
        if self.is_timed {
            format!("{median:>8} {spread:<7} {rate:>12}  {ceiling:>15}  ")
        } else {
            String::new()
        }
    }

    pub fn heading(&self, terminal: &mut Terminal, machine: &Machine) {
        let about = format!(
            "{} ({}, {}): {}",
            machine.cpu,
            count(machine.cores, "core"),
            machine.isa,
            self.labels.shared.join(", ")
        );
        terminal.line(&terminal.paint(Colour::Dim, about.trim_end_matches([':', ' '])));
        let columns = self.names("case", "kernel")
            + &self.figures(["median", "spread", "rate", "ceiling"])
            + "check";
        terminal.line(&terminal.paint(Colour::Bold, &columns));
    }

    pub fn rows_so_far(&mut self, terminal: &mut Terminal, record: &Record) {
        let by_other: HashMap<&str, _> = record
            .comparisons
            .iter()
            .map(|comparison| (comparison.b.as_str(), comparison))
            .collect();
        let mut results = record.results.iter().peekable();
        while let Some(a) = results.next() {
            let against_a = |b: &BenchResult| by_other.get(b.id.as_str()).filter(|it| it.a == a.id);
            let (mut group, mut findings) = (vec![a], Vec::new());
            while let Some(b) = results.next_if(|b| against_a(b).is_some()) {
                findings.extend(against_a(b).map(|comparison| &comparison.finding));
                group.push(b);
            }
            self.rows(terminal, &group, &findings);
        }
    }

    /// One case: its results, the finding on each after the first, and their ranking.
    pub fn rows(
        &mut self,
        terminal: &mut Terminal,
        results: &[&BenchResult],
        findings: &[&Finding],
    ) {
        for result in results.iter().filter(|result| !is_host(&result.device)) {
            let gpu = result.adapter.as_ref().map(|name| format!("{} is {name}", result.device));
            if let Some(gpu) = gpu.filter(|gpu| !self.gpus.contains(gpu)) {
                terminal.line(&terminal.paint(Colour::Dim, &gpu));
                self.gpus.push(gpu);
            }
        }
        for (side, result) in results.iter().enumerate() {
            let measurement = result.measurement();
            let median = measurement.as_ref().map(|measurement| time(measurement.median_ns()));
            let spread =
                measurement.map(|measurement| format!("±{:.1}%", 100.0 * measurement.spread()));
            let figures = [median, spread, result.rate(), result.share_of_ceiling()]
                .map(Option::unwrap_or_default);
            let colour = match result.status {
                Status::Ok => Colour::Green,
                Status::Unverified | Status::Skipped => Colour::Yellow,
                _ => Colour::Red,
            };
            let names =
                self.names(if side == 0 { &result.case } else { "" }, &self.labels.of(result));
            let (figures, marks) = (
                plain(&self.figures(figures.each_ref().map(String::as_str))),
                self.marks(&result.warnings),
            );
            terminal.line(&format!(
                "{names}{figures}{}{marks}",
                terminal.paint(colour, &check_text(result))
            ));
            explain(terminal, result);
            if let Some(finding) = side.checked_sub(1).and_then(|index| findings.get(index)) {
                self.verdict_row(terminal, finding);
            }
        }
        if let Some(ranking) = ranking(results, &self.labels) {
            let line = format!("{:indent$}  ranking: {ranking}", "", indent = self.case_width);
            terminal.line(&terminal.paint(Colour::Bold, &line));
        }
    }

    fn verdict_row(&mut self, terminal: &mut Terminal, finding: &Finding) {
        let colour = match finding.verdict {
            Verdict::Faster => Colour::Green,
            Verdict::Slower => Colour::Red,
            Verdict::Equivalent => Colour::Bold,
            _ => Colour::Yellow,
        };
        let pairs =
            if finding.pairs > 0 { format!(", {} pairs", finding.pairs) } else { String::new() };
        let (indent, marks) = (self.case_width, self.marks(&finding.warnings));
        terminal.line(&format!(
            "{:indent$}  → {}{pairs}{marks}",
            "",
            terminal.paint(colour, &finding_text(finding))
        ));
        finding.outlook().inspect(|outlook| terminal.line(&format!("{:indent$}    {outlook}", "")));
    }

    fn marks(&mut self, warnings: &[String]) -> String {
        let mark = |warning: &String| {
            let next = self.notes.len() + 1;
            format!(" [{}]", self.notes.entry(warning.clone()).or_insert(next))
        };
        warnings.iter().map(mark).collect()
    }

    pub fn summary(&self, terminal: &mut Terminal, record: &Record) {
        terminal.line("");
        legend(record).iter().for_each(|line| terminal.line(&terminal.paint(Colour::Dim, line)));
        show_breakdowns(terminal, record);
        tallies(record).iter().for_each(|line| terminal.line(&plain(line)));
        let mut notes: Vec<_> = self.notes.iter().map(|(note, number)| (number, note)).collect();
        notes.sort_unstable();
        for (number, note) in notes {
            terminal.line(&plain(&format!("[{number}] {note}")));
        }
        fast_p(record).inspect(|line| terminal.line(line));
        machine_warnings(&record.machines)
            .into_iter()
            .for_each(|warning| Terminal::stderr().problem(Colour::Yellow, "warning", warning));
    }
}

fn show_breakdowns(terminal: &mut Terminal, record: &Record) {
    let all = breakdowns(record);
    for breakdown in &all {
        let rows: Vec<_> = breakdown.rows.iter().map(|row| breakdown.cells(row)).collect();
        let width = rows.iter().map(|cells| cells[4].len()).fold(4, usize::max);
        let line = |[share, time, calls, ceiling, role, case]: [String; 6]| {
            format!("{share:>6}  {time:>8}  {calls:>5}  {ceiling:>15}  {role:width$}  {case}")
        };
        terminal.line(&terminal.paint(Colour::Bold, &breakdown.title()));
        terminal.line(&terminal.paint(Colour::Dim, &line(Breakdown::COLUMNS.map(str::to_owned))));
        rows.into_iter().for_each(|cells| terminal.line(&plain(&line(cells))));
        terminal.line(&plain(&breakdown.summary()));
        terminal.line("");
    }
    if !all.is_empty() {
        terminal.line(SUM_OF_KERNELS);
        workload_notes(record).iter().for_each(|note| terminal.line(&plain(note)));
    }
}

fn explain(terminal: &mut Terminal, result: &BenchResult) {
    const OUTPUT_LINES: usize = 5;
    let mut lines: Vec<String> =
        result.reason.iter().flat_map(|reason| reason.lines()).map(str::to_owned).collect();
    let output: Vec<&str> = result.output.iter().flat_map(|output| output.lines()).collect();
    lines.extend(
        output[output.len().saturating_sub(OUTPUT_LINES)..]
            .iter()
            .map(|line| format!("| {line:.200}")),
    );
    lines.extend(result.help.as_ref().map(|help| format!("help: {help}")));
    lines.iter().for_each(|line| terminal.line(&format!("  {}", plain(line))));
    if let Some(facts) = python_facts(result) {
        terminal.line(&terminal.paint(Colour::Dim, &format!("  {facts}")));
    }
}
