//! A record as one page that needs nothing else. It is whole without its script, which only folds,
//! filters and sorts tables.

mod answer;
mod axis;
mod cases;
mod comparisons;
mod error_map;
mod hazards;
mod machines;
mod markup;
mod matrix;
mod model;
mod overhead;
mod plot;
mod problems;
mod python;
mod rankings;
mod roofline;
mod samples;
mod throughput;
mod tuning;

use std::collections::HashMap;

use kernelmark::backends::is_host;
use kernelmark::present::{Labels, grouped, machine_kinds, machine_warnings};
use kernelmark::record::{Record, Stage};
use kernelmark::{BenchResult, Error, Result, Status};
use kernelmark_core::units::count;

use super::Report;
use markup::{Html, dotted, html, list, sentence};

/// How every page starts.
pub const SIGNATURE: &str = "<!doctype html><!-- kernelmark -->";
/// A page takes about 2 kB for each, and a browser struggles past 100 MB.
const MAX_RESULTS: usize = 50_000;

/// The record, with what every section needs to know of it.
struct Page<'a> {
    record: &'a Record,
    /// The results that are about kernels: no probe of a driver, and of a search only its winner.
    kernels: Vec<&'a BenchResult>,
    /// For `kernels`.
    labels: Labels,
    /// For any result.
    all_labels: Labels,
    kinds: Vec<usize>,
    has_unlike_machines: bool,
    /// The place of each label among all of them.
    styles: HashMap<String, usize>,
}

/// A section's id, heading and introduction, and what draws the rest.
type Section = (&'static str, &'static str, &'static str, fn(&Page) -> Html);

const SECTIONS: [Section; 14] = [
    ("answer", "In short", "", answer::section),
    ("problems", "Problems", "These results have no time, and are in no chart.", problems::section),
    ("hazards", "Hazards", hazards::ABOUT, hazards::section),
    ("model", "Model", kernelmark::present::SUM_OF_KERNELS, model::section),
    ("comparisons", "Comparisons", comparisons::ABOUT, comparisons::section),
    ("rankings", "Rankings", rankings::ABOUT, rankings::section),
    ("python", "Python", python::ABOUT, python::section),
    ("tuning", "Tuning", tuning::ABOUT, tuning::section),
    ("roofline", "Roofline", roofline::ABOUT, roofline::section),
    ("throughput", "Throughput by size", throughput::ABOUT, throughput::section),
    ("matrix", "Kernels by device", matrix::ABOUT, matrix::section),
    ("overhead", "Driver overhead", overhead::ABOUT, overhead::section),
    ("cases", "Every result", cases::ABOUT, cases::section),
    ("machines", "Machine", "", machines::section),
];

impl<'a> Page<'a> {
    fn new(record: &'a Record) -> Self {
        let is_kernel = |result: &&BenchResult| {
            result.probe.is_none()
                && result.trial.as_ref().is_none_or(|it| it.stage == Stage::Winner)
        };
        let kernels: Vec<_> = record.results.iter().filter(is_kernel).collect();
        let labels = Labels::among(kernels.iter().copied(), record);
        let names = grouped(kernels.iter().map(|result| (labels.of(result), ())));
        let styles =
            names.into_iter().enumerate().map(|(style, (name, _))| (name, style)).collect();
        let kinds = machine_kinds(record);
        let has_unlike_machines = kinds.iter().any(|kind| *kind > 1);
        let all_labels = Labels::of_record(record);
        Self { record, kernels, labels, all_labels, kinds, has_unlike_machines, styles }
    }

    fn timed(&self) -> impl Iterator<Item = &'a BenchResult> {
        self.kernels.iter().copied().filter(|result| result.median_ns.is_some_and(|ns| ns > 0.0))
    }

    /// Where a result ran. Times may share a chart's ceiling or a ranking only if they share this.
    fn place(&self, result: &BenchResult) -> String {
        dotted([
            Some(result.device.clone()),
            result.adapter.clone(),
            is_host(&result.device).then(|| count(result.threads, "thread")),
            self.has_unlike_machines.then(|| format!("machine {}", self.kinds[result.machine])),
        ])
    }

    fn header(&self, title: &str, notices: &[String]) -> Html {
        let processors = grouped(self.record.machines.iter().map(|machine| (&machine.cpu, ())));
        let cards = self.record.results.iter().filter(|result| !is_host(&result.device));
        let cards = grouped(cards.filter_map(|result| Some((result.adapter.as_ref()?, ()))));
        let hardware = processors.iter().chain(&cards).map(|(name, _)| name.as_str());
        let settings = Some(self.all_labels.shared.join(", ")).filter(|it| !it.is_empty());
        let mut statuses = grouped(self.record.results.iter().map(|result| (result.status, ())));
        statuses.sort_by_key(|(status, _)| tone(*status).0 != "bad");
        let tally =
            statuses.iter().map(|(status, all)| badge(*status, &format!("{} {status}", all.len())));
        let warnings = machine_warnings(&self.record.machines).len();
        let unfit = (warnings > 0).then(|| {
            let warnings = count(warnings, "warning");
            html!("<a class='badge warn' href='#machines'>! {} about the machine</a>", warnings)
        });
        html!(
            "<header><h1>{}</h1><p class='about'>{}</p><p class='tally'>{}{}</p>{}</header>",
            title,
            dotted(hardware.chain(settings.as_deref()).map(Some)),
            tally.collect::<Html>(),
            unfit,
            list("notices", notices.iter().map(|notice| sentence(notice)))
        )
    }
}

