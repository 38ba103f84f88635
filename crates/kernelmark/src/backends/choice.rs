//! Looking up devices and built-in kernels in the table, by the names that people give them.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use kernelmark_core::device::{Cache, Device, KernelChoice};
use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{BACKENDS, Backend, Driver};

fn find(name: &str) -> Result<&'static Backend> {
    let known = BACKENDS.iter().copied().find(|backend| backend.name == name);
    known.ok_or_else(|| unknown("device", name, BACKENDS.iter().map(|backend| backend.name)))
}

/// Whether a record's `device` is the processor that the program ran on.
pub fn is_host(backend: &str) -> bool {
    BACKENDS.iter().any(|known| known.name == backend && known.is_host)
}

pub fn driver(backend: &str) -> Result<&'static Driver> {
    find(backend).ok().and_then(|known| known.driver.as_ref()).ok_or_else(|| {
        let built = BACKENDS.iter().filter(|known| known.driver.is_some());
        let built: Vec<&str> = built.map(|known| known.name).collect();
        Error::unsupported(format!("this build has no {backend} backend"))
            .with_help(format!("it has: {}", built.join(", ")))
    })
}

fn each_once(words: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
    words.fold(Vec::new(), |mut distinct, word| {
        distinct.extend(Some(word).filter(|word| !distinct.contains(word)));
        distinct
    })
}

/// The built-in kernels of all backends. A device skips one that it lacks.
pub fn kernel_names() -> Vec<&'static str> {
    let groups = BACKENDS.iter().flat_map(|backend| backend.kernels);
    each_once(groups.flat_map(|group| group.names).copied())
}

/// Refuses a kernel that no backend has, or a setting that it takes on none.
pub fn validate_kernel(choice: &KernelChoice) -> Result<()> {
    let groups = BACKENDS.iter().flat_map(|backend| backend.kernels);
    let groups: Vec<_> = groups.filter(|group| group.names.contains(&&*choice.name)).collect();
    if groups.is_empty() {
        return Err(unknown("kernel", &choice.name, kernel_names()));
    }
    choice.allow_only(&each_once(groups.iter().flat_map(|group| group.settings).copied()))?;
    groups.iter().try_for_each(|group| (group.validate)(choice))
}

/// A device as people name it: `cpu`, or `cuda:1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceChoice {
    /// One of the backends' names.
    pub backend: String,
    /// Which of its adapters.
    pub index: usize,
}

impl DeviceChoice {
    /// The first device of a backend.
    pub fn first_of(backend: &str) -> Self {
        Self { backend: backend.to_owned(), index: 0 }
    }

    /// The processor that this program runs on.
    pub fn host() -> Self {
        let host = BACKENDS.iter().find(|backend| backend.is_host);
        Self::first_of(host.expect("the table has the host").name)
    }

    pub fn is_host(&self) -> bool {
        is_host(&self.backend)
    }

    /// Its backend's description.
    pub fn describe(&self) -> Result<&'static Backend> {
        find(&self.backend)
    }

    /// The cache state that the device will choose, known without opening it.
    pub fn default_cache(&self) -> Cache {
        self.describe().map_or(Cache::Cold, |backend| backend.default_cache)
    }

    /// Opens it, which may load a driver.
    pub fn open(&self) -> Result<Box<dyn Device>> {
        (driver(&self.backend)?.open)(self.index)
    }

    /// Opens it with its buffers in `file`, if its backend can put them there.
    pub(crate) fn open_sharing(&self, file: PathBuf) -> Result<Box<dyn Device>> {
        driver(&self.backend)?.open_sharing.map_or_else(|| self.open(), |open| Ok(open(file)))
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (backend, index) = text.split_once(':').unwrap_or((text, "0"));
        find(backend)?;
        let index = index.parse().map_err(|_| {
            Error::invalid(format!("`{text}` has no device number after its colon"))
                .with_help("count from 0, as in cuda:1")
        })?;
        Ok(Self { backend: backend.to_owned(), index })
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.index == 0 {
            f.write_str(&self.backend)
        } else {
            write!(f, "{}:{}", self.backend, self.index)
        }
    }
}

/// Opens a device by the name that the command line uses, such as `cpu`.
pub fn open_device(name: &str) -> Result<Box<dyn Device>> {
    name.parse::<DeviceChoice>()?.open()
}
