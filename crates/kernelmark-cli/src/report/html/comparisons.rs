//! Each verdict, with its interval.

use kernelmark::present::{grouped, is_lost, weighted_speedups};
use kernelmark::record::{Comparison, Finding, Gate};
use kernelmark::{BenchResult, Verdict};
use kernelmark_core::units::time;

use super::Page;
use super::axis::{Axis, Unit};
use super::markup::{Html, dotted, html, list, name, sentence, table};
use super::plot::Track;

pub const ABOUT: &str = "Each mark is a speed-up, on the bar of its 99% interval. Right of the line \
    at 1× is faster, and left is slower.";
const SHOWN: usize = 24;

pub type Judged<'a> = (&'a Comparison, &'a BenchResult, &'a BenchResult);

pub fn section(page: &Page) -> Html {
    let record = page.record;
    let pairs = grouped(record.comparisons.iter().filter_map(|comparison| {
        let (a, b) = record.result(&comparison.a).zip(record.result(&comparison.b))?;
        // Run-offs and binding styles have sections of their own.
        let is_of_kernels = [a, b].iter().all(|it| it.trial.is_none() && it.probe.is_none());
        is_of_kernels.then(|| ((page.labels.of(a), page.labels.of(b)), (comparison, a, b)))
    }));
    let changes = record
        .changes
        .iter()
        .map(|it| html!("Not compared, as {}: {} {}", it.change.name(), name(&it.case), it.kernel));
    html!(
        "{}{}{}",
        list("findings", weighted_speedups(record)),
        pairs.into_iter().map(|((a, b), judged)| pair(&a, &b, judged)).collect::<Html>(),
        list("notes", changes)
    )
}

/// A verdict's class, sign and shape.
fn look(verdict: Verdict) -> (&'static str, &'static str, usize) {
    match verdict {
        Verdict::Faster => ("good", "▲", 2),
        Verdict::Slower => ("bad", "▼", 4),
        Verdict::Equivalent => ("plain", "=", 0),
        Verdict::Inconclusive => ("warn hollow", "?", 0),
        _ => ("warn", "–", 0),
    }
}

fn verdict_badge(verdict: Verdict, count: Option<usize>) -> Html {
    let (class, sign, _) = look(verdict);
    let word = if verdict == Verdict::None { "no verdict" } else { verdict.name() };
    html!(
        "<span class='badge {}'>{} {}{}</span>",
        class,
        sign,
        count.map(|it| format!("{it} ")),
        word
    )
}

pub fn speedup(finding: &Finding) -> Option<Html> {
    let (speedup, [low, high]) = finding.speedup.zip(finding.interval)?;
    let interval = format!("[{low:.3}, {high:.3}]");
    Some(html!("<b>{}×</b> <small>{}</small>", format!("{speedup:.3}"), interval))
}

pub fn pair(a: &str, b: &str, mut judged: Vec<Judged>) -> Html {
    let is_sorted = judged.len() > SHOWN;
    if is_sorted {
        let speedup = |it: &Judged| it.0.finding.speedup.unwrap_or(0.0);
        judged.sort_by(|one, other| speedup(one).total_cmp(&speedup(other)));
    }
    let findings = || judged.iter().map(|(comparison, ..)| &comparison.finding);
    let ends = findings().filter_map(|finding| finding.interval).flatten();
    let track = Track::new(Axis::log(ends.chain([0.99, 1.01]), Unit::Ratio));
    let tally = grouped(findings().map(|finding| (finding.verdict, ())));
    let tally = tally.iter().map(|(verdict, all)| verdict_badge(*verdict, Some(all.len())));
    let logs: Vec<f64> = findings().filter_map(|finding| Some(finding.speedup?.ln())).collect();
    let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
    let remarks = [
        (logs.len() > 1).then(|| format!("geometric mean {mean:.3}×")),
        is_sorted.then(|| "the slowest first".to_owned()),
        findings()
            .any(|it| it.speedup.is_some() && it.pairs == 0)
            .then(|| "saved times are unpaired, so their intervals are wide".to_owned()),
    ];
    let heading =
        html!("<th>Case</th>{}<th class='figure'>Speed-up</th><th>Verdict</th>", track.heading());
    html!(
        "<article><h3>{} <span>against</span> {}</h3><p class='tally'>{}<span>{}</span></p>{}</article>",
        b,
        a,
        tally.collect::<Html>(),
        dotted(remarks),
        table("rows tracked", heading, judged.iter().map(|it| row(it, &track)).collect(), SHOWN)
    )
}

fn row((Comparison { case, finding, .. }, a, b): &Judged, track: &Track) -> Html {
    let (class, _, shape) = look(finding.verdict);
    let figures = finding.speedup.zip(finding.interval).map(|(it, [low, high])| [low, it, high]);
    let [from, to] = [a, b].map(|it| it.median_ns.map_or_else(|| it.status.to_string(), time));
    let gate = match finding.gate {
        _ if is_lost(finding) => Some(html!("<small><b>lost, which fails the gate</b></small>")),
        Some(Gate::Tripped) => Some(html!("<small><b>past the gate's limit</b></small>")),
        Some(Gate::Undecided) => Some(html!("<small>gate undecided</small>")),
        _ => None,
    };
    let warnings = finding
        .warnings
        .iter()
        .map(|it| html!("<small class='caution'>! {}</small>", sentence(it)));
    html!(
        "<tr><td class='first'><a href='#{}'>{}</a><small>{} → {}</small>{}</td>{}\
         <td class='figure'>{}</td><td>{}{}</td></tr>",
        b.id,
        name(case),
        from,
        to,
        warnings.collect::<Html>(),
        track.cell(class, figures, shape, &track.rule(1.0)),
        speedup(finding),
        verdict_badge(finding.verdict, None),
        gate
    )
}
