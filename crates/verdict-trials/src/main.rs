//! How often identical kernels are called different, and how often a true change is found, at the
//! default settings and with a new process for each trial.
//!
//! `verdict-trials RANGE IDENTICAL CHANGED [NAME]` takes that many trials of each kind, on the kernels
//! whose names contain NAME. It prints rows of the table in `docs/verdicts.md`, and each trial on
//! standard error. The `kernelmark` command must be in the same folder.

mod closures;
mod sizing;
mod subjects;

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use kernelmark::record::{Finding, Record};
use kernelmark::{Measurement, Verdict};
use kernelmark_core::random::{Random, fresh_seed};
use kernelmark_core::units::time;

use self::sizing::Sizing;
use self::subjects::{Form, SUBJECTS, Subject};

/// It makes this program the bench of one trial.
const TRIAL_VARIABLE: &str = "VERDICT_TRIAL";

struct Range {
    name: &'static str,
    /// The times of a call that sizes are drawn for, evenly in their logarithm.
    call_ns: [f64; 2],
    change_percent: usize,
    flags: &'static [&'static str],
}

const RANGES: [Range; 5] = [
    Range { name: "short", call_ns: [50.0, 1e4], change_percent: 3, flags: &[] },
    Range { name: "middle", call_ns: [5e4, 2e5], change_percent: 1, flags: &[] },
    Range { name: "long", call_ns: [1e7, 5e7], change_percent: 2, flags: &[] },
    Range { name: "cold", call_ns: [2e4, 2e6], change_percent: 2, flags: &["--cache", "cold"] },
    Range { name: "openmp", call_ns: [1e5, 2e7], change_percent: 2, flags: &["--threads", "2"] },
];

struct Trial {
    subject: String,
    verdict: Verdict,
    call_ns: f64,
    /// Spent on pairs, and on the checks between them.
    elapsed_ns: f64,
    /// Of the whole command.
    wall_ns: f64,
}

