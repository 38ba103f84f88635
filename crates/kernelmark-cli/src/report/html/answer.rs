//! What the page opens with: what is wrong, what changed, and what is furthest from its ceiling.

use kernelmark::record::{Comparison, Gate};
use kernelmark::{BenchResult, Status, Verdict};
use kernelmark_core::units::count;

use super::markup::{Html, html, name};
use super::{Page, hazards, problems};

/// How many results a card names. Its link leads to the rest.
const NAMED: usize = 3;

pub fn section(page: &Page) -> Html {
    let cards = [wrong(page), changed(page), furthest(page)];
    let cards: Html = cards.into_iter().flatten().collect();
    if cards.is_empty() { cards } else { html!("<div class='answers'>{}</div>", cards) }
}

fn card(tone: &str, question: &str, answer: &str, items: Html, more: Option<(&str, &str)>) -> Html {
    let items = (!items.is_empty()).then(|| html!("<ul>{}</ul>", items));
    let more = more.map(|(id, words)| html!("<a class='more' href='#{}'>{}</a>", id, words));
    html!(
        "<article class='{}'><h3>{}</h3><p class='answer'>{}</p>{}{}</article>",
        tone,
        question,
        answer,
        items,
        more
    )
}

fn item(page: &Page, result: &BenchResult, figure: &str) -> Html {
    let label = page.all_labels.of(result);
    html!(
        "<li><a href='#{}'><b>{}</b> {}</a><small>{}</small></li>",
        result.id,
        label,
        name(&result.case),
        figure
    )
}

/// Such as `2 wrong, 1 crashed`, leaving out those that there are none of.
fn tally(counts: &[(usize, &str)]) -> String {
    let some = counts.iter().filter(|(number, _)| *number > 0);
    some.map(|(number, words)| format!("{number} {words}")).collect::<Vec<_>>().join(", ")
}

fn wrong(page: &Page) -> Option<Html> {
    const QUESTION: &str = "What is wrong";
    let mut failed: Vec<_> =
        problems::unexpected(page).filter(|it| it.status != Status::Skipped).collect();
    failed.sort_by_key(|it| !it.status.is_accused());
    let with = |status| page.kernels.iter().filter(|it| it.status == status).count();
    let fragile: Vec<_> = hazards::results(page).collect();
    if failed.is_empty() {
        let (right, unverified) = (with(Status::Ok), with(Status::Unverified));
        let rest = tally(&[
            (right, "right"),
            (fragile.len(), "of them with a hazard"),
            (unverified, "with no reference to check against"),
        ]);
        let tone = if unverified + fragile.len() > 0 { "warn" } else { "good" };
        let items =
            fragile.iter().take(NAMED).map(|it| item(page, it, &hazards::names(it))).collect();
        let more = (!fragile.is_empty()).then_some(("hazards", "Every hazard"));
        return (!rest.is_empty())
            .then(|| card(tone, QUESTION, &format!("Nothing failed: {rest}"), items, more));
    }
    let accused = failed.iter().filter(|it| it.status.is_accused()).count();
    let answer =
        tally(&[(accused, "failed the check"), (failed.len() - accused, "did not run to the end")]);
    let reason = |it: &BenchResult| {
        it.reason.as_deref().and_then(|it| it.lines().next()).unwrap_or_default().to_owned()
    };
    let items = failed.iter().take(NAMED).map(|it| item(page, it, &reason(it))).collect();
    let answer = format!("Of {}, {answer}", count(page.record.results.len(), "result"));
    Some(card("bad", QUESTION, &answer, items, Some(("problems", "Every problem, and where"))))
}

fn changed(page: &Page) -> Option<Html> {
    let record = page.record;
    let is_of_kernels = |it: &&Comparison| {
        record.result(&it.b).is_some_and(|b| b.trial.is_none() && b.probe.is_none())
    };
    let mut all: Vec<&Comparison> = record.comparisons.iter().filter(is_of_kernels).collect();
    if all.is_empty() && record.changes.is_empty() {
        return None;
    }
    let with = |verdict| all.iter().filter(|it| it.finding.verdict == verdict).count();
    let (slower, faster) = (with(Verdict::Slower), with(Verdict::Faster));
    let answer = tally(&[
        (slower, "slower"),
        (faster, "faster"),
        (with(Verdict::Equivalent), "the same"),
        (with(Verdict::Inconclusive), "too close to call"),
        (with(Verdict::None), "with no verdict"),
        (record.changes.len(), "not on both sides"),
    ]);
    let is_tripped = all
        .iter()
        .map(|it| it.finding.gate)
        .chain(record.changes.iter().map(|it| it.gate))
        .any(|it| it == Some(Gate::Tripped));
    let tone = if slower > 0 || is_tripped {
        "bad"
    } else if faster > 0 {
        "good"
    } else {
        "plain"
    };
    all.retain(|it| matches!(it.finding.verdict, Verdict::Slower | Verdict::Faster));
    let order = |it: &Comparison| {
        it.finding.speedup.map_or(0.0, |speedup| {
            if speedup < 1.0 { speedup - 2.0 } else { -1.0 + speedup.recip() }
        })
    };
    all.sort_by(|a, b| order(a).total_cmp(&order(b)));
    let describe = |it: &&Comparison| {
        let (a, b, speedup) = (record.result(&it.a)?, record.result(&it.b)?, it.finding.speedup?);
        let how = if speedup < 1.0 {
            format!("takes {:.2}× as long as", speedup.recip())
        } else {
            format!("is {speedup:.2}× as fast as")
        };
        Some(item(page, b, &format!("{how} {}", page.all_labels.of(a))))
    };
    let items = all.iter().filter_map(describe).take(NAMED).collect();
    Some(card(tone, "What changed", &answer, items, Some(("comparisons", "Every comparison"))))
}

fn furthest(page: &Page) -> Option<Html> {
    let mut all: Vec<_> = page.timed().filter_map(|it| Some((it.peak_fraction?, it))).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let percent = |index: usize| Some(format!("{:.0}%", 100.0 * all.get(index)?.0));
    let mut answer = format!("{} of the hardware's limit", percent(0)?);
    answer.extend(
        percent(all.len() / 2)
            .filter(|_| all.len() > 2)
            .map(|it| format!("; the middle result reaches {it}")),
    );
    let figure = |it: &BenchResult| {
        [it.rate(), it.share_of_ceiling()].map(Option::unwrap_or_default).join(", ")
    };
    let items = all.iter().take(NAMED).map(|(_, it)| item(page, it, &figure(it))).collect();
    Some(card(
        "plain",
        "What is furthest from its ceiling",
        &answer,
        items,
        Some(("cases", "Every result")),
    ))
}
