//! What each driver charges for a launch, a buffer and a transfer.

use kernelmark::present::grouped;
use kernelmark::record::{DriverProbe, Record};
use kernelmark::{BenchResult, Status};
use kernelmark_core::units::time;

use super::axis::{Axis, Unit, extent};
use super::markup::{Html, dotted, html, list, name, sentence, table};
use super::plot::{Plot, Series, Track, quartiles};
use super::{Page, comparisons};

pub const ABOUT: &str = "What the driver costs apart from any kernel's work. Each mark is a median. \
    Lower, or further left, is cheaper.";

type Probed<'a> = (&'a BenchResult, &'a DriverProbe);

pub fn section(page: &Page) -> Html {
    let results = page.record.results.iter();
    let timed = results.clone().filter(|result| result.median_ns.is_some());
    let devices = grouped(
        timed.filter_map(|it| Some(((page.place(it), &it.build), (it, it.probe.as_ref()?)))),
    );
    let styles = grouped(page.record.comparisons.iter().filter_map(|comparison| {
        let (a, b) = page.record.result(&comparison.a).zip(page.record.result(&comparison.b))?;
        // The empty arm of the simulated inference is a yardstick, and no rival.
        let is_rival = a.probe.as_ref()?.style.is_some() || a.kernel == b.kernel;
        is_rival.then(|| ([a, b].map(|it| page.all_labels.of(it)), (comparison, a, b)))
    }));
    let skipped = results.filter(|it| it.probe.is_some() && it.status == Status::Skipped);
    let skipped =
        grouped(skipped.map(|it| ((&it.device, &it.pattern, &it.kernel, &it.reason), ())));
    let skipped = skipped.iter().map(|((device, probe, style, reason), _)| {
        html!("Skipped on {}: {} ({}), as {}", device, name(probe), style, reason)
    });
    html!(
        "{}{}{}",
        devices
            .iter()
            .map(|((place, build), probes)| device(&dotted([Some(place), build.as_ref()]), probes))
            .collect::<Html>(),
        styles
            .into_iter()
            .map(|([a, b], judged)| comparisons::pair(&a, &b, judged))
            .collect::<Html>(),
        list("notes", skipped)
    )
}

fn size(probe: &DriverProbe) -> Option<f64> {
    probe.bytes.or(probe.batch).map(|size| size as f64)
}

fn variant(probe: &DriverProbe) -> String {
    dotted([probe.part.as_deref(), probe.style.map(|style| style.name())])
}

fn device(place: &str, probes: &[Probed]) -> Html {
    let (sweeps, singles): (Vec<_>, Vec<_>) =
        grouped(probes.iter().map(|it| (&it.0.pattern, *it))).into_iter().partition(|(_, all)| {
            all.iter().all(|it| size(it.1).is_some() && it.0.pattern != "inference_sim")
                && extent(all.iter().filter_map(|it| size(it.1)))
                    .is_some_and(|[least, most]| least < most)
        });
    let mut own = Record::new(Vec::new());
    own.results = probes.iter().map(|it| it.0.clone()).collect();
    let prefix = format!("{}: ", probes[0].0.device);
    let advice =
        own.overhead_advice().into_iter().map(|line| sentence(line.trim_start_matches(&prefix)));
    let singles: Vec<Probed> = singles.into_iter().flat_map(|(_, all)| all).collect();
    html!(
        "<article><h3>{}</h3>{}{}<div class='figures'>{}</div></article>",
        place,
        list("findings", advice),
        (!singles.is_empty()).then(|| costs(&singles)),
        sweeps.iter().map(|(pattern, all)| sweep(pattern, all)).collect::<Html>()
    )
}

fn costs(probes: &[Probed]) -> Html {
    let track = Track::new(Axis::log(
        probes.iter().filter_map(|it| quartiles(it.0)).flatten(),
        Unit::Nanoseconds,
    ));
    let rows = probes.iter().map(|(result, probe)| {
        html!(
            "<tr><td class='first'><a href='#{}'>{}</a> <span class='help'>{}</span></td>{}\
             <td class='figure'>{} <small>{}</small></td></tr>",
            result.id,
            name(&result.pattern),
            variant(probe),
            track.cell("s0", quartiles(result), 0, &Html::default()),
            result.median_ns.map(time),
            result.rate()
        )
    });
    let heading = html!("<th>Probe</th>{}<th class='figure'>Median</th>", track.heading());
    table("rows tracked costs", heading, rows.collect(), 30)
}

fn sweep(pattern: &str, probes: &[Probed]) -> Html {
    let point =
        |(result, probe): &Probed| (size(probe).unwrap_or(1.0), result.median_ns.unwrap_or(0.0));
    let (unit, titles) = match probes[0].1.bytes {
        Some(_) => (Unit::Bytes, ["size", "time"]),
        None => (Unit::Size, ["launches together", "time for each launch"]),
    };
    let mut plot = Plot::new(
        Axis::log(probes.iter().map(|it| point(it).0), unit),
        Axis::log(probes.iter().map(|it| point(it).1), Unit::Nanoseconds),
    );
    let variants =
        grouped(probes.iter().map(|it| (variant(it.1), (point(it).0, point(it).1, it.0))));
    let series = variants.into_iter().enumerate().map(|(style, (name, mut points))| {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series { name, style, points, is_joined: true }
    });
    plot.draw(series.collect());
    plot.figure("", html!("{}", pattern), titles)
}
