//! Asking Cargo for a project's bench binaries.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use kernelmark::harness::{Program, is_bench_binary};
use kernelmark::{Error, Result};
use serde::Deserialize;

use super::output_of;

/// Makes this program a wrapper around rustc, and holds the user's own wrapper, if any.
const WRAPPER_VARIABLE: &str = "KERNELMARK_WRAPS";

/// Which benches to build. Empty lists leave the choice to Cargo.
#[derive(Clone)]
pub struct Targets {
    pub benches: Vec<String>,
    pub packages: Vec<String>,
    pub features: Vec<String>,
}

#[derive(Deserialize)]
pub struct Project {
    pub target_directory: PathBuf,
    pub workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    dependencies: Vec<Dependency>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Dependency {
    path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: Target,
    executable: PathBuf,
}

impl Target {
    fn is_bench(&self) -> bool {
        self.kind.iter().any(|kind| kind == "bench")
    }
}

fn cargo(folder: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(folder);
    command
}

impl Project {
    pub fn at(folder: &Path) -> Result<Self> {
        let metadata =
            output_of(cargo(folder).args(["metadata", "--no-deps", "--format-version", "1"]))?;
        serde_json::from_str(&metadata).map_err(|error| {
            Error::failed(format!("cannot read what `cargo metadata` printed: {error}"))
        })
    }

    pub fn local_dependencies(&self) -> impl Iterator<Item = &Path> {
        self.packages
            .iter()
            .flat_map(|package| &package.dependencies)
            .filter_map(|dependency| dependency.path.as_deref())
    }

    /// Those of `targets` that this project has, unless it has none.
    pub fn narrow(&self, targets: &Targets) -> Option<Targets> {
        let is_wanted =
            |wanted: &[String], name: &String| wanted.is_empty() || wanted.contains(name);
        let packages =
            || self.packages.iter().filter(|package| is_wanted(&targets.packages, &package.name));
        let benches = || {
            packages()
                .flat_map(|package| &package.targets)
                .filter(|target| target.is_bench() && is_wanted(&targets.benches, &target.name))
        };
        let mut narrowed = benches().next().map(|_| targets.clone())?;
        narrowed.packages.retain(|name| packages().any(|package| package.name == *name));
        narrowed.benches.retain(|name| benches().any(|bench| bench.name == *name));
        Some(narrowed)
    }
}

impl Targets {
    pub fn build(&self, folder: &Path, target_directory: &Path) -> Result<Vec<Program>> {
        let mut command = cargo(folder);
        command
            .args(["bench", "--no-run", "--message-format=json-render-diagnostics", "--target-dir"])
            .arg(target_directory);
        for (flag, values) in
            [("bench", &self.benches), ("package", &self.packages), ("features", &self.features)]
        {
            command.args(values.iter().map(|value| format!("--{flag}={value}")));
        }
        // A wrapper adds our flag to the user's. RUSTFLAGS would replace those in their config files.
        let this = env::current_exe()
            .map_err(|error| Error::failed(format!("cannot find this program: {error}")))?;
        command
            .env(WRAPPER_VARIABLE, env::var_os("RUSTC_WRAPPER").unwrap_or_default())
            .env("RUSTC_WRAPPER", this);
        let messages = output_of(command.stderr(Stdio::inherit())).map_err(|_| {
            Error::failed("the benches do not build").with_help("Cargo's messages are above")
        })?;
        let mut artifacts: Vec<Artifact> =
            messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        artifacts.sort_by(|one, other| one.executable.cmp(&other.executable));
        let mut programs = Vec::new();
        for Artifact { manifest_path, target, executable } in artifacts {
            if target.is_bench() && is_bench_binary(&executable)? {
                programs
                    .push(Program::bench(executable, manifest_path.parent().map(Path::to_owned)));
            }
        }
        Ok(programs)
    }
}

/// If Cargo started this program in place of rustc, runs rustc with every function on a 64-byte
/// boundary. Without that, an edit that only moves a function can change its time by over 1%.
pub fn wrap_rustc_if_asked() -> Option<ExitCode> {
    let inner = env::var_os(WRAPPER_VARIABLE)?;
    let mut words =
        Some(inner).filter(|inner| !inner.is_empty()).into_iter().chain(env::args_os().skip(1));
    let status =
        Command::new(words.next()?).args(words).arg("-Cllvm-args=-align-all-functions=6").status();
    Some(if status.is_ok_and(|status| status.success()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
