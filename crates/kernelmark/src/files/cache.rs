//! Finished builds, each named by a hash of all that went into it.

use std::env::var_os;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kernelmark_core::random::fingerprint;
use kernelmark_core::{Error, Result};

/// Past this many files, the half that was used longest ago goes.
const MOST_BUILDS: usize = 4096;

pub struct Cache {
    folder: PathBuf,
    /// There is no folder to keep builds in, so this one goes when it is dropped.
    is_temporary: bool,
}

/// A file that goes when it is dropped.
pub struct Draft(pub PathBuf);

fn unique() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

fn usual_folder() -> Option<PathBuf> {
    let set = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || {
        set("XDG_CACHE_HOME")
            .or(set("LOCALAPPDATA"))
            .or(std::env::home_dir().map(|home| home.join(".cache")))
    };
    std::path::absolute(
        set("KERNELMARK_CACHE").or_else(|| Some(of_user()?.join("kernelmark")))?.join("builds"),
    )
    .ok()
}

fn cannot_write(path: &Path, error: &std::io::Error) -> Error {
    Error::failed(format!("cannot write {}: {error}", path.display()))
        .with_help("set KERNELMARK_CACHE to a folder with room in it")
}

impl Cache {
    pub fn open() -> Result<Self> {
        let usual = usual_folder().map(|folder| Self { folder, is_temporary: false });
        let is_usable = |cache: &Self| {
            fs::create_dir_all(&cache.folder).is_ok() && File::create(&cache.draft().0).is_ok()
        };
        if let Some(cache) = usual.filter(is_usable) {
            return Ok(cache);
        }
        let folder = std::env::temp_dir().join(format!("kernelmark-{}", unique()));
        fs::create_dir(&folder).map_err(|error| cannot_write(&folder, &error))?;
        Ok(Self { folder, is_temporary: true })
    }

    pub fn draft(&self) -> Draft {
        Draft(self.folder.join(format!("{}.draft", unique())))
    }

    fn path(&self, ingredients: &[&[u8]], extension: &str) -> PathBuf {
        let hashes: Vec<u8> =
            ingredients.iter().flat_map(|part| fingerprint(part).to_le_bytes()).collect();
        self.folder.join(format!("{:016x}.{extension}", fingerprint(&hashes)))
    }

    /// What was made of these ingredients, if it is still kept.
    pub fn find(&self, ingredients: &[&[u8]], extension: &str) -> Option<PathBuf> {
        let path = self.path(ingredients, extension);
        _ = File::open(&path).ok()?.set_modified(SystemTime::now());
        Some(path)
    }

    /// Gives a finished draft its name. Another process may be looking, and never finds half a file.
    pub fn keep(&self, draft: &Draft, ingredients: &[&[u8]], extension: &str) -> Result<PathBuf> {
        self.prune();
        let path = self.path(ingredients, extension);
        fs::rename(&draft.0, &path).map_err(|error| cannot_write(&path, &error)).map(|()| path)
    }

    fn prune(&self) {
        let mut entries: Vec<_> = self.folder.read_dir().into_iter().flatten().flatten().collect();
        if entries.len() > MOST_BUILDS {
            entries
                .sort_by_cached_key(|entry| entry.metadata().and_then(|file| file.modified()).ok());
            entries[..MOST_BUILDS / 2].iter().for_each(|entry| _ = fs::remove_file(entry.path()));
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if self.is_temporary {
            _ = fs::remove_dir_all(&self.folder);
        }
    }
}

impl Draft {
    pub fn write(&self, contents: &[u8]) -> Result<()> {
        fs::write(&self.0, contents).map_err(|error| cannot_write(&self.0, &error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
