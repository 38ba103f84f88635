//! How each pattern's rate changes with its size.

use kernelmark::BenchResult;
use kernelmark::present::grouped;

use super::Page;
use super::axis::{Axis, Unit, extent};
use super::markup::{Html, dotted, html};
use super::plot::{Plot, Series};
use crate::report::{key, keys};

pub const ABOUT: &str = "Higher is better. A line joins the cases of a sweep, in which no size falls as \
    another rises.";

pub fn section(page: &Page) -> Html {
    let drawn = page.timed().filter(|result| result.flops > 0 || result.bytes > 0);
    let patterns = grouped(drawn.map(|result| (&result.pattern, result)));
    let figures: Html =
        patterns.iter().filter_map(|(pattern, all)| figure(page, pattern, all)).collect();
    if figures.is_empty() { figures } else { html!("<div class='figures'>{}</div>", figures) }
}

/// The numeric keys whose values differ among `results`.
fn varying<'a>(results: &[&'a BenchResult]) -> Vec<&'a str> {
    let names = grouped(results.iter().flat_map(|result| keys(result)).map(|(name, _)| (name, ())));
    let differs = |name: &&str| results.iter().any(|it| it.param(name) != results[0].param(name));
    names.into_iter().map(|(name, _)| name).filter(differs).collect()
}

fn figure(page: &Page, pattern: &str, results: &[&BenchResult]) -> Option<Html> {
    let is_computing =
        |it: &&BenchResult| it.bytes == 0 || it.bound.as_deref().unwrap_or("compute") == "compute";
    // In bytes, a case that arithmetic limits would look slow, however well it ran.
    let counts_flops = results.iter().all(|it| it.flops > 0) && results.iter().any(is_computing);
    let names = varying(results);
    // One size, or several that are always equal, make a better axis than the work does.
    let only = names.first().filter(|first| {
        let is_size = |it: &BenchResult| it.param(first).is_some_and(|size| size >= 1.0);
        results
            .iter()
            .all(|it| is_size(it) && names.iter().all(|name| it.param(name) == it.param(first)))
    });
    let (x_title, unit) = match (only, counts_flops) {
        (Some(_), _) => (names.join(" = "), Unit::Size),
        (None, true) => ("FLOP in one call".to_owned(), Unit::Number),
        (None, false) => ("bytes moved in one call".to_owned(), Unit::Bytes),
    };
    let work = |it: &BenchResult| if counts_flops { it.flops } else { it.bytes } as f64;
    let size = |it: &BenchResult| only.and_then(|name| it.param(name)).unwrap_or_else(|| work(it));
    let rate = |it: &BenchResult| work(it) / it.median_ns.unwrap_or(f64::INFINITY);
    extent(results.iter().map(|it| size(it))).filter(|[least, most]| least < most)?;

    let has_types = results.iter().any(|it| key(it, "dtype") != key(results[0], "dtype"));
    let dtype = |it| has_types.then(|| key(it, "dtype").unwrap_or("f32"));
    let groups = grouped(
        results.iter().map(|it| ((page.labels.of(it), dtype(it)), (size(it), rate(it), *it))),
    );
    let series = groups.into_iter().enumerate().map(|(index, ((label, dtype), mut points))| {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let is_joined = points.windows(2).all(|pair| {
            (pair[0].0 < pair[1].0 || pair[0].2.case == pair[1].2.case)
                && names.iter().all(|name| pair[0].2.param(name) <= pair[1].2.param(name))
        });
        let style = if has_types { index } else { page.styles[&label] };
        let name = dotted([(page.styles.len() > 1).then_some(label.as_str()), dtype]);
        Series { name, style, points, is_joined }
    });
    let mut plot = Plot::new(
        Axis::log(results.iter().map(|it| size(it)), unit),
        Axis::from_zero(results.iter().map(|it| rate(it)), Unit::Number),
    );
    plot.draw(series.collect());
    let is_fixed =
        |(name, value): &(&str, &str)| results.iter().all(|it| key(it, name) == Some(value));
    let fixed: Vec<_> =
        keys(results[0]).filter(is_fixed).map(|(name, value)| format!("{name}={value}")).collect();
    let caption = html!("{} <span>{}</span>", pattern, fixed.join(", "));
    Some(plot.figure("", caption, [&x_title, if counts_flops { "GFLOP/s" } else { "GB/s" }]))
}
