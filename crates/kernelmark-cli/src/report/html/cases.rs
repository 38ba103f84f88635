//! The table of every result.

use std::collections::HashMap;

use kernelmark::present::{Labels, check_text, grouped};
use kernelmark::{BenchResult, Status};
use kernelmark_core::units::time;

use super::markup::{Html, dotted, html, name, sentence, streamed_table};
use super::{Page, badge, problems, samples, tone};

pub const ABOUT: &str = "The dashed line in each drawing is the median, and the pale band holds every \
    sample. Two humps, or a step over time, suggest that the machine changed during the run. The \
    check gives the share of the tolerance that the worst error used; past 100% is wrong.";

pub fn section(page: &Page) -> Html {
    let results = &page.record.results;
    if results.is_empty() {
        return Html::default();
    }

    let warnings = grouped(results.iter().flat_map(|result| &result.warnings).map(|it| (it, ())));
    let numbers: HashMap<_, _> =
        warnings.iter().enumerate().map(|(index, it)| (it.0, index + 1)).collect();
    let notes = warnings.iter().enumerate().map(|(index, (warning, _))| {
        html!("<li id='note{}'>{}</li>", index + 1, sentence(warning))
    });
    let heading = html!(
        "<th>Case</th><th class='figure'>Median</th><th class='figure'>Rate</th>\
         <th>Distribution</th><th>Samples over time</th><th>Check</th>"
    );
    let rows = results.iter().map(|result| row(result, &page.all_labels, &numbers));
    html!(
        "<article><form class='controls' hidden><input type='search' name='words' \
         aria-label='Filter' placeholder='Filter, as in: matmul k=64'>\
         <select name='order' aria-label='Order'><option value=''>In the order run</option>\
         <option value='problem'>Problems first</option><option value='time'>Slowest first</option>\
         <option value='gap'>Furthest from the ceiling</option><option value='spread'>Noisiest first</option>\
         </select><output></output></form>{}<ol class='notes'>{}</ol></article>",
        streamed_table("rows results", heading, rows, 50),
        notes.collect::<Html>()
    )
}

fn row(result: &BenchResult, labels: &Labels, notes: &HashMap<&String, usize>) -> Html {
    let measurement = result.measurement();
    let spread = measurement.as_ref().map(|samples| 100.0 * samples.spread());
    let readings = result.gpu_peak.iter().flat_map(|peak| {
        let is_throttled = !peak.throttled_samples.is_empty();
        [
            peak.temperature_c.map(|degrees| format!("{degrees:.0} °C")),
            peak.power_w.map(|watts| format!("{watts:.0} W")),
            is_throttled.then(|| "throttled where ticked".to_owned()),
        ]
    });
    let about = [Some(labels.of(result)), result.detail.clone()].into_iter().chain(readings);
    let figures = match &measurement {
        Some(samples) => html!(
            "<td class='figure'><b>{}</b> <small>±{}%</small></td><td class='figure'>{} <small>{}</small></td>{}",
            time(samples.median_ns()),
            spread.map(|percent| format!("{percent:.1}")),
            result.rate(),
            result.share_of_ceiling(),
            samples::cells(result, samples)
        ),
        None => html!("<td class='why' colspan='4'>{}</td>", problems::explanation(result)),
    };
    let marks = result.warnings.iter().map(|warning| {
        html!(" <a class='caution' href='#note{}'>[{}]</a>", notes[warning], notes[warning])
    });
    let error = check_text(result).strip_prefix("ok, ").map(str::to_owned);
    let class = tone(result.status).0;
    html!(
        "<tr id='{}' class='is-{}' data-problem='{}' data-time='{}' data-gap='{}' data-spread='{}'>\
         <td class='first'>{} <small>{}</small></td>{}<td class='check'>{} <small>{}{}</small></td></tr>\n",
        result.id,
        class,
        usize::from(result.status != Status::Ok) + usize::from(class == "bad"),
        result.median_ns.map(|ns| ns.to_string()),
        result.peak_fraction.map(|fraction| 100.0 * (1.0 - fraction)),
        spread,
        name(&result.case),
        dotted(about),
        figures,
        badge(result.status, result.status.name()),
        error,
        marks.collect::<Html>()
    )
}
