//! What only Python kernels have: the operations that they called, and the interpreter's share.

use kernelmark::BenchResult;
use kernelmark::device::Clock;
use kernelmark::present::{fast_p, python_facts};
use kernelmark_core::units::time;

use super::Page;
use super::markup::{Html, html, list, sentence, table};
use super::problems;

pub const ABOUT: &str = "A kernel that calls PyTorch's own operations may be only a wrapper around \
    them. The bar is the share of a call that the interpreter would take with an empty function.";

pub fn section(page: &Page) -> Html {
    let row = |result: &&BenchResult| {
        let facts = sentence(&python_facts(result)?);
        let times =
            result.interpreter_ns.zip(result.median_ns).filter(|_| result.clock == Clock::Host);
        let share = times.map(|(interpreter, whole)| {
            let percent = (100.0 * interpreter / whole).min(100.0);
            html!(
                "<div class='bars'><span>interpreter</span><span class='bar'><i style='width:{}%'></i></span><span>{}% of {}</span></div>",
                percent, format!("{percent:.1}"), time(whole)
            )
        });
        let names = problems::names(&page.labels.of(result), &[result]);
        Some(html!("<tr><td>{}<p class='help'>{}</p>{}</td></tr>", names, facts, share))
    };
    let rows: Vec<Html> = page.kernels.iter().filter_map(row).collect();
    let rows = (!rows.is_empty()).then(|| table("problems stacked", Html::default(), rows, 8));
    html!("{}{}", list("findings", fast_p(page.record)), rows)
}
