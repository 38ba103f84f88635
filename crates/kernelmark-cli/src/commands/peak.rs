//! `peak`: each device's ceilings.

use kernelmark::harness::{
    Colour, Exit, Request, Settings, Terminal, Worker, choose_devices, conclude, cores,
    this_machine,
};
use kernelmark::record::{Peak, Record};
use kernelmark::{Error, Result};
use kernelmark_core::units::{count, rate};

use crate::catalog::BuiltIn;

pub fn peak(settings: &Settings) -> Result<Exit> {
    let (program, mut terminal) = (BuiltIn::default().program()?, Terminal::for_table(settings));
    let mut record = Record::new(vec![this_machine(&[&program])]);
    for device in choose_devices(settings, &program) {
        let both_ends = device.is_cpu() && !settings.was_given("threads") && cores() > 1;
        for threads in [settings.options.threads].into_iter().chain(both_ends.then(cores)) {
            let peak: Peak = Worker::start(&program, settings.timeout)?
                .ask(&Request::Peak { device: device.clone(), threads })?;
            let flops = peak.ceilings.iter().map(|ceiling| ceiling.flops_per_s).reduce(f64::max);
            let flops = flops.ok_or_else(|| {
                Error::unsupported(format!("{device} has no ceiling to show"))
                    .with_help("build with --release")
            })?;
            let threads = if device.is_cpu() {
                format!(", {}", count(threads, "thread"))
            } else {
                String::new()
            };
            terminal.line(
                &terminal.paint(Colour::Bold, &format!("{device}: {}{threads}", peak.adapter)),
            );
            terminal.line(&format!("  {:<10}{:>14}", "f32 FMA", rate(flops, "FLOP")));
            peak.ceilings.iter().for_each(|ceiling| {
                terminal.line(&format!(
                    "  {:<10}{:>14}",
                    format!("{} read", ceiling.level),
                    rate(ceiling.bytes_per_s, "B")
                ))
            });
            record.peaks.push(peak);
        }
    }
    record.complete = true;
    conclude(settings, &record)
}
