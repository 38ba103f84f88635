//! A scratch Cargo project in a git repository, at `code/app` in a folder of its own.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use kernelmark::record::Record;

pub const MANIFEST: &str = r#"
[package]
name = "app"
autobenches = false
version = "1.2.3-rc.1+build"
edition = "2024"
authors = ["One", "Two"]
license = "MIT"

[[bench]]
name = "my-bench"
harness = false
"#;

/// `work.rs` gives the amount of work, and `names.rs` the names of the cases.
const BENCH: &str = r#"
use std::os::unix::process::CommandExt;

fn main() {
    // The marker by which kernelmark knows one of its benches.
    std::hint::black_box(b"\0kramlenrek ot sgnoleb hcneb siht\0");
    let work: u32 = include!("work.rs");
    let mut real = std::process::Command::new(env!("REAL_BENCH"));
    real.args(["--ignored", "--exact", "project::the_real_bench"]);
    panic!("{}", real.env("WORK", work.to_string()).env("NAMES", include!("names.rs")).exec());
}
"#;

#[test]
#[ignore = "it is no test, but the bench that each scratch project runs"]
fn the_real_bench() {
    let (Ok(work), Ok(names)) = (env::var("WORK"), env::var("NAMES")) else { return };
    let (work, mut bench): (i64, _) = (work.parse().unwrap(), kernelmark::Bench::new());
    for name in names.split(' ') {
        bench.closure(name, move || {
            // The loop is for the systems that have no scripted clock.
            (0..1000 * work).for_each(|turn| _ = std::hint::black_box(turn));
            test_support::clock::spend(2_000_000 * work);
        });
    }
    // A worker never returns from this.
    _ = bench.run();
}

pub struct Project {
    root: tempfile::TempDir,
    pub variables: Vec<(&'static str, PathBuf)>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ending {
    code: Option<i32>,
    text: String,
    record: Option<Record>,
}

impl Project {
    /// Its bench has one case with one unit of work. Nothing is committed yet.
    pub fn new() -> Self {
        let project = Self { root: tempfile::tempdir().unwrap(), variables: Vec::new() };
        project.write("Cargo.toml", MANIFEST).write(".gitignore", "/target\n");
        project
            .write("benches/my-bench.rs", BENCH)
            .work("1")
            .names("scale")
            .sh("git init -qb main");
        project
    }

    /// `name` starts from the repository.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join("code/app").join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn manifest_with(&self, more: &str) -> &Self {
        self.write("Cargo.toml", &format!("{MANIFEST}{more}"))
    }

    /// A library in `folder`, named after it, whose `WORK` is this expression.
    pub fn library(&self, folder: &str, work: &str, dependencies: &str) -> &Self {
        let name = folder.rsplit('/').next().unwrap();
        let package = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'");
        let manifest = format!("{package}\n[dependencies]\n{dependencies}");
        self.write(&format!("{folder}/Cargo.toml"), &manifest);
        self.write(&format!("{folder}/src/lib.rs"), &format!("pub const WORK: u32 = {work};"))
    }

    pub fn work(&self, expression: &str) -> &Self {
        self.write("benches/work.rs", expression)
    }

    pub fn names(&self, names: &str) -> &Self {
        self.write("benches/names.rs", &format!("{names:?}"))
    }

    pub fn commit(&self) -> &Self {
        self.sh("git add -A && git commit -qm old")
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.path("")).env_clear();
        // What `cargo test` has set would hide a variable that a bench fails to get.
        let kept = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "TMPDIR"];
        command.envs(env::vars_os().filter(|(name, _)| kept.iter().any(|kept| name == kept)));
        let binary = env::var_os("KERNELMARK_BIN");
        command.env("KERNELMARK", binary.unwrap_or(env!("CARGO_BIN_EXE_kernelmark").into()));
        command.env("REAL_BENCH", env::current_exe().unwrap());
        command.env("KERNELMARK_CACHE", self.root.path().join("cache"));
        command.env("GIT_CONFIG_GLOBAL", self.root.path().join("gitconfig"));
        let git =
            "[user]\nname = t\nemail = t@example.invalid\n[protocol \"file\"]\nallow = always";
        fs::write(self.root.path().join("gitconfig"), git).unwrap();
        command.envs([("CARGO_PROFILE_BENCH_OPT_LEVEL", "0"), ("CARGO_NET_OFFLINE", "true")]);
        command.envs(test_support::clock::preloaded()).envs(self.variables.clone());
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> &Self {
        let output = self.command(script).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        self
    }

    /// Runs a script in which `kernelmark` is the command, with its record asked for.
    pub fn run(&self, script: &str) -> Ending {
        let script = format!("kernelmark() {{ \"$KERNELMARK\" \"$@\" --json -; }}\n{script}");
        let output = self.command(&script).output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr).into_owned();
        Ending { code: output.status.code(), text, record: Record::parse(&output.stdout).ok() }
    }

    pub fn gate(&self, more: &str) -> Ending {
        self.run(&format!("kernelmark compare --rev main {BRIEF} --fail-slower 50% {more}"))
    }
}

pub const BRIEF: &str = "--warmup 0 --runs 8";

impl Ending {
    pub fn is_failure(&self) -> bool {
        self.code != Some(0)
    }

    #[track_caller]
    pub fn assert_exits(&self, code: i32, words: &str) {
        assert!(
            self.code == Some(code) && self.text.contains(words),
            "{:?}\n{}",
            self.code,
            self.text
        );
    }

    /// The first case was compared, and the new build does this many times the work of the old.
    #[track_caller]
    pub fn assert_work_grew(&self, times: f64) {
        self.assert_exits(i32::from(times > 1.0), "gate: 1");
        let speedup = self.record.as_ref().unwrap().comparisons[0].finding.speedup.unwrap();
        let tolerance = if cfg!(target_os = "linux") { 1e-9 } else { 0.3 };
        assert!((speedup * times - 1.0).abs() < tolerance, "{}", self.text);
    }
}
