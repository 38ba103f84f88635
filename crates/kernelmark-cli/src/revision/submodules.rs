//! Finding an old revision's submodules, which may since have moved, or been cloned without the
//! commit that is wanted.

use std::fs;
use std::path::{Path, PathBuf};

use kernelmark::present::{Colour, Terminal};
use kernelmark::{Error, Result};

use super::git::{Export, git};
use super::{cannot_use, hash, output_of};

/// Exports each submodule of `commit` into the parent's tree.
pub fn export(parent: &Export, commit: &str) -> Result<()> {
    let listing = output_of(parent.git(&parent.objects).args(["ls-tree", "-r", "-z", commit]))?;
    let links = listing
        .split('\0')
        .filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
    for (own_commit, path) in links {
        export_one(parent, path, own_commit)
            .map_err(|error| error.at(format!("the submodule {path}")))?;
    }
    Ok(())
}

fn export_one(parent: &Export, path: &str, commit: &str) -> Result<()> {
    let (tree, present) = (parent.tree.join(path), declared(parent, &parent.checkout));
    let name = declared(parent, &parent.tree).into_iter().find(|it| it.1 == path).map(|it| it.0);
    // `git mv` changes a submodule's path and keeps its name, by which git files its objects.
    let moved = present.iter().find(|it| Some(&it.0) == name.as_ref()).map(|it| it.1.as_str());
    let checkout = parent.checkout.join(moved.unwrap_or(path));
    let filed = name.map(|name| parent.git_dir.join("modules").join(name));
    let git_dir_of = |folder: &Path| {
        let mut command = git(&parent.tree);
        let found = output_of(command.args(["rev-parse", "--resolve-git-dir"]).arg(folder));
        found.ok().map(PathBuf::from)
    };
    let own = [Some(checkout.join(".git")), filed].into_iter().flatten();
    let own: Vec<PathBuf> = own.filter_map(|folder| git_dir_of(&folder)).collect();
    // One that was removed and added again under another name may be any of the present ones.
    let others =
        present.iter().filter_map(|it| git_dir_of(&parent.checkout.join(&it.1).join(".git")));
    let has_commit = |git_dir: &PathBuf| has_commit(parent, git_dir, commit);
    let (objects, git_dir) = match (own.iter().cloned().chain(others).find(has_commit), own.first())
    {
        (Some(git_dir), _) => (git_dir.clone(), git_dir),
        (None, Some(git_dir)) => (fetch(parent, git_dir, commit)?, git_dir.clone()),
        (None, None) => {
            // If the working tree has it and builds without it, so should the revision.
            if moved.is_none() {
                let warning = format!(
                    "the revision's submodule {path} was never cloned here, so it is left empty; if the build needs it, run `git submodule update --init` at that revision once"
                );
                Terminal::stderr().problem(Colour::Yellow, "warning", &warning);
            }
            _ = fs::remove_dir_all(&tree);
            return fs::create_dir_all(&tree).map_err(|error| cannot_use(&tree, error));
        }
    };
    Export { objects, git_dir, checkout, tree, store: parent.store }.write(commit)
}

/// The name and path of each submodule in the `.gitmodules` of `folder`.
fn declared(parent: &Export, folder: &Path) -> Vec<(String, String)> {
    let mut command = git(&parent.tree);
    command.args(["config", "-z", "--file"]).arg(folder.join(".gitmodules"));
    let listing = output_of(command.args(["--get-regexp", r"^submodule\..*\.path$"]));
    let entry = |entry: &str| {
        let (key, path) = entry.split_once('\n')?;
        Some((key.strip_prefix("submodule.")?.strip_suffix(".path")?.to_owned(), path.to_owned()))
    };
    listing.unwrap_or_default().split('\0').filter_map(entry).collect()
}

fn has_commit(parent: &Export, git_dir: &Path, commit: &str) -> bool {
    output_of(parent.git(git_dir).args(["cat-file", "-e", &format!("{commit}^{{tree}}")])).is_ok()
}

/// Fetches one commit from the submodule's own remote into a repository of ours, and returns that.
fn fetch(parent: &Export, git_dir: &Path, commit: &str) -> Result<PathBuf> {
    let ours = parent.store.join(format!("fetched-{}", hash(&[git_dir])));
    if has_commit(parent, &ours, commit) {
        return Ok(ours);
    }
    Terminal::stderr().problem(Colour::Bold, "fetching", &format!("a submodule's {commit:.10}"));
    let mut init = git(parent.store);
    output_of(
        init.env("GIT_DIR", &ours).env_remove("GIT_WORK_TREE").args(["init", "--quiet", "--bare"]),
    )?;
    // The user's settings for the submodule have its remote, and whatever opens that.
    let mut settings = std::ffi::OsString::from("include.path=");
    settings.push(git_dir.join("config"));
    let mut fetch = parent.git(&ours);
    fetch.arg("-c").arg(settings).args(["fetch", "--quiet", "--depth=1", "--no-tags"]);
    output_of(fetch.args(["--no-recurse-submodules", "origin", commit])).map_err(|error| {
        Error::invalid(format!("it lacks the commit {commit}, which cannot be fetched"))
            .because(error)
            .with_help("run `git fetch --unshallow` in it, or clone it in full")
    })?;
    Ok(ours)
}
