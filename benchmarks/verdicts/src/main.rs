//! How often each harness calls identical work different, and how often it finds a true 1%.
//!
//! `verdicts HARNESS TRIALS WORKLOAD…` prints rows of the table in `docs/verdicts.md`.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use kernelmark::record::Finding;
use kernelmark::{CompareOptions, Measurement, Verdict, do_bench, do_bench_paired};
use kernelmark_core::random::Random;
use kernelmark_core::units::time;
use verdicts::{BASE, MORE, Workload};

fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    match &args[..] {
        [load] if load == "load" => stream_in_bursts(),
        [harness, trials, workloads @ ..] => {
            for (workload, is_loaded) in
                workloads.iter().flat_map(|workload| [(workload, false), (workload, true)])
            {
                let neighbour = is_loaded.then(Neighbour::start);
                println!(
                    "{}",
                    row(harness, workload, trials.parse().unwrap(), neighbour.is_some())
                );
            }
        }
        _ => eprintln!("usage: verdicts kernelmark|criterion|tango TRIALS WORKLOAD…"),
    }
}

fn row(harness: &str, name: &str, trials: usize, is_loaded: bool) -> String {
    let mut workload = Workload::new(name);
    let call_ns = do_bench(|| workload.run(BASE), &Default::default()).unwrap().median_ns();
    let mut trial = |amount| match harness {
        "kernelmark" => with_kernelmark(&mut workload, amount),
        "criterion" => with_criterion(name, amount),
        "tango" => with_tango(name, amount),
        _ => panic!("no harness is called {harness}"),
    };
    let (identical, changed): (Vec<Finding>, Vec<Finding>) =
        (0..trials).map(|_| (trial(BASE), trial(MORE))).unzip();
    let count = |findings: &[Finding], verdict| {
        findings.iter().filter(|finding| finding.verdict == verdict).count()
    };
    let alarms = count(&identical, Verdict::Faster) + count(&identical, Verdict::Slower);
    let equivalent = if harness == "kernelmark" {
        count(&identical, Verdict::Equivalent).to_string()
    } else {
        "n/a".to_owned()
    };
    let elapsed = Measurement::new(
        identical.iter().chain(&changed).map(|finding| finding.elapsed_ns as f64).collect(),
    )
    .unwrap();
    let (machine, found) =
        (if is_loaded { "loaded" } else { "quiet" }, count(&changed, Verdict::Slower));
    format!(
        "| {harness} | {name}, {} | {machine} | {trials} | {alarms} | {equivalent} | {found} | {} |",
        time(call_ns),
        time(elapsed.median_ns())
    )
}

fn with_kernelmark(workload: &mut Workload, amount: usize) -> Finding {
    // The workload is still warm from the trial before.
    let options = CompareOptions::default().warmup(Duration::from_millis(1));
    do_bench_paired(
        workload,
        |workload| workload.run(BASE),
        |workload| workload.run(amount),
        &options,
    )
    .unwrap()
    .finding
}

/// Runs a rival in a scratch folder, and reads its verdict from what `run` returns.
fn with_rival(
    slower: fn(&str) -> bool,
    faster: fn(&str) -> bool,
    run: impl FnOnce(&Path) -> String,
) -> Finding {
    let folder = env::temp_dir().join(format!("verdicts-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    let (start, mut finding) = (Instant::now(), Finding::default());
    let report = run(&folder);
    finding.elapsed_ns = start.elapsed().as_nanos() as u64;
    assert!(report.contains('%'), "no comparison in: {report}");
    finding.verdict = [(slower(&report), Verdict::Slower), (faster(&report), Verdict::Faster)]
        .into_iter()
        .find(|pair| pair.0)
        .map_or(Verdict::Inconclusive, |pair| pair.1);
    fs::remove_dir_all(folder).unwrap();
    finding
}

fn output(command: &mut Command, workload: &str) -> String {
    String::from_utf8(
        command.env("WORKLOAD", workload).env("NO_COLOR", "1").output().unwrap().stdout,
    )
    .unwrap()
}

fn sibling(name: &str) -> std::path::PathBuf {
    env::current_exe().unwrap().with_file_name(name)
}

fn with_criterion(workload: &str, amount: usize) -> Finding {
    with_rival(
        |report| report.contains("has regressed"),
        |report| report.contains("has improved"),
        |folder| {
            let run = |amount: usize| {
                output(
                    Command::new(sibling("on-criterion"))
                        .env("CRITERION_HOME", folder)
                        .env("AMOUNT", amount.to_string()),
                    workload,
                )
            };
            run(BASE);
            run(amount)
        },
    )
}

fn with_tango(workload: &str, amount: usize) -> Finding {
    /// A significant change reads `+1.02%*`.
    fn starred(report: &str, sign: char) -> bool {
        report.split_whitespace().any(|word| word.starts_with(sign) && word.ends_with("%*"))
    }
    with_rival(
        |report| starred(report, '+'),
        |report| starred(report, '-'),
        |folder| {
            let candidate = folder.join(if amount == MORE { "more" } else { "same" });
            fs::copy(sibling("on-tango"), &candidate).unwrap();
            output(
                Command::new(candidate)
                    .args(["compare", "--noise-threshold", "0.5"])
                    .arg(sibling("on-tango")),
                workload,
            )
        },
    )
}

/// A noisy neighbour in a process of its own.
struct Neighbour(Child);

impl Neighbour {
    fn start() -> Self {
        Self(
            Command::new(env::current_exe().unwrap())
                .arg("load")
                .stdin(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

/// Streams through 256 MiB for 5 to 50 ms, rests as long, and stops when its input closes.
fn stream_in_bursts() {
    thread::spawn(|| {
        _ = std::io::stdin().read(&mut [0]);
        std::process::exit(0);
    });
    let (mut data, mut random) = (vec![1.0f32; 64 << 20], Random::new(0, &[]));
    let mut span = || Duration::from_millis(5 + random.below(46) as u64);
    let mut end = Instant::now();
    for piece in (0..64).cycle() {
        if Instant::now() > end {
            thread::sleep(span());
            end = Instant::now() + span();
        }
        data[piece << 20..][..1 << 20].iter_mut().for_each(|value| *value += 1.0);
        std::hint::black_box(&mut data);
    }
}
