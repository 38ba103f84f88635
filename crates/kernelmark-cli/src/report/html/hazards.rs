//! Kernels that are right, and may still fail their next user.

use kernelmark::BenchResult;
use kernelmark::present::grouped;
use kernelmark::record::Hazard;

use super::markup::{Html, html, sentence, table};
use super::{Page, problems};

pub const ABOUT: &str = "These kernels passed the check, but fail outside what it promises them: on \
    NaN or infinite inputs, on unaligned tensors, or with dirty scratch memory.";

fn of(result: &BenchResult) -> &[Hazard] {
    result.check.as_ref().map_or(&[], |check| &check.hazards)
}

pub fn results<'a>(page: &Page<'a>) -> impl Iterator<Item = &'a BenchResult> {
    page.kernels.iter().copied().filter(|result| !of(result).is_empty())
}

pub fn names(result: &BenchResult) -> String {
    of(result).iter().map(|hazard| hazard.name()).collect::<Vec<_>>().join(", ")
}

pub fn section(page: &Page) -> Html {
    let pairs = results(page)
        .flat_map(|it| of(it).iter().map(move |hazard| ((*hazard, page.labels.of(it)), it)));
    let row = |((hazard, label), results): ((Hazard, String), Vec<&BenchResult>)| {
        let start = format!("hazard `{hazard}`: ");
        let mut notes = results[0].warnings.iter().chain(&results[0].reason);
        let note = notes.find_map(|note| note.strip_prefix(&start)).map(sentence);
        html!(
            "<tr><td><span class='badge warn'>! {}</span></td><td>{}<p class='help'>{}</p></td></tr>",
            hazard.name(),
            problems::names(&label, &results),
            note
        )
    };
    let rows: Vec<Html> = grouped(pairs).into_iter().map(row).collect();
    if rows.is_empty() { Html::default() } else { table("problems", Html::default(), rows, 8) }
}
