//! Each search of a kernel's tunables: who won, by how much, and which tunables matter.

use std::collections::HashMap;

use kernelmark::BenchResult;
use kernelmark::harness::grouped;
use kernelmark::record::{Comparison, Stage, Trial};
use kernelmark_core::units::{count, significant, time};

use super::axis::{Axis, Unit};
use super::markup::{Html, html, list, name, table};
use super::plot::{Track, quartiles};
use super::{Page, badge, comparisons};

pub const ABOUT: &str = "Each mark is a configuration's median time, on the bar of its middle half of \
    samples. Left is faster. The leaders met in a paired run-off, which is surer than these times.";

type Tried<'a> = (&'a BenchResult, &'a Trial);

pub fn section(page: &Page) -> Html {
    let searches = grouped(page.record.results.iter().filter_map(|result| {
        let trial = result.trial.as_ref()?;
        let search = (&trial.file, &trial.source, &result.case, page.place(result));
        Some(((search, result.cache, result.timing), (result, trial)))
    }));
    let mut run_offs: HashMap<&str, Vec<&Comparison>> = HashMap::new();
    for comparison in &page.record.comparisons {
        [&comparison.a, &comparison.b]
            .iter()
            .for_each(|id| run_offs.entry(id).or_default().push(comparison));
    }
    let searches = searches.into_iter().map(|(((file, _, case, place), ..), tried)| {
        html!(
            "<article><h3>{} <span>on</span> {} <span>{}</span></h3>{}</article>",
            file,
            name(case),
            place,
            search(page, tried, &run_offs)
        )
    });
    searches.collect()
}

fn settings(trial: &Trial) -> String {
    let all: Vec<_> =
        trial.settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if all.is_empty() { "no settings".to_owned() } else { all.join(",") }
}

fn search(page: &Page, mut tried: Vec<Tried>, run_offs: &HashMap<&str, Vec<&Comparison>>) -> Html {
    let rank = |(result, trial): &Tried| {
        let stages = [Stage::Winner, Stage::Tied, Stage::Finalist];
        let stage = stages.iter().position(|stage| *stage == trial.stage).unwrap_or(stages.len());
        (stage, result.median_ns.unwrap_or(f64::INFINITY))
    };
    tried.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
    let (timed, rejected): (Vec<Tried>, Vec<Tried>) =
        tried.iter().partition(|it| it.0.median_ns.is_some());
    let winners: Vec<_> = timed.iter().filter(|it| it.1.stage == Stage::Winner).collect();
    let mut findings: Vec<Html> =
        winners.iter().map(|winner| finding(page, winner, run_offs)).collect();
    findings.extend(match winners.len() {
        0 => Some(html!("No configuration won.")),
        1 => None,
        several => Some(html!(
            "These {} winners come from different parts or runs, and never met. \
             <code>kernelmark compare</code> decides between them.",
            several
        )),
    });
    let mut failures = grouped(rejected.iter().map(|(result, _)| (result.status, ())));
    failures.sort_by_key(|(status, _)| status.name());
    let failures =
        failures.iter().map(|(status, all)| badge(*status, &format!("{} {status}", all.len())));
    html!(
        "{}<p class='tally'><span>{}, {} timed</span>{}</p>{}{}{}",
        list("findings", findings),
        count(tried.len(), "configuration"),
        timed.len(),
        failures.collect::<Html>(),
        (!timed.is_empty()).then(|| ranking(&timed)),
        effects(&timed),
        (!rejected.is_empty()).then(|| rejections(&rejected))
    )
}

