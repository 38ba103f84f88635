//! A place where an old revision's files see what they would see in the checkout.
//!
//! The files cannot lie under `target`: Cargo merges the `.cargo/config.toml` of every folder above
//! a project, so they would be built with the working tree's settings. They lie at the checkout's
//! own path under a new root. Each folder above them holds links to everything in the real one, so
//! any `../sibling` resolves, whichever manifest, patch or build script names it.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Component, Path, PathBuf};

use kernelmark::Result;
use kernelmark::files::cache_folder;
use kernelmark::front::link;

use super::{cannot_use, git, hash};

/// Settings of one machine, which apply to both builds if git ignores them.
const LOCAL_SETTINGS: [&str; 4] =
    [".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"];

pub struct Mirror {
    repository: PathBuf,
    /// It holds the new root, and git's own files for it.
    home: PathBuf,
    is_temporary: bool,
}

impl Mirror {
    /// It is kept in the user's cache, so that the next comparison rebuilds only what differs. The
    /// caller holds the lock on `base`, which therefore covers it too.
    pub fn new(repository: &Path, base: &Path, cargo_home: Option<&Path>) -> Result<Self> {
        let is_unaffected = |cache: &PathBuf| {
            let mut others = cache.ancestors().filter(|folder| !is_above(folder, repository));
            // Cargo reads the settings in its own home wherever it runs.
            others.all(|folder| {
                let has_settings = LOCAL_SETTINGS.iter().any(|file| folder.join(file).exists());
                folder != repository
                    && (!has_settings || cargo_home == Some(&folder.join(".cargo")))
            })
        };
        let cache = cache_folder().filter(|cache| fs::create_dir_all(cache).is_ok());
        let kept = cache.and_then(|cache| real_path(&cache)).filter(is_unaffected);
        let kept = kept.map(|cache| cache.join("revisions").join(hash(&[repository, base])));
        let repository = repository.to_owned();
        if let Some(home) = kept.filter(|home| fs::create_dir_all(home).is_ok()) {
            return Ok(Self { repository, home, is_temporary: false });
        }
        let name = format!("kernelmark-{:016x}", RandomState::new().hash_one(std::process::id()));
        let home = std::env::temp_dir().join(name);
        fs::create_dir(&home).map_err(|error| cannot_use(&home, error))?;
        Ok(Self { repository, home: real_path(&home).unwrap_or(home), is_temporary: true })
    }

    /// The same for two mirrors only if the later one has newer files wherever they differ.
    pub fn identity(&self) -> &Path {
        if self.is_temporary { &self.repository } else { &self.home }
    }

    /// What stands for `path` here.
    pub fn of(&self, path: &Path) -> PathBuf {
        let parts = path.components().filter(|part| matches!(part, Component::Normal(_)));
        self.home.join("root").join(parts.collect::<PathBuf>())
    }

    /// Gives it the files of `commit`, for a build that starts in `here`.
    pub fn fill(&self, commit: &str, here: &Path, workspace: &Path) -> Result<()> {
        self.remove_links();
        git::export_repository(&self.repository, commit, &self.of(&self.repository), &self.home)?;
        for (folder, _) in self.folders_above() {
            // Cargo finds these settings by itself, and would double their lists if it met them twice.
            let is_shared = self.home.starts_with(folder);
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                // The old build may rewrite a lock file, so it gets a copy of that, below.
                let name = entry.file_name();
                if name != "Cargo.lock" && !(is_shared && name == ".cargo") {
                    // If a link that matters cannot be made, Cargo names what it misses.
                    _ = link(&entry.path(), &self.of(&entry.path()));
                }
            }
        }
        // Without the working tree's lock, the builds could differ in their dependencies' versions.
        self.copy_if_missing(&workspace.join("Cargo.lock"));
        let folders = here.ancestors().take_while(|folder| folder.starts_with(&self.repository));
        let settings = folders.flat_map(|folder| LOCAL_SETTINGS.map(|file| folder.join(file)));
        for file in settings.filter(|file| file.exists() && git::ignores(&self.repository, file)) {
            self.copy_if_missing(&file);
        }
        Ok(())
    }

    /// If `file` is really one of the working tree's and differs from the revision's, its path.
    pub fn changed_original(&self, file: &Path) -> Option<PathBuf> {
        let file = real_path(file).filter(|file| file.starts_with(&self.repository))?;
        (fs::read(self.of(&file)).ok()? != fs::read(&file).ok()?).then_some(file)
    }

    fn copy_if_missing(&self, file: &Path) {
        let copy = self.of(file);
        // Nothing may be written through a link, which would lead to the user's own files.
        let is_inside =
            copy.ancestors().find_map(real_path).is_some_and(|it| it.starts_with(&self.home));
        if is_inside && copy.symlink_metadata().is_err() {
            _ = copy.parent().map(fs::create_dir_all);
            _ = fs::copy(file, copy);
        }
    }

    /// Each real folder above the repository, with the one in it that leads there.
    fn folders_above(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.repository.ancestors().skip(1).zip(self.repository.ancestors())
    }

    fn remove_links(&self) {
        for (folder, inner) in self.folders_above() {
            let entries = self.of(folder).read_dir().into_iter().flatten().flatten();
            for path in entries.map(|entry| entry.path()).filter(|path| *path != self.of(inner)) {
                // Windows takes a link to a folder for a folder.
                _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
            }
        }
    }
}

/// Links to the whole disk are not left for a backup or a search to follow.
impl Drop for Mirror {
    fn drop(&mut self) {
        self.remove_links();
        if self.is_temporary {
            _ = fs::remove_dir_all(&self.home);
        }
    }
}

fn is_above(folder: &Path, path: &Path) -> bool {
    path.starts_with(folder) && path != folder
}

/// The path without links. On Windows that has a `\\?\` prefix, which git's paths lack.
fn real_path(path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    let plain = real.to_str().and_then(|text| text.strip_prefix(r"\\?\")).map(PathBuf::from);
    Some(plain.filter(|plain| plain.is_absolute()).unwrap_or(real))
}