/// A status's class, and the sign that tells it without colour.
fn tone(status: Status) -> (&'static str, &'static str) {
    match status {
        Status::Ok => ("good", "✓"),
        Status::Unverified => ("warn", "?"),
        Status::Skipped | Status::Planned => ("warn", "–"),
        _ => ("bad", "✕"),
    }
}

fn badge(status: Status, text: &str) -> Html {
    let (class, sign) = tone(status);
    html!("<span class='badge {}'>{} {}</span>", class, sign, text)
}

pub fn render(report: &Report) -> Result<String> {
    let results = report.record.results.len();
    if results > MAX_RESULTS {
        return Err(Error::invalid(format!(
            "a page holds {MAX_RESULTS} results, and these are {results}"
        ))
        .with_help("choose some with --filter, or write a .csv"));
    }
    let page = Page::new(&report.record);
    let mut drawn =
        Vec::from(SECTIONS.map(|(id, heading, about, draw)| (id, heading, about, draw(&page))));
    drawn.retain(|(.., body)| !body.is_empty());
    let links = drawn.iter().map(|(id, heading, ..)| html!("<a href='#{}'>{}</a>", id, heading));
    let title = report.title.as_deref().unwrap_or("kernelmark report");
    let mut document = html!(
        "{}\n<html lang='en'><head><meta charset='utf-8'>\
         <meta name='viewport' content='width=device-width, initial-scale=1'>\
         <meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; img-src data:; \
         style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\
         <link rel='icon' href='data:,'><title>{}</title>\n<style>{}</style>\n<script>{}</script></head>\
         <body>{}{}<nav>{}</nav>\n<main>",
        Html::trusted(SIGNATURE),
        title,
        Html::trusted(
            [
                include_str!("page.css"),
                include_str!("charts.css"),
                include_str!("tables.css"),
                include_str!("answers.css")
            ]
            .concat()
        ),
        Html::trusted(include_str!("tables.js")),
        plot::definitions(),
        page.header(title, &report.notices),
        links.collect::<Html>()
    );
    // A section may be a hundred megabytes, so it is appended, and not copied into each element around it.
    for (id, heading, about, body) in drawn {
        let about = (!about.is_empty()).then(|| html!("<p class='about'>{}</p>", about));
        document.push(html!("<section id='{}'><h2>{}</h2>{}", id, heading, about));
        document.push(body);
        document.push(html!("</section>\n"));
    }
    let version = env!("CARGO_PKG_VERSION");
    document.push(html!("</main><footer>Made by kernelmark {}</footer></body></html>\n", version));
    Ok(document.into_string())
}
