//! The results that did not end well, the worst first.

use kernelmark::present::grouped;
use kernelmark::{BenchResult, Status};

use super::markup::{Html, html, name, sentence, table};
use super::{Page, badge, error_map};

/// How many cases are named under one reason. The table of results has them all.
const NAMED: usize = 4;

/// The results that did not end well, and that no other section expects.
pub fn unexpected<'a>(page: &Page<'a>) -> impl Iterator<Item = &'a BenchResult> {
    let is_problem = |result: &&BenchResult| {
        !matches!(result.status, Status::Ok | Status::Unverified | Status::Planned)
    };
    // A search expects to reject configurations, and no backend has every probe. Their own sections
    // list those.
    let is_expected = |it: &BenchResult| {
        it.trial.is_some() || (it.probe.is_some() && it.status == Status::Skipped)
    };
    page.record.results.iter().filter(is_problem).filter(move |it| !is_expected(it))
}

pub fn section(page: &Page) -> Html {
    let mut groups =
        grouped(unexpected(page).map(|it| ((it.status, &it.reason, page.all_labels.of(it)), it)));
    groups.sort_by_key(|((status, ..), _)| match status {
        Status::Wrong | Status::Suspect => 0,
        Status::Skipped => 2,
        _ => 1,
    });
    let rows: Vec<Html> = groups.iter().map(|((.., label), results)| row(label, results)).collect();
    if rows.is_empty() { Html::default() } else { table("problems", Html::default(), rows, 8) }
}

/// A kernel, with a link to each of its first cases.
pub fn names(label: &str, results: &[&BenchResult]) -> Html {
    let cases =
        results.iter().take(NAMED).map(|it| html!("<a href='#{}'>{}</a>", it.id, name(&it.case)));
    let more =
        (results.len() > NAMED).then(|| html!("<span>and {} more</span>", results.len() - NAMED));
    html!("<div class='names'><b>{}</b>{}{}</div>", label, cases.collect::<Html>(), more)
}

fn row(label: &str, results: &[&BenchResult]) -> Html {
    let first = results[0];
    html!(
        "<tr><td>{}</td><td>{}{}{}</td></tr>",
        badge(first.status, first.status.name()),
        names(label, results),
        explanation(first),
        first.check.as_ref().and_then(|check| check.error_map.as_deref()).map(error_map::figure)
    )
}

/// Why a result has no time, what to do, and what its process last printed.
pub fn explanation(result: &BenchResult) -> Html {
    let output = result.output.as_ref().filter(|output| !output.trim().is_empty());
    html!(
        "{}{}{}",
        result.reason.as_ref().map(|reason| html!("<p class='reason'>{}</p>", reason)),
        result.help.as_ref().map(|help| html!("<p class='help'>{}</p>", sentence(help))),
        output.map(|it| html!(
            "<details><summary>What it printed</summary><pre>{}</pre></details>",
            it
        ))
    )
}
