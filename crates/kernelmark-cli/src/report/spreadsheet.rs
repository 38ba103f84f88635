//! A record as CSV: one row for each result.

use std::collections::HashMap;

use kernelmark::BenchResult;
use kernelmark::present::{grouped, machine_kinds, plain};
use kernelmark::record::{Comparison, Record};

use super::{key, keys};

/// How every table starts.
pub const SIGNATURE: &str = "id,case,pattern,kernel,device,adapter,threads,cache,timing,clock,";

type Cell = Option<String>;
type Column<'a> = (String, Box<dyn Fn(&BenchResult) -> Cell + 'a>);

/// A spreadsheet runs a cell that starts like a formula. The apostrophe makes it text.
fn text(text: impl ToString) -> Cell {
    let text = plain(&text.to_string()).replace('\n', " ");
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    // Where semicolons part the cells, each of these would start one.
    let text = ['=', '+', '-', '@']
        .iter()
        .fold(text, |text, sign| text.replace(&format!(";{sign}"), &format!(";'{sign}")));
    Some(if is_formula { format!("'{text}") } else { text })
}

fn number(number: Option<impl ToString>) -> Cell {
    number.map(|number| number.to_string())
}

/// Rounded to `decimals`, past which a figure is noise.
fn rounded(value: Option<f64>, decimals: i32) -> Cell {
    number(value.map(|value| (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals)))
}

fn column<'a>(name: &str, cell: impl Fn(&BenchResult) -> Cell + 'a) -> Column<'a> {
    (name.to_owned(), Box::new(cell))
}

pub fn render(record: &Record) -> String {
    let kinds = machine_kinds(record);
    let verdicts: HashMap<&str, &Comparison> =
        record.comparisons.iter().map(|comparison| (comparison.b.as_str(), comparison)).collect();
    let judged = |result: &BenchResult| verdicts.get(result.id.as_str()).copied();
    let mut columns = vec![
        column("id", |it| text(&it.id)),
        column("case", |it| text(&it.case)),
        column("pattern", |it| text(&it.pattern)),
        column("kernel", |it| text(&it.kernel)),
        column("device", |it| text(&it.device)),
        column("adapter", |it| text(it.adapter.as_ref()?)),
        column("threads", |it| text(it.threads)),
        column("cache", |it| text(it.cache)),
        column("timing", |it| text(it.timing)),
        column("clock", |it| text(it.clock)),
        column("build", |it| text(it.build.as_ref()?)),
        column("machine", |it| number(kinds.get(it.machine))),
        column("cpu", |it| text(&record.machines.get(it.machine)?.cpu)),
        column("status", |it| text(it.status)),
        column("median_ns", |it| rounded(it.median_ns, 3)),
        column("p25_ns", |it| rounded(it.quantile_ns(0.25), 3)),
        column("p75_ns", |it| rounded(it.quantile_ns(0.75), 3)),
        column("samples", |it| text(it.samples_ns.len())),
        column("flops", |it| text(it.flops)),
        column("bytes_moved", |it| text(it.bytes)),
        column("gflop_per_s", |it| rounded(Some(it.flops_per_s()? / 1e9), 4)),
        column("gb_per_s", |it| rounded(Some(it.bytes_per_s()? / 1e9), 4)),
        column("peak_fraction", |it| rounded(it.peak_fraction, 4)),
        column("bound", |it| text(it.bound.as_ref()?)),
        column("max_abs_error", |it| Some(format!("{:.2e}", it.check.as_ref()?.max_abs_error))),
        column("baseline", |it| text(&judged(it)?.a)),
        column("verdict", |it| text(judged(it)?.finding.verdict)),
        column("speedup", |it| rounded(judged(it)?.finding.speedup, 5)),
        column("speedup_low", |it| rounded(Some(judged(it)?.finding.interval?[0]), 5)),
        column("speedup_high", |it| rounded(Some(judged(it)?.finding.interval?[1]), 5)),
        column("stage", |it| text(it.trial.as_ref()?.stage)),
        column("reason", |it| text(it.reason.as_ref()?)),
        column("warnings", |it| text(it.warnings.join(" | "))),
    ];
    for (name, _) in grouped(record.results.iter().flat_map(keys).map(|(name, _)| (name, ()))) {
        let is_taken = columns.iter().any(|column| column.0 == name);
        let heading = if is_taken { format!("case_{name}") } else { name.to_owned() };
        columns.push(column(&heading, move |it| {
            number(it.param(name)).or_else(|| text(key(it, name)?))
        }));
    }
    for workload in &record.workloads {
        columns.push(column(&format!("calls in {}, {}", workload.model, workload.pass), |it| {
            text(workload.kernels.iter().find(|usage| usage.case == it.case)?.calls)
        }));
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |cell: &dyn Fn(&Column) -> Cell| {
        let row = columns.iter().map(|column| cell(column).unwrap_or_default());
        writer.write_record(row).expect("memory takes every row")
    };
    write(&|column| text(&column.0));
    record.results.iter().for_each(|result| write(&|column| column.1(result)));
    String::from_utf8_lossy(&writer.into_inner().expect("memory takes every row")).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_is_a_formula() {
        for (name, cell) in
            [("=A1", "'=A1"), ("\t-1+1", "' -1+1"), ("a;@b", "a;'@b"), ("m=1", "m=1")]
        {
            assert_eq!(super::text(name).unwrap(), cell);
        }
    }
}
