//! `profile`: where the CPU's matrix product spends its time.

use clap::ArgMatches;
use kernelmark::present::{Colour, Exit, Terminal};
use kernelmark::session::Settings;
use kernelmark::{Error, GemmProfile, Profile, Result, profile_matmul};
use kernelmark_core::patterns::parse_cases;
use kernelmark_core::units::{count, rate, time};

use crate::args;

pub fn profile(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let mut terminal = Terminal::stdout();
    let kernels =
        if settings.kernels.is_empty() { &["tuned".to_owned()][..] } else { &settings.kernels };
    let (mut exit, mut has_profiled) = (Exit::FINE, false);
    for case in parse_cases(&args::words(matches, "cases"))? {
        for kernel in kernels {
            let Profile { result, levels, .. } =
                profile_matmul(&case, &settings.options.clone().kernel(kernel))?;
            terminal.line(&terminal.paint(Colour::Bold, &result.to_string()));
            exit = exit.max(Exit::of_status(result.status));
            has_profiled |= levels.is_some();
            levels.iter().flat_map(breakdown).for_each(|line| terminal.line(&line));
        }
    }
    if has_profiled || exit != Exit::FINE {
        Ok(exit)
    } else {
        Err(Error::invalid("nothing ran: every case was skipped"))
    }
}

fn breakdown(profile: &GemmProfile) -> Vec<String> {
    let ns = |duration: std::time::Duration| duration.as_nanos() as f64;
    let (threads, wall, overhead) =
        (count(profile.threads, "thread"), time(ns(profile.wall)), time(ns(profile.overhead)));
    let row = |[level, calls, time, share, rate]: [&str; 5]| {
        format!("  {level:<8}{calls:>10}{time:>10}{share:>7}{rate:>15}")
    };
    let mut lines = vec![
        format!(
            "  {} on {threads}; a profiled call takes {wall}, with about {overhead} spent reading the clock",
            profile.path
        ),
        row(["level", "calls", "time", "share", "per thread"]),
    ];
    let levels = [
        ("macro", &profile.macro_kernel),
        ("middle", &profile.middle_kernel),
        ("micro", &profile.micro_kernel),
        ("packing", &profile.packing),
    ];
    for (name, level) in levels {
        let share = format!(
            "{:.0}%",
            100.0 * ns(level.time) / (ns(profile.wall) * profile.threads as f64).max(1.0)
        );
        let speed = if level.flops > 0 && !level.time.is_zero() {
            rate(level.flops as f64 / level.time.as_secs_f64(), "FLOP")
        } else {
            String::new()
        };
        lines.push(row([name, &level.calls.to_string(), &time(ns(level.time)), &share, &speed]));
    }
    lines.push(String::new());
    lines
}
