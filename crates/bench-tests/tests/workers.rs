//! `cargo bench`, its workers and two builds, from outside.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use kernelmark::front::FLAGS;
use kernelmark::present::Exit;
use kernelmark::record::{ChangeKind, Record};
use kernelmark::session::Settings;
use kernelmark::tools::builds::{self, LostCases, is_bench_binary};
use kernelmark::worker::WorkerCommand;
use kernelmark::{Status, Verdict};

const BENCH: &str = env!("CARGO_BIN_EXE_faulty-bench");

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(BENCH);
        command
            .current_dir(&self.0)
            .args(args.split(' '))
            .envs(test_support::clock::preloaded())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn run(&self, args: &str) -> Output {
        self.command(args).output().unwrap()
    }

    fn measure(&self, args: &str) -> (Option<i32>, Record) {
        let output = self.run(&format!("--bench --warmup 1ms --runs 20 --json run.json {args}"));
        (
            output.status.code(),
            Record::load(self.path("run.json"))
                .unwrap_or_else(|error| panic!("{error}\n{output:?}")),
        )
    }

    fn hanging_ids(&self) -> Vec<String> {
        fs::read_dir(&self.0)
            .unwrap()
            .filter_map(|file| {
                Some(file.ok()?.file_name().to_str()?.strip_suffix(".pid")?.to_owned())
            })
            .collect()
    }

    #[cfg(unix)]
    fn start_and_reach_the_hang(&self) -> std::process::Child {
        let child =
            self.command("five --bench --warmup 1ms --runs 20 --json run.json").spawn().unwrap();
        eventually("the hang is reached", || self.hanging_ids().len() == 2);
        child
    }

    fn assert_nothing_is_left(&self) {
        // A zombie is dead, and only waits for someone to ask how.
        let is_alive = |id: &String| {
            fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
        };
        assert!(!self.hanging_ids().is_empty());
        eventually("every process has gone", || !self.hanging_ids().iter().any(is_alive));
    }
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn statuses(record: &Record) -> Vec<Status> {
    record.results.iter().map(|result| result.status).collect()
}

#[test]
fn a_crash_and_a_hang_cost_only_their_own_cases() {
    let folder = Folder::new();
    let (code, record) = folder.measure("five --timeout 3s");
    assert_eq!((code, record.complete), (Some(4), true));
    assert_eq!(
        statuses(&record),
        [Status::Ok, Status::Crashed, Status::Ok, Status::Timeout, Status::Ok]
    );
    assert_eq!(record.results.iter().filter(|result| result.median_ns.is_some()).count(), 3);
    let (crash, hang) = (&record.results[1], &record.results[3]);
    assert_eq!(
        [crash.phase.as_deref(), crash.output.as_deref(), hang.phase.as_deref()],
        [Some("timing"), Some("last words"), Some("check")]
    );
    assert!(!cfg!(unix) || crash.signal.as_deref() == Some("SIGSEGV"));
    assert!(!folder.path("run.json.journal").exists());
    folder.assert_nothing_is_left();
}

#[test]
fn every_way_to_die_is_recorded_and_printing_is_harmless() {
    let (code, record) = Folder::new().measure("dies- chatty --timeout 3s");
    assert_eq!(
        (code, statuses(&record)),
        (
            Some(4),
            vec![Status::Crashed, Status::Crashed, Status::Crashed, Status::Timeout, Status::Ok]
        )
    );
    for (result, words) in record.results.iter().zip([
        "index out of patience",
        "killed by",
        "exited with status 0",
        "no answer",
    ]) {
        assert!(result.reason.as_ref().unwrap().contains(words), "{result}");
    }
    assert!(record.results[3].output.as_ref().unwrap().len() <= 2000);
}

