//! Three or more kernels that were compared together, in the order that they finished.

use kernelmark::BenchResult;
use kernelmark::present::grouped;
use kernelmark_core::units::time;

use super::Page;
use super::markup::{Html, html, name, table};

pub const ABOUT: &str =
    "A shorter bar is faster. Kernels that were not shown to differ share a place.";

pub fn section(page: &Page) -> Html {
    let record = page.record;
    let row = |(first, others): (&String, Vec<&String>)| {
        let all = [first].into_iter().chain(others).filter_map(|id| record.result(id));
        let mut ranked: Vec<_> = all.filter(|it| it.rank.is_some() && it.trial.is_none()).collect();
        ranked.sort_by_key(|it| it.rank);
        let case = name(&ranked.first()?.case);
        Some(html!(
            "<tr><td><h3>{}</h3><div class='bars'>{}</div></td></tr>",
            case,
            bars(page, &ranked)
        ))
    };
    let rows: Vec<Html> = grouped(record.comparisons.iter().map(|it| (&it.a, &it.b)))
        .into_iter()
        .filter_map(row)
        .collect();
    if rows.is_empty() {
        Html::default()
    } else {
        table("problems stacked", Html::default(), rows, 6)
    }
}

fn bars(page: &Page, ranked: &[&BenchResult]) -> Html {
    let longest = ranked.iter().filter_map(|it| it.median_ns).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |it: &&BenchResult| {
        let is_tied = ranked.iter().filter(|other| other.rank == it.rank).count() > 1;
        html!(
            "<a href='#{}'><b>{}{}</b> {}</a><span class='bar'><i style='width:{}%'></i></span><span>{}</span>",
            it.id,
            it.rank,
            if is_tied { " (tied)" } else { "." },
            page.labels.of(it),
            100.0 * it.median_ns.unwrap_or(0.0) / longest,
            it.median_ns.map(time)
        )
    };
    ranked.iter().map(bar).collect()
}
