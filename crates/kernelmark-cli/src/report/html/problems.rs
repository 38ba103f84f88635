//! The results that did not end well, the worst first.

use kernelmark::harness::grouped;
use kernelmark::{BenchResult, Status};

use super::markup::{Html, html, name, sentence, table};
use super::{Page, badge};

/// How many cases are named under one reason. The table of results has them all.
const NAMED: usize = 4;

pub fn section(page: &Page) -> Html {
    let is_problem = |result: &&BenchResult| {
        !matches!(result.status, Status::Ok | Status::Unverified | Status::Planned)
    };
    // A search expects to reject configurations, and no backend has every probe. Their own sections
    // list those.
    let is_expected = |it: &BenchResult| {
        it.trial.is_some() || (it.probe.is_some() && it.status == Status::Skipped)
    };
    let results = page.record.results.iter().filter(is_problem).filter(|it| !is_expected(it));
    let mut groups =
        grouped(results.map(|it| ((it.status, &it.reason, page.all_labels.of(it)), it)));
    groups.sort_by_key(|((status, ..), _)| match status {
        Status::Wrong | Status::Suspect => 0,
        Status::Skipped => 2,
        _ => 1,
    });
    let rows: Vec<Html> = groups.iter().map(|((.., label), results)| row(label, results)).collect();
    if rows.is_empty() { Html::default() } else { table("problems", Html::default(), rows, 8) }
}

fn row(label: &str, results: &[&BenchResult]) -> Html {
    let first = results[0];
    let cases =
        results.iter().take(NAMED).map(|it| html!("<a href='#{}'>{}</a>", it.id, name(&it.case)));
    let more =
        (results.len() > NAMED).then(|| html!("<span>and {} more</span>", results.len() - NAMED));
    html!(
        "<tr><td>{}</td><td><div class='names'><b>{}</b>{}{}</div>{}</td></tr>",
        badge(first.status, first.status.name()),
        label,
        cases.collect::<Html>(),
        more,
        explanation(first)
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