fn finding(
    page: &Page,
    (result, trial): &Tried,
    run_offs: &HashMap<&str, Vec<&Comparison>>,
) -> Html {
    let is_default = |id: &str| {
        page.record.result(id).and_then(|it| it.trial.as_ref()).is_some_and(|it| it.is_default)
    };
    let mut met = run_offs.get(result.id.as_str()).into_iter().flatten();
    let gain = met.find(|it| is_default(&it.a) || is_default(&it.b)).and_then(|comparison| {
        let mut finding = comparison.finding.clone();
        if comparison.a == result.id {
            finding.speedup = finding.speedup.map(f64::recip);
            finding.interval = finding.interval.map(|[low, high]| [high.recip(), low.recip()]);
        }
        Some(html!(", at {} the default's speed", comparisons::speedup(&finding)?))
    });
    let gain = if trial.is_default { Some(html!(", and is the default")) } else { gain };
    html!("★ <b>{}</b> won in {}{}.", name(&settings(trial)), result.median_ns.map(time), gain)
}

fn ranking(timed: &[Tried]) -> Html {
    let track = Track::new(Axis::log(
        timed.iter().filter_map(|it| quartiles(it.0)).flatten(),
        Unit::Nanoseconds,
    ));
    let rule = timed[0].0.median_ns.map(|ns| track.rule(ns)).unwrap_or_default();
    let rows = timed.iter().map(|(result, trial)| {
        let (class, shape, stage) = match trial.stage {
            Stage::Winner => ("good", 3, "★ winner"),
            Stage::Tied => ("good hollow", 3, "= tied"),
            Stage::Finalist => ("s0", 0, "finalist"),
            Stage::Dropped => ("plain hollow", 0, "dropped early"),
            stage => ("plain", 0, stage.name()),
        };
        html!(
            "<tr><td class='first'><a href='#{}'>{}</a>{}</td>{}<td class='figure'>{}</td><td>{}</td></tr>",
            result.id,
            name(&settings(trial)),
            trial.is_default.then(|| html!("<small>the default</small>")),
            track.cell(class, quartiles(result), shape, &rule),
            result.median_ns.map(time),
            stage
        )
    });
    let heading = html!(
        "<th>Configuration</th>{}<th class='figure'>Median</th><th>Stage</th>",
        track.heading()
    );
    table("rows tracked", heading, rows.collect(), 10)
}

/// For each value of each tunable, how much longer its best configuration took than the best of all.
fn effects(timed: &[Tried]) -> Html {
    let best = |all: &[&BenchResult]| {
        all.iter().filter_map(|it| it.median_ns).fold(f64::INFINITY, f64::min)
    };
    let least = best(&timed.iter().map(|it| it.0).collect::<Vec<_>>());
    let uses = timed.iter().flat_map(|(result, trial)| {
        trial.settings.iter().map(|(name, value)| (name, (value, *result)))
    });
    let tunables = grouped(uses).into_iter().filter_map(|(tunable, uses)| {
        let mut values = Some(grouped(uses)).filter(|values| values.len() > 1)?;
        values.sort_by_key(|(value, _)| (value.parse::<i64>().ok(), *value));
        let values = values.iter().map(|(value, results)| {
            let ratio = best(results) / least;
            html!(
                "<dt>{}</dt><dd><span class='bar'><i style='width:{}%'></i></span></dd><dd>{}×</dd>",
                value, 100.0 / ratio, significant(ratio.recip())
            )
        });
        Some(html!("<div><b>{}</b><dl class='effects'>{}</dl></div>", name(tunable), values.collect::<Html>()))
    });
    let tunables: Vec<Html> = tunables.collect();
    // With one tunable, the ranking has said it all.
    if tunables.len() < 2 {
        return Html::default();
    }
    html!(
        "<h4>The best speed reached with each value, against the best of all</h4><div class='tunables'>{}</div>",
        tunables.into_iter().collect::<Html>()
    )
}

fn rejections(rejected: &[Tried]) -> Html {
    let rows = rejected.iter().map(|(result, trial)| {
        html!(
            "<tr><td>{}</td><td><a href='#{}'>{}</a><p class='reason'>{}</p></td></tr>",
            badge(result.status, result.status.name()),
            result.id,
            name(&settings(trial)),
            result.reason.as_ref().and_then(|reason| reason.lines().next())
        )
    });
    html!("<h4>Rejected</h4>{}", table("problems", Html::default(), rows.collect(), 4))
}
