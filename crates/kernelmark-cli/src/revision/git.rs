//! Getting a revision's files out of git.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernelmark::{Error, Result};

use super::{cannot_use, output_of};

fn git(repository: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(repository);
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

pub fn has_file(repository: &Path, commit: &str, file: &Path) -> bool {
    let is_listed = || {
        output_of(git(repository).args(["ls-tree", commit, "--"]).arg(file))
            .is_ok_and(|listing| !listing.is_empty())
    };
    file.starts_with(repository) && is_listed()
}

/// Makes `tree` hold the files of `commit`. Through an `index` of its own, git rewrites only the
/// files that differ from last time, so Cargo rebuilds only those.
pub fn export(repository: &Path, commit: &str, tree: &Path, index: &Path) -> Result<()> {
    fs::create_dir_all(tree).map_err(|error| cannot_use(tree, &error))?;
    let git_dir = output_of(git(repository).args(["rev-parse", "--absolute-git-dir"]))?;
    let mut checkout = git(tree);
    checkout.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", tree).env("GIT_INDEX_FILE", index);
    output_of(checkout.args([
        "-c",
        "core.splitIndex=false",
        "-c",
        "core.fsmonitor=false",
        "read-tree",
        "--reset",
        "-u",
        "--no-sparse-checkout",
        "--no-recurse-submodules",
        commit,
    ]))?;
    let listing = output_of(git(repository).args(["ls-tree", "-r", "-z", commit]))?;
    let submodules = listing
        .split('\0')
        .filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
    // One that is not checked out cannot be needed to build the working tree either.
    for (commit, path) in submodules.filter(|(_, path)| repository.join(path).join(".git").exists())
    {
        let mut own_index = index.as_os_str().to_owned();
        own_index.push(format!("-{}", path.replace('/', "-")));
        export(&repository.join(path), commit, &tree.join(path), own_index.as_ref())?;
    }
    Ok(())
}
