//! Finding a vendor's library: on the loader's path, or where a toolkit, conda or pip put it.

use std::env::consts::DLL_EXTENSION;
use std::env::{split_paths, var_os};
use std::error::Error as _;
use std::path::{Path, PathBuf};

use kernelmark_core::{Error, Result};

use crate::backends::cuda::vendor::Vendor;

pub struct LibraryName {
    pub vendor: Vendor,
    /// Its files on Linux and on Windows, newest first.
    pub files: [&'static [&'static str]; 2],
    /// For a library that comes apart from the driver: how the files that it needs begin. They lie
    /// beside it, where the loader does not look.
    pub companions: Option<&'static [&'static str]>,
}

/// It is never unloaded, since drivers leave threads and exit handlers behind.
pub struct Library {
    handle: &'static libloading::Library,
    vendor: Vendor,
    file: PathBuf,
}

impl LibraryName {
    /// The first copy that loads and that `adopt` takes. If none does, the error is about the first
    /// that was there at all.
    pub fn find<T>(&self, mut adopt: impl FnMut(Library) -> Result<T>) -> Result<T> {
        let files = self.files[usize::from(cfg!(windows))];
        let in_folders = std::iter::once_with(|| self.folders())
            .flatten()
            .flat_map(|folder| files.iter().map(move |file| folder.join(file)))
            .filter(|path| path.exists());
        let mut refusal = None;
        for path in files.iter().map(PathBuf::from).chain(in_folders) {
            match self.load(&path).and_then(|library| library.map(&mut adopt).transpose()) {
                Ok(Some(adopted)) => return Ok(adopted),
                Ok(None) => {}
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        Err(refusal
            .unwrap_or_else(|| Error::unsupported(format!("cannot find {}", files.join(" or ")))))
    }

    /// Lets libraries that are loaded from now on use its functions without being linked to it.
    #[cfg(feature = "files")]
    pub fn share_symbols(&self) {
        #[cfg(unix)]
        for file in self.files[0] {
            let flags = libc::RTLD_NOW | libc::RTLD_GLOBAL | libc::RTLD_NOLOAD;
            // SAFETY: this loads nothing, and so runs nothing.
            std::mem::forget(unsafe { libloading::os::unix::Library::open(Some(*file), flags) });
        }
    }

    /// `None` if the loader knows no such name.
    fn load(&self, path: &Path) -> Result<Option<Library>> {
        // SAFETY: the file is the vendor's library, whose initialisers are sound on any thread.
        let open = |path: &Path| unsafe { libloading::Library::new(path.as_os_str()) };
        let neighbours = path.parent().map(entries).unwrap_or_default();
        let is_companion = |path: &&PathBuf| {
            self.companions.unwrap_or_default().iter().any(|start| name_of(path).starts_with(start))
        };
        neighbours.iter().filter(is_companion).for_each(|path| std::mem::forget(open(path)));
        match open(path) {
            Ok(handle) => {
                let handle = Box::leak(Box::new(handle));
                Ok(Some(Library { handle, vendor: self.vendor, file: name_of(path).into() }))
            }
            Err(_) if path.components().count() == 1 => Ok(None),
            Err(error) => {
                let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
                Err(Error::unsupported(format!("cannot load {}: {cause}", name_of(path)))
                    .with_source(error))
            }
        }
    }

    /// Where it may be, beyond the loader's own path.
    pub fn folders(&self) -> Vec<PathBuf> {
        if self.vendor == Vendor::Nvidia && self.companions.is_none() {
            // A toolkit holds only stubs of the driver's libraries.
            return Vec::new();
        }
        let listed = |variables: &[&str]| -> Vec<PathBuf> {
            let values = variables.iter().filter_map(var_os);
            values.flat_map(|value| split_paths(&value).collect::<Vec<_>>()).collect()
        };
        let (variables, usual): (&[&str], &[&str]) = match self.vendor {
            Vendor::Nvidia => (&["CUDA_PATH", "CUDA_HOME"], &["/usr/local/cuda", "/opt/cuda"]),
            Vendor::Amd => (&["ROCM_PATH", "HIP_PATH"], &["/opt/rocm"]),
        };
        let mut prefixes = listed(variables);
        prefixes.extend(listed(&["VIRTUAL_ENV", "CONDA_PREFIX"]));
        prefixes.extend(usual.iter().map(PathBuf::from));
        prefixes.extend(listed(&["PATH"]).iter().filter_map(|bin| Some(bin.parent()?.to_owned())));
        prefixes.extend(std::env::home_dir().map(|home| home.join(".local")));
        // A relative folder would load whatever lies where the command happens to be run.
        folders_under(&prefixes, listed(&["PYTHONPATH"])).filter(|f| f.is_absolute()).collect()
    }
}

fn folders_under(prefixes: &[PathBuf], mut sites: Vec<PathBuf>) -> impl Iterator<Item = PathBuf> {
    for prefix in prefixes {
        let mut pythons = entries(&prefix.join("lib"));
        pythons.retain(|path| name_of(path).starts_with("python3"));
        for python in pythons.into_iter().chain([prefix.join("Lib")]) {
            sites.extend(["site-packages", "dist-packages"].map(|site| python.join(site)));
        }
    }
    let wheels = sites.into_iter().flat_map(|site| entries(&site.join("nvidia")));
    let leaves: &[&str] = match DLL_EXTENSION {
        "dll" => &["bin", "bin/x64", "bin/x86_64", "Library/bin"],
        _ => &["lib64", "lib"],
    };
    let roots = prefixes.iter().cloned().chain(wheels);
    roots.flat_map(move |root| leaves.iter().map(move |leaf| root.join(leaf)))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

impl Library {
    /// Looks up this vendor's name among `names`.
    ///
    /// # Safety
    /// `F` is the function pointer type of that symbol.
    pub(super) unsafe fn function<F: Copy>(&self, names: &[&str]) -> Result<F> {
        let name = *names.get(self.vendor as usize).unwrap_or(&names[0]);
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        let symbol = unsafe { self.handle.get::<F>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| {
            Error::unsupported(format!("{} is too old: it has no {name}", self.file.display()))
        })
    }

    /// The file's name, without its folder.
    pub fn file_name(&self) -> &str {
        name_of(&self.file)
    }
}
