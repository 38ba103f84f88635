//! Building a Cargo project's benches twice: as they are, and as they were at a git revision.
//!
//! All of it happens under `target/kernelmark`. The checkout, its index and its refs are only read.

mod cargo;
mod git;

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

pub use cargo::{Targets, wrap_rustc_if_asked};
use kernelmark::harness::{Colour, Program, Terminal, link};
use kernelmark::{Error, Result};

use self::cargo::Project;

pub struct Builds {
    pub old: Vec<Program>,
    pub new: Vec<Program>,
    /// Keeps a second comparison from rebuilding the binaries under this one.
    _lock: File,
}

pub fn build(revision: &str, targets: &Targets) -> Result<Builds> {
    let here = std::env::current_dir().map_err(|error| cannot_use(Path::new("."), &error))?;
    let (repository, commit) = git::resolve(revision)?;
    let project = Project::at(&here)?;
    let base = project.target_directory.join("kernelmark");
    let lock = fs::create_dir_all(&base)
        .and_then(|()| File::create(base.join("lock")))
        .map_err(|error| cannot_use(&base, &error))?;
    _ = lock.lock();

    let mut terminal = Terminal::stderr();
    terminal.problem(Colour::Bold, "building", "the working tree");
    let new = targets.build(&here, &base.join("new"))?;
    if new.is_empty() {
        return Err(Error::invalid("this project has no kernelmark bench").with_help("add a [[bench]] with harness = false whose `main` calls `Bench::run`, or name its package with -p"));
    }

    // The old tree sits at its own path under a new root, so that `../sibling` still resolves.
    let mirror = |path: &Path| {
        base.join("tree").join(
            path.components()
                .filter(|part| matches!(part, Component::Normal(_)))
                .collect::<PathBuf>(),
        )
    };
    git::export(&repository, &commit, &mirror(&repository), &base.join("index"))?;
    for neighbour in
        project.local_dependencies().filter_map(|dependency| branch_off(&repository, dependency))
    {
        if mirror(neighbour).symlink_metadata().is_err() {
            link(neighbour, &mirror(neighbour))
                .map_err(|error| cannot_use(&mirror(neighbour), &error))?;
        }
    }
    let lock_file = project.workspace_root.join("Cargo.lock");
    if !git::has_file(&repository, &commit, &lock_file) {
        // Otherwise the two builds could differ in their dependencies' versions too.
        _ = fs::copy(&lock_file, mirror(&lock_file));
    }
    terminal.problem(Colour::Bold, "building", &format!("{revision} ({commit:.10})"));
    let old = match mirror(&project.workspace_root).join("Cargo.toml").exists() {
        true => {
            let folder = if mirror(&here).exists() {
                mirror(&here)
            } else {
                mirror(&project.workspace_root)
            };
            let old = Project::at(&folder)?;
            old.narrow(targets)
                .map_or(Ok(Vec::new()), |targets| targets.build(&folder, &base.join("old")))
                .map_err(|error| error.at(revision))?
        }
        false => Vec::new(),
    };
    Ok(Builds { old, new, _lock: lock })
}

/// The highest folder that holds `dependency` and not `repository`, if it lies outside it.
fn branch_off<'a>(repository: &Path, dependency: &'a Path) -> Option<&'a Path> {
    dependency
        .ancestors()
        .take_while(|folder| !repository.starts_with(folder))
        .last()
        .filter(|_| !dependency.starts_with(repository))
}

fn cannot_use(path: &Path, error: &io::Error) -> Error {
    Error::failed(format!("cannot use {}: {error}", path.display()))
}

/// What `command` prints. If it fails, the error holds what it printed to standard error, unless
/// that already went to the user.
fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        Error::invalid(format!("cannot run {name}: {error}"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dependencies_outside_the_repository_are_linked() {
        let repository = Path::new("/code/app");
        assert_eq!(
            branch_off(repository, Path::new("/code/libs/crates/math")),
            Some(Path::new("/code/libs"))
        );
        assert_eq!(branch_off(repository, Path::new("/code/app/crates/math")), None);
    }
}
