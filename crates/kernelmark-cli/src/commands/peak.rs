//! `peak`: each device's ceilings.

use kernelmark::device::PeakRate;
use kernelmark::front::conclude;
use kernelmark::present::{Colour, Exit, Terminal};
use kernelmark::record::Record;
use kernelmark::session::{Settings, choose_devices, cores, this_machine};
use kernelmark::tools;
use kernelmark::{Error, Result};
use kernelmark_core::units::{count, rate};

pub fn peak(settings: &Settings) -> Result<Exit> {
    let (program, mut terminal) = (crate::workers::plain()?, Terminal::for_table(settings));
    // Looking for GPUs is wasted on a record that nobody will read.
    let programs = if settings.json.is_some() { std::slice::from_ref(&program) } else { &[] };
    let mut record = Record::new(vec![this_machine(programs)]);
    for device in choose_devices(settings, &program) {
        let both_ends = device.is_host() && !settings.was_given("threads") && cores() > 1;
        for threads in [settings.options.threads].into_iter().chain(both_ends.then(cores)) {
            let peak = tools::peak(&program, settings.timeout, &device, threads)?;
            let flops = peak.ceilings.iter().map(|ceiling| ceiling.flops_per_s).reduce(f64::max);
            let flops = flops.ok_or_else(|| {
                Error::unsupported(format!("{device} has no ceiling to show"))
                    .with_help("build with --release")
            })?;
            let threads = if device.is_host() {
                format!(", {}", count(threads, "thread"))
            } else {
                String::new()
            };
            terminal.line(
                &terminal.paint(Colour::Bold, &format!("{device}: {}{threads}", peak.adapter)),
            );
            let reads = peak.ceilings.iter().map(|ceiling| {
                PeakRate::traffic(format!("{} read", ceiling.level), ceiling.bytes_per_s)
            });
            let mut rows: Vec<PeakRate> = [PeakRate::arithmetic("f32 FMA", flops)]
                .into_iter()
                .chain(reads)
                .chain(peak.rates.iter().cloned())
                .collect();
            rows.sort_by_key(|row| row.unit != "FLOP");
            let width = rows.iter().map(|row| row.name.len()).fold(10, usize::max);
            for PeakRate { name, unit, per_s, .. } in &rows {
                terminal.line(&format!("  {name:<width$}{:>14}", rate(*per_s, unit)));
            }
            record.peaks.push(peak);
        }
    }
    record.complete = true;
    conclude(settings, &record)
}
