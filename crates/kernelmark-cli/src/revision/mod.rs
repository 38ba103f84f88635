//! Building a Cargo project's benches twice: as they are, and as they were at a git revision.
//!
//! The builds go under `target/kernelmark`, and the revision's files in a [`Mirror`]. The checkout,
//! its index and its refs are only read.

mod cargo;
mod git;
mod launch;
mod mirror;
mod project;
mod submodules;

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

pub use cargo::wrap_rustc_if_asked;
use kernelmark::present::{Colour, Terminal};
use kernelmark::worker::WorkerCommand;
use kernelmark::{Error, Result};
use kernelmark_core::random::fingerprint;
pub use launch::ready_bench;
pub use project::Targets;

use self::cargo::{Build, Cargo};
use self::mirror::Mirror;

pub struct Builds {
    pub old: Vec<WorkerCommand>,
    pub new: Vec<WorkerCommand>,
    /// The old benches run in it.
    _mirror: Mirror,
    /// Keeps a second comparison from rebuilding the binaries under this one.
    _lock: File,
}

pub fn build(revision: &str, targets: &Targets) -> Result<Builds> {
    let here = std::env::current_dir().map_err(|error| cannot_use(Path::new("."), error))?;
    let (repository, commit) = git::resolve(revision)?;
    let cargo = Cargo::new(&here, None)?;
    let project = cargo.project()?;
    let base = project.target_directory.join("kernelmark");
    let lock = fs::create_dir_all(&base)
        .and_then(|()| File::create(base.join("lock")))
        .map_err(|error| cannot_use(&base, error))?;
    _ = lock.lock();

    // Cargo judges a build fresh by its files' times, so two checkouts that shared a folder of
    // builds could be handed each other's binaries.
    let workspace = project.workspace_root.as_path();
    Terminal::stderr().problem(Colour::Bold, "building", "the working tree");
    let new = cargo.build(&project, targets, &base.join(format!("new-{}", hash(&[workspace]))))?;
    if new.benches.is_empty() {
        return Err(Error::invalid("this project has no kernelmark bench").with_help("add a [[bench]] with harness = false whose `main` calls `Bench::run`, or name its package with -p"));
    }

    let mirror = Mirror::new(&repository, &base, cargo.config.cargo_home())?;
    mirror.fill(&commit, &here, workspace)?;
    Terminal::stderr().problem(Colour::Bold, "building", &format!("{revision} ({commit:.10})"));
    let folder = base.join(format!("old-{}", hash(&[workspace, mirror.identity()])));
    let old = build_old(&mirror, &here, workspace, targets, &folder)
        .and_then(|old| ensure_apart(&old, &new, &mirror).map(|()| old))
        .map_err(|error| error.at(revision))?;
    Ok(Builds { old: old.benches, new: new.benches, _mirror: mirror, _lock: lock })
}

/// Builds those of `targets` that the revision has.
fn build_old(
    mirror: &Mirror,
    here: &Path,
    workspace: &Path,
    targets: &Targets,
    target_directory: &Path,
) -> Result<Build> {
    let folders = here.ancestors().take_while(|folder| folder.starts_with(workspace));
    let is_package = |folder: &std::path::PathBuf| folder.join("Cargo.toml").exists();
    let Some(package) = folders.chain([here]).map(|folder| mirror.of(folder)).find(is_package)
    else {
        return Ok(Build::default());
    };
    // Cargo reads its configuration from the current folder upwards, and not from the package.
    let folder = Some(mirror.of(here)).filter(|folder| folder.exists()).unwrap_or(package);
    let cargo = Cargo::new(&folder, cargo::overridden_toolchain(here))?;
    let project = cargo.project()?;
    let Some(narrowed) = project.narrow(targets) else { return Ok(Build::default()) };
    for feature in targets.feature_names().filter(|name| !narrowed.features.contains(name)) {
        let note = format!("the revision has no feature `{feature}`, so it is built without");
        Terminal::stderr().problem(Colour::Yellow, "note", &note);
    }
    cargo.build(&project, &narrowed, target_directory)
}

/// Fails if the old build is the new one, or holds any of its changes. Either would hide a slowdown.
fn ensure_apart(old: &Build, new: &Build, mirror: &Mirror) -> Result<()> {
    let files = |build: &Build| -> Vec<_> {
        build.benches.iter().filter_map(|bench| bench.path.canonicalize().ok()).collect()
    };
    let new_files = files(new);
    if let Some(shared) = files(old).iter().find(|file| new_files.contains(file)) {
        let message = format!(
            "Cargo built it and the working tree into one binary, {}, which would be compared with itself",
            shared.display()
        );
        return Err(Error::failed(message)
            .with_help("unset Cargo's `build.build-dir`, and remove target/kernelmark"));
    }
    match old.sources.iter().find_map(|source| mirror.changed_original(source)) {
        Some(file) => Err(Error::failed(format!(
            "it was built from the working tree's {}, which has changed, so both builds hold the change",
            file.display()
        ))
        .with_help("reach that file by a relative path in the revision too, or use --builds")),
        None => Ok(()),
    }
}

/// A short name for a folder that belongs to these paths.
fn hash(paths: &[&Path]) -> String {
    let parts: Vec<&[u8]> = paths.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
    format!("{:016x}", fingerprint(&parts.join(&0)))
}

fn cannot_use(path: &Path, error: io::Error) -> Error {
    Error::failed(format!("cannot use {}", path.display())).because(error)
}

/// What `command` prints. If it fails, the error holds what it printed to standard error, unless
/// that already went to the user.
fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        Error::invalid(format!("cannot run {name}"))
            .because(error)
            .with_help("install it, or use --builds")
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned()),
        false => Err(Error::invalid(format!(
            "{name} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
