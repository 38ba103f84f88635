//! Getting a revision's files out of git.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernelmark::{Error, Result};

use super::{cannot_use, hash, output_of, submodules};

pub fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder);
    command
}

/// The repository around the current folder, and the commit that `revision` names in it.
pub fn resolve(revision: &str) -> Result<(PathBuf, String)> {
    let top = output_of(git(Path::new(".")).args(["rev-parse", "--show-toplevel"]))
        .map_err(|error| error.with_help("run --rev inside a git checkout of a Cargo project"))?;
    let repository = PathBuf::from(top);
    let commit = output_of(git(&repository).args([
        "rev-parse",
        "--verify",
        "--quiet",
        "--end-of-options",
        &format!("{revision}^{{commit}}"),
    ]))
    .map_err(|_| {
        Error::invalid(format!("git knows no revision `{revision}`"))
            .with_help("name a branch, tag or commit; in a shallow clone, fetch it first")
    })?;
    Ok((repository, commit))
}

pub fn ignores(repository: &Path, file: &Path) -> bool {
    output_of(git(repository).args(["check-ignore", "--quiet", "--"]).arg(file)).is_ok()
}

/// A repository or a submodule, on its way into a folder.
pub struct Export<'a> {
    /// The git folder that has the commit.
    pub objects: PathBuf,
    /// The user's own git folder, which has its settings and its submodules.
    pub git_dir: PathBuf,
    /// Where the user has it checked out, or would have.
    pub checkout: PathBuf,
    pub tree: PathBuf,
    /// A folder for indexes and fetched commits.
    pub store: &'a Path,
}

/// Makes `tree` hold the files of `commit` and of its submodules, and no others.
pub fn export_repository(repository: &Path, commit: &str, tree: &Path, store: &Path) -> Result<()> {
    let git_dir = output_of(git(repository).args(["rev-parse", "--absolute-git-dir"]))?;
    let (objects, checkout, tree) = (git_dir.clone().into(), repository.into(), tree.into());
    Export { objects, git_dir: git_dir.into(), checkout, tree, store }.write(commit)
}

impl Export<'_> {
    /// Git for the folder `git_dir`, with a work tree and an index that are not the user's.
    pub fn git(&self, git_dir: &Path) -> Command {
        let mut command = git(&self.tree);
        command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &self.tree);
        command.env("GIT_INDEX_FILE", self.store.join(format!("index-{}", hash(&[&self.tree]))));
        command.args(["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"]);
        command
    }

    /// The index is kept, so git rewrites only the files that differ from last time, and Cargo
    /// rebuilds only those.
    pub fn write(&self, commit: &str) -> Result<()> {
        fs::create_dir_all(&self.tree).map_err(|error| cannot_use(&self.tree, error))?;
        let checkout = ["read-tree", "--reset", "-u", "--no-sparse-checkout"];
        output_of(
            self.git(&self.objects).args(checkout).args(["--no-recurse-submodules", commit]),
        )?;
        // An earlier revision may have left a submodule, and an earlier run its copied settings.
        output_of(self.git(&self.objects).args(["clean", "--quiet", "-ffdx"]))?;
        submodules::export(self, commit)
    }
}
