//! Which of a model's kernels take its time.

use kernelmark::present::{Breakdown, breakdowns, workload_notes};

use super::Page;
use super::markup::{Html, html, list, name, sentence, table};

pub fn section(page: &Page) -> Html {
    let passes: Html = breakdowns(page.record).iter().map(pass).collect();
    if passes.is_empty() {
        return passes;
    }
    html!(
        "<ul class='legend'><li><span class='bar swatch'><i></i></span>time at the ceiling</li>\
         <li><span class='bar swatch'></span>time beyond it, which a better kernel could save</li></ul>{}{}",
        passes,
        list("notes", workload_notes(page.record))
    )
}

fn pass(breakdown: &Breakdown) -> Html {
    let longest = breakdown.rows[0].total_ns;
    let rows = breakdown.rows.iter().map(|row| {
        let [share, time, calls, ceiling, role, case] = breakdown.cells(row);
        html!(
            "<tr><td class='first'><b>{}</b><a href='#{}'>{}</a></td>\
             <td class='track'><span class='bar' style='width:{}%'><i style='width:{}%'></i></span></td>\
             <td class='figure'><b>{}</b></td><td class='figure'>{}</td>\
             <td class='figure' data-times>{}</td><td class='figure'>{}</td></tr>",
            role,
            row.result.id,
            name(&case),
            100.0 * row.total_ns / longest,
            100.0 * row.result.peak_fraction.unwrap_or(1.0).min(1.0),
            share,
            time,
            calls,
            ceiling
        )
    });
    let heading = html!(
        "<th>Kernel</th><th></th><th class='figure'>Share</th><th class='figure'>Time</th>\
         <th class='figure'>Calls</th><th class='figure'>Ceiling</th>"
    );
    html!(
        "<article><h3>{}</h3><p class='lead'>{}</p>{}</article>",
        breakdown.title(),
        sentence(&breakdown.summary()),
        table("rows model", heading, rows.collect(), 20)
    )
}
