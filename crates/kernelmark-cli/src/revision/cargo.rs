//! Asking Cargo for a project's bench binaries.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use cargo_config2::Config;
use kernelmark::tools::builds::is_bench_binary;
use kernelmark::worker::WorkerCommand;
use kernelmark::{Error, Result};
use serde::Deserialize;

use super::project::{Project, Target, Targets};
use super::{launch, output_of};

/// Makes this program a wrapper around rustc, and holds the user's own wrapper, if any.
const WRAPPER_VARIABLE: &str = "KERNELMARK_WRAPS";

/// Cargo, as it would run in one folder.
pub struct Cargo {
    folder: PathBuf,
    pub config: Config,
    /// The rustup toolchain, if it is not the one that the folder would get.
    toolchain: Option<String>,
}

#[derive(Default)]
pub struct Build {
    pub benches: Vec<WorkerCommand>,
    /// The files that rustc read for the packages that come from a path.
    pub sources: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    target: Target,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
}

/// What a package's build script asked for.
#[derive(Deserialize)]
pub struct ScriptOutput {
    pub package_id: String,
    pub linked_paths: Vec<String>,
    pub env: Vec<(String, String)>,
    pub out_dir: PathBuf,
}

pub fn program() -> OsString {
    env::var_os("CARGO").unwrap_or("cargo".into())
}

/// The toolchain that `rustup override` gives to `folder`. A copy of the folder would not get it.
pub fn overridden_toolchain(folder: &Path) -> Option<String> {
    let mut rustup = Command::new("rustup");
    let active = output_of(rustup.current_dir(folder).args(["show", "active-toolchain"])).ok()?;
    let (name, reason) = active.split_once(char::is_whitespace)?;
    reason.contains("directory override").then(|| name.to_owned())
}

impl Cargo {
    pub fn new(folder: &Path, toolchain: Option<String>) -> Result<Self> {
        let config = Config::load_with_cwd(folder).map_err(|error| {
            Error::invalid(format!("cannot read Cargo's configuration for {}", folder.display()))
                .because(error)
                .with_help("`cargo check` in that folder should say what is wrong with it")
        })?;
        Ok(Self { folder: folder.to_owned(), config, toolchain })
    }

    /// Cargo or one of its tools, to be run in the folder.
    pub fn command(&self, program: impl Into<OsString>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(&self.folder);
        command.envs(self.toolchain.iter().map(|name| ("RUSTUP_TOOLCHAIN", name)));
        // A relative home would be another one in the old tree.
        let home = env::var_os("CARGO_HOME").and_then(|home| std::path::absolute(home).ok());
        command.envs(home.map(|home| ("CARGO_HOME", home)));
        command
    }

    pub fn project(&self) -> Result<Project> {
        let mut command = self.command(program());
        let metadata = output_of(command.args(["metadata", "--no-deps", "--format-version", "1"]))?;
        serde_json::from_str(&metadata).map_err(|error| {
            Error::failed("cannot read what `cargo metadata` printed").because(error)
        })
    }

    pub fn build(&self, project: &Project, targets: &Targets, into: &Path) -> Result<Build> {
        let mut command = self.command(program());
        command.args(["bench", "--no-run", "--message-format=json-render-diagnostics"]);
        command.arg("--target-dir").arg(into);
        // Bench binaries go under `build.build-dir` if that is set, whatever the target folder.
        // Cargo reads braces in it as a template, and has no way to escape them.
        if !into.to_string_lossy().contains(['{', '}']) {
            command.env("CARGO_BUILD_BUILD_DIR", into);
        }
        for (flag, values) in [
            ("bench", &targets.benches),
            ("package", &targets.packages),
            ("features", &targets.features),
        ] {
            command.args(values.iter().map(|value| format!("--{flag}={value}")));
        }
        // A wrapper adds our flag to the user's. RUSTFLAGS would replace those in their config files.
        let this = env::current_exe()
            .map_err(|error| Error::failed("cannot find this program").because(error))?;
        let users_wrapper = self.config.build.rustc_wrapper.clone().unwrap_or_default();
        command.env(WRAPPER_VARIABLE, users_wrapper).env("RUSTC_WRAPPER", this);
        let messages = output_of(command.stderr(Stdio::inherit())).map_err(|_| {
            Error::failed("the benches do not build").with_help("Cargo's messages are above")
        })?;
        self.read_messages(project, &messages)
    }

    fn read_messages(&self, project: &Project, messages: &str) -> Result<Build> {
        fn all<T: serde::de::DeserializeOwned>(messages: &str) -> Vec<T> {
            messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
        }
        let (mut artifacts, scripts) = (all::<Artifact>(messages), all::<ScriptOutput>(messages));
        artifacts.sort_by(|one, other| one.executable.cmp(&other.executable));
        let mut build = Build::default();
        for artifact in &artifacts {
            if artifact.package_id.contains("path+file:") {
                let sources = artifact.sources().into_iter();
                build.sources.extend(sources.map(|file| project.workspace_root.join(file)));
            }
            let package = project.packages.iter().find(|it| it.id == artifact.package_id);
            if let Some(executable) = &artifact.executable
                && artifact.target.is("bench")
                && is_bench_binary(executable)?
            {
                build.benches.push(launch::command(self, package, executable, &scripts));
            }
        }
        Ok(build)
    }
}

impl Artifact {
    /// Beside `libname-hash.rlib` or `name-hash`, rustc writes `name-hash.d`. That is a makefile,
    /// with an empty rule for each source.
    fn sources(&self) -> Vec<PathBuf> {
        let rules = self.filenames.iter().find_map(|file| {
            let stem = file.file_stem()?.to_str()?;
            let read = |stem| fs::read_to_string(file.with_file_name(format!("{stem}.d"))).ok();
            read(stem).or_else(|| read(stem.strip_prefix("lib")?))
        });
        let files = rules.iter().flat_map(|rules| rules.lines());
        let files =
            files.filter_map(|line| Some(line.strip_suffix(':')?.replace("\\ ", " ").into()));
        files.chain([self.target.src_path.clone()]).collect()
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