fn main() -> ExitCode {
    if let Ok(trial) = env::var(TRIAL_VARIABLE) {
        return closures::run(&trial);
    }
    let args: Vec<String> = env::args().skip(1).collect();
    let range = RANGES.iter().find(|range| args.first().is_some_and(|name| name == range.name));
    let count = |place: usize| args.get(place)?.parse::<usize>().ok();
    let (Some(range), Some(identical), Some(changed)) = (range, count(1), count(2)) else {
        eprintln!("usage: verdict-trials short|middle|long|cold|openmp IDENTICAL CHANGED [NAME]");
        return ExitCode::from(2);
    };
    let folder = env::temp_dir().join(format!("verdict-trials-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    let mut random = Random::new(fresh_seed(), &[]);
    let mut sizings: HashMap<String, Sizing> = HashMap::new();
    let [identical, changed] =
        [(identical, 0), (changed, range.change_percent)].map(|(count, more)| {
            let subjects = SUBJECTS.iter().filter(|subject| {
                (subject.form == Form::OpenMp) == (range.name == "openmp")
                    && (more == 0 || subject.can_do_more())
                    && args.get(3).is_none_or(|name| subject.name().contains(name))
                    && (range.name != "long" || subject.can_be_long())
            });
            let trials = subjects.cycle().skip(random.below(SUBJECTS.len())).take(count);
            let run = |subject: &Subject| {
                let sizing = sizings.entry(subject.name()).or_default();
                trial(&folder, range, (subject, sizing), more, &mut random)
            };
            trials.map(run).collect::<Vec<_>>()
        });
    fs::remove_dir_all(&folder).unwrap();
    println!("{}", row(range, &identical, &changed));
    ExitCode::SUCCESS
}

fn trial(
    folder: &Path,
    range: &Range,
    (subject, sizing): (&Subject, &mut Sizing),
    more: usize,
    random: &mut Random,
) -> Trial {
    let [least, most] = range.call_ns;
    let wanted_ns = least * (most / least).powf(random.below(1001) as f64 / 1e3);
    let units = sizing.units(wanted_ns, |units| {
        let case = subject.case(units, wanted_ns, random);
        compare(folder, subject, &case, 0, &[range.flags, &["--runs", "8"]].concat()).1
    });
    let case = subject.case(units, wanted_ns, random);
    let (finding, call_ns, wall_ns) = compare(folder, subject, &case, more, range.flags);
    sizing.note(units, call_ns);
    let (subject, pairs, elapsed_ns) = (subject.name(), finding.pairs, finding.elapsed_ns as f64);
    let [call, elapsed, wall] = [call_ns, elapsed_ns, wall_ns].map(time);
    eprintln!("{subject} +{more}% {case} ({call}): {finding}, {pairs} pairs in {elapsed}, {wall}");
    Trial { subject, verdict: finding.verdict, call_ns, elapsed_ns, wall_ns }
}

/// Runs one comparison, and returns its finding, the time of a call and the time of the command.
fn compare(
    folder: &Path,
    subject: &Subject,
    case: &str,
    more: usize,
    flags: &[&str],
) -> (Finding, f64, f64) {
    let this = env::current_exe().unwrap();
    let mut command = Command::new(match subject.form {
        Form::Closure => this,
        _ => this.with_file_name("kernelmark"),
    });
    match subject.form {
        Form::Closure => command.env(TRIAL_VARIABLE, format!("{case} {more}")).arg("--bench"),
        Form::BuiltIn => command.args(["compare", "tuned", "tuned", case]),
        Form::C | Form::OpenMp => {
            let files =
                [("a", 0), ("b", more)].map(|(arm, more)| write_c(folder, arm, subject, more));
            command.arg("compare").args(files).arg(case)
        }
    };
    let (saved, start) = (folder.join("trial.json"), Instant::now());
    let output = command.args(flags).arg("--json").arg(&saved).output().unwrap();
    let wall_ns = start.elapsed().as_nanos() as f64;
    assert!(output.status.success(), "{case}: {}", String::from_utf8_lossy(&output.stdout));
    let record = Record::load(&saved).unwrap();
    (record.comparisons[0].finding.clone(), record.results[0].median_ns.unwrap(), wall_ns)
}

/// Writes a copy of the source for one arm, so that the two are built and loaded apart.
fn write_c(folder: &Path, arm: &str, subject: &Subject, more: usize) -> String {
    let (pattern, is_threaded) = (subject.pattern, subject.form == Form::OpenMp);
    let args = match pattern {
        "saxpy" => r#""x", "out", "n", "f32:alpha""#,
        "softmax" => r#""x", "out", "rows", "cols""#,
        _ => r#""a", "b", "out", "m", "n", "k""#,
    };
    let (entry, flag) = match pattern {
        _ if is_threaded => ("openmp", "-fopenmp"),
        "saxpy" => (pattern, "-DONLY_SAXPY"),
        _ => (pattern, ""),
    };
    let header = format!(
        "source = '{arm}.c'\npattern = '{pattern}'\nentry = '{entry}_kernel'\nargs = [{args}]\nflags = '-DMORE={more} {flag}'\n"
    );
    let path = folder.join(format!("{arm}.toml"));
    fs::write(path.with_extension("c"), include_str!("kernels.c")).unwrap();
    fs::write(&path, header).unwrap();
    path.display().to_string()
}

fn row(range: &Range, identical: &[Trial], changed: &[Trial]) -> String {
    let is_alarm = |trial: &&Trial| matches!(trial.verdict, Verdict::Faster | Verdict::Slower);
    let count =
        |trials: &[Trial], verdict| trials.iter().filter(|it| it.verdict == verdict).count();
    let of_subject = |subject: &Subject| {
        let own = identical.iter().filter(|trial| trial.subject == subject.name());
        (own.clone().filter(is_alarm).count(), own.count())
    };
    let (most_alarms, its_trials) = SUBJECTS.iter().map(of_subject).max().unwrap();
    let figures = |of: fn(&Trial) -> f64| {
        Measurement::new(identical.iter().chain(changed).map(of).collect()).unwrap()
    };
    let (calls, walls) = (figures(|trial| trial.call_ns), figures(|trial| trial.wall_ns));
    format!(
        "| {} | {} to {} | {} of {} | {most_alarms} of {its_trials} | {} | {}%: {} of {} | {} | {} | {} |",
        range.name,
        time(calls.min_ns()),
        time(calls.max_ns()),
        identical.iter().filter(is_alarm).count(),
        identical.len(),
        count(identical, Verdict::Equivalent),
        range.change_percent,
        count(changed, Verdict::Slower),
        changed.len(),
        time(figures(|trial| trial.elapsed_ns).median_ns()),
        time(walls.median_ns()),
        time(walls.max_ns())
    )
}
