//! Each search of a kernel's tunables: who won, by how much, and which tunables matter.

use std::collections::HashMap;

use kernelmark::BenchResult;
use kernelmark::present::grouped;
use kernelmark::record::{Comparison, Stage, Trial};
use kernelmark_core::units::{count, significant, time};

use super::axis::{Axis, Unit};
use super::markup::{Html, html, list, name, table};
use super::plot::Track;
use super::{Page, badge, comparisons};

pub const ABOUT: &str = "Each mark is a configuration's speed over the best one's, so further right is \
    faster. The leaders met in a paired run-off, and one that it could not tell from the winner is \
    tied.";

type Tried<'a> = (&'a BenchResult, &'a Trial);
/// With its speed over that of the first.
type Ranked<'a> = (Tried<'a>, f64);

pub fn section(page: &Page) -> Html {
    let searches = grouped(page.record.results.iter().filter_map(|result| {
        let trial = result.trial.as_ref()?;
        // All of a search's results have one request, but one that crashed never learnt its card.
        Some((
            (&trial.file, &result.case, &result.request, page.kinds[result.machine]),
            (result, trial),
        ))
    }));
    let mut run_offs: HashMap<&str, Vec<&Comparison>> = HashMap::new();
    for comparison in &page.record.comparisons {
        [&comparison.a, &comparison.b]
            .iter()
            .for_each(|id| run_offs.entry(id).or_default().push(comparison));
    }
    let searches = searches.into_iter().map(|((file, case, ..), tried)| {
        let place =
            page.place(tried.iter().find(|it| it.0.adapter.is_some()).unwrap_or(&tried[0]).0);
        html!(
            "<article><h3>{} <span>on</span> {} <span>· {}</span></h3>{}</article>",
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
    let is_one_search = page.record.parts.len() < 2
        && tried.iter().filter(|it| it.1.stage == Stage::Winner).count() == 1
        && tried.iter().all(|it| it.0.median_ns.is_some() == it.1.speedup.is_some());
    // Paired speeds are surer than medians from different moments, but each search has its own base.
    let speed = |(result, trial): &Tried| match is_one_search {
        true => trial.speedup.unwrap_or(0.0),
        false => result.median_ns.map_or(0.0, f64::recip),
    };
    let is_beaten = |it: &Tried| it.1.stage != Stage::Winner;
    tried.sort_by(|a, b| is_beaten(a).cmp(&is_beaten(b)).then(speed(b).total_cmp(&speed(a))));
    let (timed, rejected): (Vec<Tried>, Vec<Tried>) =
        tried.iter().partition(|it| it.0.median_ns.is_some());
    let ranked: Vec<Ranked> = timed.iter().map(|it| (*it, speed(it) / speed(&timed[0]))).collect();
    let winners: Vec<_> = timed.iter().filter(|it| it.1.stage == Stage::Winner).collect();
    let mut findings: Vec<Html> =
        winners.iter().map(|winner| finding(page, winner, run_offs)).collect();
    findings.extend(match winners.len() {
        0 => Some(html!("No configuration won.")),
        1 => None,
        several => Some(html!(
            "These {} winners come from different parts, and never met. \
             <code>tune --resume</code> on the merged record runs them off.",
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
        (!timed.is_empty()).then(|| ranking(&ranked)),
        effects(&ranked),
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

fn ranking(ranked: &[Ranked]) -> Html {
    let track = Track::new(Axis::from_zero(ranked.iter().map(|it| it.1), Unit::Ratio));
    let rows = ranked.iter().map(|((result, trial), speed)| {
        let (class, shape, stage) = match trial.stage {
            Stage::Winner => ("good", 3, "★ winner"),
            Stage::Tied => ("good hollow", 3, "= tied"),
            Stage::Finalist => ("s0", 0, "finalist"),
            Stage::Dropped => ("plain hollow", 0, "dropped early"),
            stage => ("plain", 0, stage.name()),
        };
        html!(
            "<tr><td class='first'><a href='#{}'>{}</a>{}</td>{}\
             <td class='figure'><b>{}×</b> <small>{}</small></td><td>{}</td></tr>",
            result.id,
            name(&settings(trial)),
            trial.is_default.then(|| html!("<small>the default</small>")),
            track.cell(class, Some([0.0, *speed, *speed]), shape, &track.rule(1.0)),
            format!("{speed:.3}"),
            result.median_ns.map(time),
            stage
        )
    });
    let heading = html!(
        "<th>Configuration</th>{}<th class='figure'>Speed</th><th>Stage</th>",
        track.heading()
    );
    table("rows tracked", heading, rows.collect(), 10)
}

/// For each value of each tunable, the speed of the best configuration that has it.
fn effects(ranked: &[Ranked]) -> Html {
    let uses = ranked.iter().flat_map(|((_, trial), speed)| {
        trial.settings.iter().map(|(name, value)| (name, (value, *speed)))
    });
    let tunables = grouped(uses).into_iter().filter_map(|(tunable, uses)| {
        let mut values = Some(grouped(uses)).filter(|values| values.len() > 1)?;
        values.sort_by_key(|(value, _)| (value.parse::<i64>().ok(), *value));
        let values = values.iter().map(|(value, speeds)| {
let best = speeds.iter().copied().fold(0.0, f64::max);
            html!(
                "<dt>{}</dt><dd><span class='bar'><i style='width:{}%'></i></span></dd><dd>{}×</dd>",
                value, 100.0 * best, significant(best)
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
