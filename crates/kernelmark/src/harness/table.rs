//! The table of results. Its columns are sized from the plan, so each row can be printed as soon as
//! its case ends.

use std::collections::HashMap;

use kernelmark_core::record::{
    BenchResult, CheckKind, Finding, Gate, Machine, Record, Status, Verdict,
};
use kernelmark_core::units::{count, time};

use super::{Colour, Terminal, plain};

/// Which of a result's settings differ among the rows, and so belong in each and not the heading.
pub(super) struct Labels {
    device: bool,
    threads: bool,
    cache: bool,
    /// The kernel, device, threads, cache state and timing mode, where all the rows share them.
    pub shared: Vec<String>,
    pub is_needed: bool,
}

impl Labels {
    pub fn new<'a>(results: impl Iterator<Item = &'a BenchResult> + Clone, is_timed: bool) -> Self {
        let common = |property: fn(&BenchResult) -> String| {
            let mut values = results.clone().map(property);
            values.next().filter(|first| values.all(|value| value == *first))
        };
        let kernel = common(|result| {
            format!("{}{}", result.kernel, result.build.as_deref().unwrap_or_default())
        });
        let device = common(|result| format!("on {}", result.device));
        let threads = common(|result| count(result.threads, "thread"));
        let cache = common(|result| format!("{} cache", result.cache));
        let timing = common(|result| format!("{} timing", result.timing));
        let is_needed = [&kernel, &device, &threads, &cache].iter().any(|shared| shared.is_none());
        let (varies_device, varies_threads, varies_cache) =
            (device.is_none(), threads.is_none(), cache.is_none());
        let threads = threads.filter(|_| results.clone().any(|result| result.device == "cpu"));
        let subject: Vec<String> =
            kernel.filter(|_| !is_needed).into_iter().chain(device).collect();
        let conditions = [cache, timing].into_iter().flatten().filter(|_| is_timed);
        let shared = Some(subject.join(" "))
            .filter(|subject| !subject.is_empty())
            .into_iter()
            .chain(threads)
            .chain(conditions)
            .collect();
        Self {
            device: varies_device,
            threads: varies_threads,
            cache: varies_cache && !varies_device,
            shared,
            is_needed,
        }
    }

    /// The kernel, spelt as `compare` takes it.
    pub fn of(&self, result: &BenchResult) -> String {
        let mut label = result.kernel.clone();
        if self.threads && result.threads > 1 {
            label = match label.strip_suffix(']') {
                Some(open) => format!("{open},threads={}]", result.threads),
                None => format!("{label}[threads={}]", result.threads),
            };
        }
        label.extend(self.device.then(|| format!("@{}", result.device)));
        label.extend(self.cache.then(|| format!(" ({})", result.cache)));
        label.extend(result.build.as_ref().map(|build| format!(" ({build})")));
        label
    }
}

/// The status, with the largest error if it is right.
pub(super) fn check_text(result: &BenchResult) -> String {
    let Some(check) = result.check.as_ref().filter(|_| result.status == Status::Ok) else {
        return result.status.to_string();
    };
    let mut text = format!("ok {:.1e}", check.max_abs_error);
    text.extend((check.kind != CheckKind::Full).then(|| format!(" ({})", check.kind)));
    text.extend(result.precision.as_ref().map(|precision| format!(" as {precision}")));
    text
}

pub(super) fn finding_text(finding: &Finding) -> String {
    match finding.gate {
        Some(Gate::Tripped) => format!("{finding}, past the limit"),
        Some(Gate::Undecided) => format!("{finding}, gate undecided"),
        _ => finding.to_string(),
    }
}

/// The closing lines, in words that suit the terminal and Markdown alike.
pub(super) fn conclusions(record: &Record) -> Vec<String> {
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
        lines.push(format!(
            "{}: {verdicts}; geometric mean {mean:.3}× [{low:.3}, {high:.3}]",
            count(findings().count(), "comparison")
        ));
    }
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
    lines
}

