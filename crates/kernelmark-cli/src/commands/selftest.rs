//! `selftest`: can this machine and device be trusted to give verdicts?

use clap::ArgMatches;
use kernelmark::Result;
use kernelmark::backends::DeviceChoice;
use kernelmark::present::{Colour, Exit, Terminal};
use kernelmark::session::{Settings, choose_devices};
use kernelmark::tools::selftest::{self, Cell};
use kernelmark_core::units::time;

use crate::arms::Arm;

pub fn selftest(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let (program, mut terminal) = (crate::workers::plain()?, Terminal::stdout());
    let devices = if settings.was_given("device") {
        choose_devices(settings, &program)
    } else {
        vec![DeviceChoice::host()]
    };
    let trials = matches.get_one::<u16>("trials").map_or(1, |trials| usize::from(*trials));
    let mut exit = Exit::FINE;
    for device in devices {
        terminal.progress(&format!("comparing workloads of known ratio on {device}"));
        let contender = Arm::parse("tuned", settings)?.on(&device);
        let report = selftest::run(settings, &program, contender, trials)?;
        terminal.line(&terminal.paint(Colour::Bold, &format!("{device}: {}", report.adapter)));
        let overhead = report.overhead_ns.map_or("unknown".to_owned(), time);
        terminal.line(&format!(
            "{} clock: step {}, overhead {overhead}\n",
            report.clock,
            time(report.step_ns)
        ));
        let heading = columns(
            "workload",
            ["a call", "false alarms", "equivalent", "change", "found", "coverage", "per verdict"]
                .map(str::to_owned),
        );
        terminal.line(&terminal.paint(Colour::Bold, &heading));
        report.cells.iter().for_each(|cell| terminal.line(&row(cell)));
        terminal.line(&format!("\n{}", terminal.paint(Colour::Bold, "a kernel that")));
        let faults = report.faults.iter().map(|(fault, caught)| {
            (fault.as_str(), *caught, if *caught { "caught" } else { "MISSED" })
        });
        for (kernel, is_right, word) in faults.chain([(
            "is honest",
            report.honest_passes,
            if report.honest_passes { "passed" } else { "ACCUSED" },
        )]) {
            terminal.line(&format!(
                "  {kernel:<32}{}",
                terminal.paint(if is_right { Colour::Green } else { Colour::Red }, word)
            ));
            exit = exit.max(if is_right { Exit::FINE } else { Exit::WRONG });
        }
    }
    Ok(exit)
}

fn columns(workload: &str, cells: [String; 7]) -> String {
    cells.iter().fold(format!("{workload:<28}"), |line, cell| format!("{line}{cell:>13}"))
}

fn row(Cell { workload, identical, call_ns, change_percent, changed }: &Cell) -> String {
    let mut all = identical.clone();
    all.elapsed_ns.extend(&changed.elapsed_ns);
    let shares = [
        (identical.faster + identical.slower, identical.count),
        (identical.equivalent, identical.count),
        (changed.slower, changed.count),
        (identical.covering + changed.covering, identical.count + changed.count),
    ];
    let [alarms, equivalent, found, coverage] =
        shares.map(|(part, whole)| format!("{part} of {whole}"));
    columns(
        workload,
        [
            time(*call_ns),
            alarms,
            equivalent,
            format!("{change_percent}%"),
            found,
            coverage,
            all.median_ns().map(time).unwrap_or_default(),
        ],
    )
}