#[cfg(unix)]
#[test]
fn a_killed_run_leaves_no_worker_and_resumes_where_it_was() {
    let folder = Folder::new();
    let mut run = folder.start_and_reach_the_hang();
    run.kill().unwrap();
    run.wait().unwrap();
    folder.assert_nothing_is_left();
    let before = Record::load(folder.path("run.json")).unwrap();
    assert_eq!((before.complete, before.results.len()), (false, 3));

    let journal = fs::read_to_string(folder.path("run.json.journal")).unwrap();
    for (own, other, words) in [
        (&before.machines[0].build, "0", "another build"),
        (&before.machines[0].os, "plan9", "another machine"),
    ] {
        fs::write(folder.path("other.json.journal"), journal.replace(own, other)).unwrap();
        let refusal = folder.run("five --bench --json other.json --resume");
        assert!(
            refusal.status.code() == Some(2)
                && String::from_utf8_lossy(&refusal.stderr).contains(words),
            "{refusal:?}"
        );
    }

    fs::write(folder.path("cured"), "").unwrap();
    let (code, after) = folder.measure("five --resume");
    assert_eq!((code, after.complete, after.results.len()), (Some(4), true, 5));
    assert_eq!(after.results[..3], before.results);
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_what_has_finished() {
    let folder = Folder::new();
    let mut run = folder.start_and_reach_the_hang();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", run.id())])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(run.wait().unwrap().code(), Some(130));
    let record = Record::parse(&fs::read(folder.path("run.json")).unwrap()).unwrap();
    assert_eq!((record.complete, record.results.len()), (false, 3));
    folder.assert_nothing_is_left();
}

#[test]
fn only_two_right_arms_get_a_verdict() {
    let (code, record) = Folder::new().measure("pair-");
    let verdicts: Vec<_> =
        record.comparisons.iter().map(|comparison| comparison.finding.verdict).collect();
    assert_eq!((code, verdicts), (Some(4), vec![Verdict::Faster, Verdict::None, Verdict::None]));
    assert_eq!(
        statuses(&record),
        [Status::Ok, Status::Ok, Status::Ok, Status::Wrong, Status::Skipped, Status::Crashed]
    );
    assert_eq!(Folder::new().measure("pair-wrong").0, Some(3));
}

#[test]
fn an_excluded_case_is_never_set_up() {
    let folder = Folder::new();
    assert!(folder.run("--list").status.success());
    assert_eq!(folder.measure("five-first").0, Some(0));
    assert_eq!(folder.run("--bench no-such-case").status.code(), Some(2));
    assert!(!folder.path("set-up").exists());
    assert_eq!(folder.measure("costly").0, Some(0));
    assert!(folder.path("set-up").exists());
}

#[test]
fn cargo_test_and_nextest_check_without_timing() {
    let folder = Folder::new();
    let stdout = |args| String::from_utf8(folder.run(args).stdout).unwrap();
    assert_eq!(
        stdout("pair-fine --list --format terse"),
        "pair-fine:v=1/slow: benchmark\npair-fine:v=1/quick: benchmark\n"
    );
    assert_eq!(stdout("--list --format terse --ignored"), "");
    let record =
        Record::parse(stdout("--exact pair-fine:v=1/quick --nocapture --json -").as_bytes())
            .unwrap();
    assert_eq!((statuses(&record), record.results[0].median_ns), (vec![Status::Ok], None));
    assert_eq!(
        ["pair-wrong", "a-test-of-another-target"].map(|name| folder.run(name).status.code()),
        [Some(3), Some(0)]
    );
}

#[test]
fn two_builds_are_gated_and_their_differences_listed() {
    assert!(is_bench_binary(Path::new(BENCH)).unwrap());
    let folder = Folder::new();
    let [old, new] = ["old", "new"].map(|name| {
        fs::create_dir(folder.path(name)).unwrap();
        let mut bench = WorkerCommand::bench(BENCH.into(), Some(folder.path(name)));
        let clock = test_support::clock::preloaded().into_iter();
        bench.variables.extend(clock.map(|(name, value)| (name.into(), value.into())));
        [bench]
    });
    let mut settings = Settings::default();
    let (json, markdown) = (folder.path("run.json"), folder.path("run.md"));
    for (name, value) in [
        ("fail-slower", OsStr::new("2%")),
        ("runs", OsStr::new("16")),
        ("json", json.as_os_str()),
        ("markdown", markdown.as_os_str()),
    ] {
        settings.set(FLAGS.iter().find(|flag| flag.name == name).unwrap(), value).unwrap();
    }
    let exit = |name: &str, allowed: &[&str], old, new| {
        let allowed: Vec<String> = allowed.iter().map(|name| (*name).to_owned()).collect();
        let lost = LostCases::new(&settings, &allowed);
        let sweep = builds::sweep(&settings, &[name.to_owned()], lost, old, new);
        kernelmark::front::run(&settings, sweep.unwrap()).unwrap()
    };
    assert_eq!(exit("broken", &[], &old, &new), Exit::WRONG);
    // Going back to the old build is faster, but it loses a case and redefines another.
    assert_eq!(exit("rev-", &["added"], &new, &old), Exit::REGRESSION);
    assert_eq!(exit("rev-", &["added", "resized"], &new, &old), Exit::FINE);
    assert_eq!(exit("declined", &[], &old, &new), Exit::REGRESSION);
    assert!(fs::read_to_string(&markdown).unwrap().contains("so the gate lost this case"));
    assert_eq!(exit("rev-", &["rev-"], &old, &new), Exit::REGRESSION);
    let changes: Vec<_> = Record::load(&json)
        .unwrap()
        .changes
        .into_iter()
        .map(|change| (change.case, change.change))
        .collect();
    let expected = [
        ("resized", ChangeKind::Changed),
        ("added", ChangeKind::New),
        ("dropped", ChangeKind::Removed),
    ];
    assert_eq!(changes, expected.map(|(name, change)| (format!("rev-{name}:v=1"), change)));
    let summary = fs::read_to_string(&markdown).unwrap();
    assert!(
        summary.contains("| rev-slower:v=1 | k (old) | k (new) |")
            && summary.contains("past the limit**")
            && summary.contains("- removed: rev-dropped"),
        "{summary}"
    );
}

#[test]
fn a_bench_runs_on_a_device_of_its_own_or_one_that_it_names() {
    let folder = Folder::new();
    fs::write(folder.path("device"), "own").unwrap();
    let (code, record) = folder.measure("five-first");
    assert_eq!((code, record.results[0].status), (Some(0), Status::Ok));
    let names = fs::read_dir(&folder.0).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("opened-by")).count(), 1);

    fs::write(folder.path("device"), "cpu").unwrap();
    assert_eq!(folder.measure("five-first").1.results[0].device, "cpu");

    fs::write(folder.path("device"), "abacus").unwrap();
    let output = folder.run("--bench five-first");
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("abacus"), "{output:?}");
}