pub(super) fn machine_warnings(record: &Record) -> impl Iterator<Item = &String> {
    record
        .machines
        .iter()
        .filter_map(|machine| machine.conditions.as_ref())
        .flat_map(|conditions| &conditions.warnings)
}

pub(super) struct Table {
    labels: Labels,
    case_width: usize,
    label_width: usize,
    is_timed: bool,
    /// Warnings, each said once below the table and marked by number in its rows.
    notes: Vec<String>,
    /// The GPUs named so far. Only a worker learns a device's name.
    gpus: Vec<String>,
}

/// Prints a whole record.
pub fn show_record(terminal: &mut Terminal, record: &Record) {
    let mut table = Table::new(record.results.iter(), true);
    record.machines.last().inspect(|machine| table.heading(terminal, machine));
    table.rows_so_far(terminal, record);
    table.summary(terminal, record);
}

impl Table {
    pub fn new<'a>(results: impl Iterator<Item = &'a BenchResult> + Clone, is_timed: bool) -> Self {
        let labels = Labels::new(results.clone(), is_timed);
        let widest = |heading: &str, text: &dyn Fn(&BenchResult) -> usize| {
            results.clone().map(text).fold(heading.len(), usize::max)
        };
        let case_width = widest("case", &|result| result.case.chars().count());
        let label_width = widest("kernel", &|result| labels.of(result).chars().count());
        Self { labels, case_width, label_width, is_timed, notes: Vec::new(), gpus: Vec::new() }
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
            + "check, error";
        terminal.line(&terminal.paint(Colour::Bold, &columns));
    }

    pub fn rows_so_far(&mut self, terminal: &mut Terminal, record: &Record) {
        let by_baseline: HashMap<&str, _> = record
            .comparisons
            .iter()
            .map(|comparison| (comparison.a.as_str(), comparison))
            .collect();
        let mut results = record.results.iter().peekable();
        while let Some(a) = results.next() {
            let comparison = by_baseline.get(a.id.as_str());
            let b = comparison.and_then(|comparison| results.next_if(|b| b.id == comparison.b));
            let pair: Vec<_> = [a].into_iter().chain(b).collect();
            self.rows(terminal, &pair, comparison.map(|comparison| &comparison.finding));
        }
    }

    /// One case: a result, or two and the finding on them.
    pub fn rows(
        &mut self,
        terminal: &mut Terminal,
        results: &[&BenchResult],
        finding: Option<&Finding>,
    ) {
        for result in results.iter().filter(|result| result.device != "cpu") {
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
        }
        if let Some(finding) = finding {
            let colour = match finding.verdict {
                Verdict::Faster => Colour::Green,
                Verdict::Slower => Colour::Red,
                Verdict::Equivalent => Colour::Bold,
                _ => Colour::Yellow,
            };
            let pairs = if finding.pairs > 0 {
                format!(", {} pairs", finding.pairs)
            } else {
                String::new()
            };
            let (indent, marks) = (self.case_width, self.marks(&finding.warnings));
            terminal.line(&format!(
                "{:indent$}  → {}{pairs}{marks}",
                "",
                terminal.paint(colour, &finding_text(finding))
            ));
        }
    }

    fn marks(&mut self, warnings: &[String]) -> String {
        let mark = |warning: &String| {
            let index = self.notes.iter().position(|note| note == warning).unwrap_or_else(|| {
                self.notes.push(warning.clone());
                self.notes.len() - 1
            });
            format!(" [{}]", index + 1)
        };
        warnings.iter().map(mark).collect()
    }

    pub fn summary(&self, terminal: &mut Terminal, record: &Record) {
        terminal.line("");
        conclusions(record).iter().for_each(|line| terminal.line(&plain(line)));
        for (index, note) in self.notes.iter().enumerate() {
            terminal.line(&plain(&format!("[{}] {note}", index + 1)));
        }
        machine_warnings(record)
            .for_each(|warning| Terminal::stderr().problem(Colour::Yellow, "warning", warning));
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
}
