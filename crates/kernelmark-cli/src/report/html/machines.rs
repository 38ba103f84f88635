//! Where the results were measured, and how fit that was.

use kernelmark::backends::is_host;
use kernelmark::device::PeakRate;
use kernelmark::present::{grouped, machine_warnings};
use kernelmark::record::{Conditions, Machine, Peak};
use kernelmark_core::units::{count, rate};

use super::Page;
use super::axis::extent;
use super::markup::{Html, dotted, facts, html, list, sentence};

pub fn section(page: &Page) -> Html {
    let kinds = grouped(page.kinds.iter().zip(&page.record.machines));
    let machines =
        kinds.iter().map(|(kind, runs)| machine(page.has_unlike_machines.then_some(**kind), runs));
    let cards: Html = machines.chain(page.record.peaks.iter().map(peak)).collect();
    if cards.is_empty() { cards } else { html!("<div class='figures large'>{}</div>", cards) }
}

/// `runs` are all on like machines.
fn machine(kind: Option<usize>, runs: &[&Machine]) -> Html {
    let each = |values: &dyn Fn(&Machine) -> Vec<String>| {
        let distinct = grouped(runs.iter().flat_map(|machine| values(machine)).map(|it| (it, ())));
        Some(distinct.into_iter().map(|it| it.0).collect::<Vec<_>>().join("\n"))
    };
    let conditions = || runs.iter().flat_map(|machine| &machine.conditions);
    let range = |pick: fn(&Conditions) -> Option<f64>, decimals: usize, unit: &str| {
        let values: Vec<f64> = conditions().filter_map(pick).collect();
        let ends = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
        let (low, high) = (format!("{:.decimals$}", ends[0]?), format!("{:.decimals$}", ends[1]?));
        Some(if low == high { format!("{low}{unit}") } else { format!("{low} to {high}{unit}") })
    };
    let Machine { cpu, cores, isa, os, .. } = runs[0];
    let details = facts([
        ("System", Some(format!("{os}, {}, {isa}", count(*cores, "core")))),
        ("GPUs", each(&|it| it.gpus.clone())),
        ("Drivers", each(&|it| it.drivers.clone())),
        ("Built by", each(&|it| vec![it.compiler.clone()])),
        ("kernelmark", each(&|it| vec![it.version.clone()])),
        ("Commit", each(&|it| it.git_commit.iter().map(|hash| format!("{hash:.12}")).collect())),
        ("Governor", each(&|it| it.conditions.iter().flat_map(|it| it.governor.clone()).collect())),
        ("Waiting for a core", range(|it| Some(100.0 * it.cpu_pressure?), 0, "% of the time")),
        ("Stolen by the host", range(|it| Some(100.0 * it.steal?), 0, "% of the time")),
        ("Core speed", range(|it| Some(100.0 * it.nop_rate?), 0, "% of its best")),
        ("Two threads", range(|it| it.two_thread_scaling, 1, " times one")),
        ("Hottest sensor", range(|it| it.temperature_c, 0, " °C")),
    ]);
    html!(
        "<article><h3>{}{} <span>{}</span></h3>{}{}</article>",
        kind.map(|kind| format!("Machine {kind}: ")),
        cpu,
        (runs.len() > 1).then(|| count(runs.len(), "run")),
        list("notices", machine_warnings(runs.iter().copied()).into_iter().map(|it| sentence(it))),
        details
    )
}

fn peak(peak: &Peak) -> Html {
    let arithmetic = extent(peak.ceilings.iter().map(|ceiling| ceiling.flops_per_s));
    let reads = peak
        .ceilings
        .iter()
        .map(|it| PeakRate::traffic(format!("{} read", it.level), it.bytes_per_s));
    let fma = arithmetic.map(|[_, most]| PeakRate::arithmetic("f32 FMA", most));
    let rates: Vec<PeakRate> =
        fma.into_iter().chain(reads).chain(peak.rates.iter().cloned()).collect();
    let threads = is_host(&peak.device).then(|| count(peak.threads, "thread"));
    html!(
        "<article><h3>Ceilings <span>{}</span></h3>{}</article>",
        dotted([Some(&peak.device), Some(&peak.adapter), threads.as_ref()]),
        facts(rates.iter().map(|it| (it.name.as_str(), Some(rate(it.per_s, &it.unit)))))
    )
}
