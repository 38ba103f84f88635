//! Each device's results under its ceilings.

use kernelmark::BenchResult;
use kernelmark::present::grouped;
use kernelmark_core::units::rate;

use super::Page;
use super::axis::{Axis, Unit, extent};
use super::markup::{Html, html};
use super::plot::{Plot, Series};
use crate::report::key;

pub const ABOUT: &str = "The roofs are the best rates measured on the device: arithmetic is flat, and \
    each memory level slopes. The further a mark is below the roof of the level that its data fits, \
    the more there is to gain.";
/// The chart's width over its height, on a wide page and a narrow one, as in charts.css.
const ASPECTS: [f64; 2] = [1.5, 1.0];

pub fn section(page: &Page) -> Html {
    let drawn = page.timed().filter(|result| result.flops > 0 && result.bytes > 0);
    let devices = grouped(drawn.map(|result| (page.place(result), result)));
    // Shapes tell kernels apart if any device has several, and patterns otherwise.
    let is_by_kernel = devices
        .iter()
        .any(|(_, all)| all.iter().any(|result| page.labels.of(result) != page.labels.of(all[0])));
    let patterns = grouped(page.timed().map(|result| (&result.pattern, ())));
    let series_of = |result: &BenchResult| match is_by_kernel {
        true => (page.labels.of(result), page.styles[&page.labels.of(result)]),
        false => {
            let style = patterns.iter().take(64).position(|it| *it.0 == result.pattern);
            (result.pattern.clone(), style.unwrap_or(usize::MAX / 2))
        }
    };
    let figures: Html =
        devices.iter().map(|(place, all)| figure(page, place, all, &series_of)).collect();
    if figures.is_empty() { figures } else { html!("<div class='figures large'>{}</div>", figures) }
}

/// The best of each name's rates, in billions a second, from the highest to the lowest.
fn best<'a>(rates: impl Iterator<Item = (&'a str, f64)>) -> Vec<(&'a str, f64)> {
    let highest = |(name, all): (&'a str, Vec<f64>)| Some((name, extent(all)?[1] / 1e9));
    let mut best: Vec<_> = grouped(rates).into_iter().filter_map(highest).collect();
    best.sort_by(|a, b| b.1.total_cmp(&a.1));
    best
}

fn figure(
    page: &Page,
    place: &str,
    results: &[&BenchResult],
    series_of: &dyn Fn(&BenchResult) -> (String, usize),
) -> Html {
    let first = results[0];
    // A peak does not say which machine it is of.
    let peaks = page.record.peaks.iter().filter(|peak| {
        (&peak.device, Some(&peak.adapter), peak.threads)
            == (&first.device, first.adapter.as_ref(), first.threads)
            && !page.has_unlike_machines
    });
    let own = results
        .iter()
        .filter_map(|it| Some((key(it, "dtype").unwrap_or("f32"), it.ceiling.as_ref()?)));
    let ceilings: Vec<_> =
        own.chain(peaks.flat_map(|peak| &peak.ceilings).map(|it| ("f32", it))).collect();
    let levels = best(ceilings.iter().map(|(_, it)| (it.level.as_str(), it.bytes_per_s)));
    let mut flats = best(ceilings.iter().map(|(dtype, it)| (*dtype, it.flops_per_s)));
    // Types that run on the same units have one roof.
    let has_types = flats.len() > 1 && flats[0].1 > 1.3 * flats[flats.len() - 1].1;
    flats.dedup_by(|lower, higher| 1.3 * lower.1 >= higher.1);

    let point = |it: &BenchResult| {
        (it.flops as f64 / it.bytes as f64, it.flops_per_s().unwrap_or(0.0) / 1e9)
    };
    let top = flats.first().map(|flat| flat.1);
    let ridges = || levels.iter().filter_map(|level| Some(top? / level.1));
    // Each slope needs room for its label, and so does the flat.
    let room = ridges().flat_map(|ridge| [ridge / 8.0, ridge * 4.0]);
    let x = Axis::log(
        results.iter().flat_map(|it| [point(it).0, point(it).0 / 2.0]).chain(room),
        Unit::Number,
    );
    let feet = levels.iter().map(|level| level.1 * x.low);
    let heights = results.iter().map(|it| point(it).1).chain(feet).chain(top.map(|top| 1.3 * top));
    let mut plot = Plot::new(x, Axis::log(heights, Unit::Number));

    let steepest = levels.first().map_or(f64::INFINITY, |level| level.1);
    for (dtype, height) in &flats {
        plot.line("roof", ((height / steepest).max(x.low), *height), (x.high, *height));
        let name = if has_types { dtype } else { "compute" };
        let label = html!(
            "<text class='roof-label' text-anchor='end' y='-8'>{} {}</text>",
            name,
            rate(height * 1e9, "FLOP")
        );
        plot.note((x.high, *height), label);
    }
    let (mut labelled, mut indent) = (f64::NEG_INFINITY, 0.0);
    for (level, bandwidth) in &levels {
        let Some(top) = top else { break };
        let (foot, ridge) = ((x.low, bandwidth * x.low), (top / bandwidth, top));
        plot.line("roof", foot, ridge);
        let ((x1, y1), (x2, y2)) = (plot.place(foot.0, foot.1), plot.place(ridge.0, ridge.1));
        let [wide, narrow] = ASPECTS.map(|aspect| (y2 - y1).atan2((x2 - x1) * aspect).to_degrees());
        // The labels of two close slopes go one after the other.
        indent = if y1 - labelled < 7.0 { indent + 26.0 } else { 8.0 };
        labelled = y1;
        let label = html!(
            "<text class='roof-label slope' x='{}' dy='4' style='--wide:{}deg;--narrow:{}deg'>{}</text>",
            indent,
            wide,
            narrow,
            level
        );
        plot.note(foot, label);
    }
    let series = grouped(results.iter().map(|it| (series_of(it), (point(it).0, point(it).1, *it))));
    plot.draw(
        series
            .into_iter()
            .map(|((name, style), points)| Series { name, style, points, is_joined: false })
            .collect(),
    );
    let roofs = levels
        .iter()
        .map(|(level, bandwidth)| html!("<span>{} {}</span> ", level, rate(bandwidth * 1e9, "B")));
    let roofs = if top.is_some() { roofs.collect() } else { html!("no ceiling was measured") };
    let caption = html!("{}<small>{}</small>", place, roofs);
    plot.figure("roofline", caption, ["FLOP for each byte moved", "GFLOP/s"])
}
