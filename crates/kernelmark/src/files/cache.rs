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

/// The folder of all that kernelmark keeps for this user.
pub fn cache_folder() -> Option<PathBuf> {
    let set = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || {
        set("XDG_CACHE_HOME")
            .or(set("LOCALAPPDATA"))
            .or(std::env::home_dir().map(|home| home.join(".cache")))
    };
    let folder = set("KERNELMARK_CACHE").or_else(|| Some(of_user()?.join("kernelmark")))?;
    std::path::absolute(folder).ok()
}

fn cannot_write(path: &Path, error: std::io::Error) -> Error {
    Error::failed(format!("cannot write {}", path.display()))
        .because(error)
        .with_help("set KERNELMARK_CACHE to a folder with room in it")
}

/// It is kept beside its entry, since a signed library may not have bytes added to it.
fn checksum_path(entry: &Path) -> PathBuf {
    entry.with_extension("checksum")
}

fn checksum(path: &Path) -> std::io::Result<String> {
    fs::read(path).map(|bytes| format!("{:016x}", fingerprint(&bytes)))
}

impl Cache {
    pub fn open() -> Result<Self> {
        let usual =
            cache_folder().map(|it| Self { folder: it.join("builds"), is_temporary: false });
        let is_usable = |cache: &Self| {
            fs::create_dir_all(&cache.folder).is_ok() && File::create(&cache.draft().0).is_ok()
        };
        if let Some(cache) = usual.filter(is_usable) {
            return Ok(cache);
        }
        let folder = std::env::temp_dir().join(format!("kernelmark-{}", unique()));
        fs::create_dir(&folder).map_err(|error| cannot_write(&folder, error))?;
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

    /// What was made of these ingredients, if it is still kept and undamaged.
    pub fn find(&self, ingredients: &[&[u8]], extension: &str) -> Option<PathBuf> {
        let path = self.path(ingredients, extension);
        let checksum_file = checksum_path(&path);
        if fs::read_to_string(&checksum_file).ok()? != checksum(&path).ok()? {
            return None;
        }
        for used in [&path, &checksum_file] {
            _ = File::open(used).and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(path)
    }

    /// Gives a finished draft its name. Another process may be looking, and never finds half a
    /// file. If two keep different contents at once, a checksum may not match, which costs a build.
    pub fn keep(&self, draft: &Draft, ingredients: &[&[u8]], extension: &str) -> Result<PathBuf> {
        self.prune();
        let (path, sum) = (self.path(ingredients, extension), self.draft());
        sum.write(checksum(&draft.0).map_err(|error| cannot_write(&path, error))?.as_bytes())?;
        for (from, to) in [(draft, &path), (&sum, &checksum_path(&path))] {
            fs::rename(&from.0, to).map_err(|error| cannot_write(to, error))?;
        }
        Ok(path)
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
        fs::write(&self.0, contents).map_err(|error| cannot_write(&self.0, error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
