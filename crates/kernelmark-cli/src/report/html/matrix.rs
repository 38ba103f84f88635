//! Cases down the side, and each kernel on each device across.

use std::collections::{BTreeSet, HashMap};

use kernelmark::BenchResult;
use kernelmark::present::grouped;
use kernelmark_core::units::{significant, time};

use super::markup::{Html, html, name, table};
use super::{Page, badge, tone};

pub const ABOUT: &str = "The median time of one call. ★ marks the least in its row, and the others \
    say how many times longer they took. Small differences between such times are noise; a comparison \
    tells those apart.";
/// More than this, and each set of kernels gets a table of its own, or most cells would be empty.
const COLUMNS: usize = 8;

/// A case's results under each label.
type Row<'a> = (&'a String, Vec<(String, Vec<&'a BenchResult>)>);

pub fn section(page: &Page) -> Html {
    let cases = grouped(page.kernels.iter().map(|result| (&result.case, *result)));
    let rows = cases
        .into_iter()
        .map(|(case, all)| (case, grouped(all.into_iter().map(|it| (page.labels.of(it), it)))));
    let is_split = page.styles.len() > COLUMNS;
    let tables = grouped(rows.filter(|(_, cells)| cells.len() > 1).map(|row| {
        (
            is_split.then(|| {
                row.1.iter().map(|(label, _)| page.styles[label]).collect::<BTreeSet<_>>()
            }),
            row,
        )
    }));
    tables.iter().map(|(_, rows)| one_table(page, rows)).collect()
}

fn one_table(page: &Page, rows: &[Row]) -> Html {
    let mut columns =
        grouped(rows.iter().flat_map(|(_, cells)| cells).map(|(label, all)| (label, all[0])));
    columns.sort_by_key(|(label, all)| {
        (page.kinds[all[0].machine], &all[0].device, page.styles[*label])
    });
    let heading = columns.iter().map(|(label, all)| {
        html!(
            "<th class='figure'>{}<small>{}</small></th>",
            label,
            all.iter().find_map(|it| it.adapter.as_ref())
        )
    });
    let row = |(case, cells): &Row| {
        // Of repeats, the last is shown, unless that would hide a failure.
        let shown = cells.iter().filter_map(|(label, all)| {
            Some((label, *all.iter().max_by_key(|it| tone(it.status).0 == "bad")?))
        });
        let cells: HashMap<_, _> = shown.collect();
        let least = cells.values().filter_map(|it| it.median_ns).fold(f64::INFINITY, f64::min);
        let cells = columns.iter().map(|(label, _)| cell(label, cells.get(label).copied(), least));
        html!("<tr><td class='first'>{}</td>{}</tr>", name(case), cells.collect::<Html>())
    };
    let heading = html!("<th>Case</th>{}", heading.collect::<Html>());
    html!(
        "<article class='scrolls'>{}</article>",
        table("rows matrix", heading, rows.iter().map(row).collect(), 20)
    )
}

fn cell(label: &str, result: Option<&BenchResult>, least: f64) -> Html {
    let Some(result) = result else { return html!("<td class='figure absent'>not run</td>") };
    let content = match result.median_ns {
        None => badge(result.status, result.status.name()),
        Some(ns) if ns <= least => html!("<b>{}</b> <small class='best'>★</small>", time(ns)),
        Some(ns) => html!("{} <small>{}×</small>", time(ns), significant(ns / least)),
    };
    html!(
        "<td class='figure' data-before='{}'><a href='#{}'>{}</a></td>",
        label,
        result.id,
        content
    )
}
