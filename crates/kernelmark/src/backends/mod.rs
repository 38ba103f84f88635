//! The backends, by name.

pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "metal")]
pub mod metal;
#[cfg(feature = "mlx")]
mod mlx;
#[cfg(feature = "files")]
#[cfg(any(feature = "wgpu-31", all(feature = "metal", any(target_os = "macos", test))))]
mod packing;
#[cfg(feature = "wgpu-31")]
pub mod wgpu;
#[cfg(any(feature = "wgpu-31", all(feature = "metal", any(target_os = "macos", test))))]
mod wgsl;

use std::fmt;
use std::str::FromStr;

use kernelmark_core::device::{Cache, Device, KernelChoice};
use kernelmark_core::graph::Graph;
use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Problem, Result};
use serde::{Deserialize, Serialize};

/// One device that a backend can open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adapter {
    pub name: String,
    /// Its driver, or for the CPU its instruction set and caches.
    pub driver: String,
    /// It imitates a GPU on the CPU, so it runs only when asked for.
    pub is_software: bool,
    /// Its place on the PCI bus, as in `0000:01:00.0`, by which two backends know the same card.
    #[serde(default)]
    pub bus_id: Option<String>,
}

/// How to reach a backend's devices. Both functions may load a driver, so only workers call them.
pub struct Driver {
    /// The adapters in the order that `open` counts them, or why there are none and what to do.
    pub discover: fn() -> Result<Vec<Adapter>>,
    pub open: fn(usize) -> Result<Box<dyn Device>>,
}

pub struct Backend {
    pub name: &'static str,
    /// `None` if this build lacks it.
    pub driver: Option<Driver>,
}

pub const BACKENDS: &[Backend] = &[
    Backend { name: "cpu", driver: Some(Driver { discover: cpu::discover, open: cpu::open }) },
    #[cfg(feature = "wgpu-31")]
    Backend { name: "wgpu", driver: Some(Driver { discover: wgpu::discover, open: wgpu::open }) },
    #[cfg(not(feature = "wgpu-31"))]
    Backend { name: "wgpu", driver: None },
    #[cfg(feature = "cuda")]
    Backend { name: "cuda", driver: Some(cuda::CUDA) },
    #[cfg(not(feature = "cuda"))]
    Backend { name: "cuda", driver: None },
    #[cfg(feature = "cuda")]
    Backend { name: "rocm", driver: Some(cuda::ROCM) },
    #[cfg(not(feature = "cuda"))]
    Backend { name: "rocm", driver: None },
    #[cfg(feature = "metal")]
    Backend { name: "metal", driver: Some(metal::METAL) },
    #[cfg(not(feature = "metal"))]
    Backend { name: "metal", driver: None },
    #[cfg(feature = "mlx")]
    Backend { name: "mlx", driver: Some(mlx::MLX) },
    #[cfg(not(feature = "mlx"))]
    Backend { name: "mlx", driver: None },
];

/// The built-in kernels of all backends. One that a device lacks is skipped there.
pub const KERNELS: &[&str] = &[
    "tuned",
    "naive",
    "unfused",
    "broadcast-b",
    "shared-b",
    "private-b",
    "openblas",
    "blis",
    "onednn",
    "mkl",
    "cublas",
];

/// Refuses a kernel that no backend has, or a setting that none takes.
pub fn validate_kernel(choice: &KernelChoice) -> Result<()> {
    if !KERNELS.contains(&choice.name.as_str()) {
        return Err(unknown("kernel", &choice.name, KERNELS));
    }
    if choice.name == "cublas" {
        choice.allow_only(&["math"])?;
        return match choice.setting("math") {
            None | Some("tf32") => Ok(()),
            Some(math) => Err(unknown("math mode", math, ["tf32"])),
        };
    }
    choice.allow_only(&[&["isa"][..], &WGPU_SWITCHES].concat())?;
    WGPU_SWITCHES.iter().try_for_each(|key| switch(choice, key).map(drop))?;
    cpu::forced_isa(choice).map(drop)
}

fn graph_of(problem: &Problem) -> Result<&Graph> {
    problem.graph().ok_or_else(|| {
        let pattern = problem.pattern();
        Error::unsupported(format!("built-in kernels run graphs, and {pattern} has none"))
    })
}

/// Refuses `len` bytes from `offset` that pass the end of a buffer of `size`.
#[cfg(any(feature = "wgpu-31", feature = "mlx", all(feature = "metal", target_os = "macos")))]
fn ensure_holds(size: usize, offset: usize, len: usize) -> Result<()> {
    let error =
        || Error::invalid(format!("{len} bytes from {offset} pass the end of a buffer of {size}"));
    offset.checked_add(len).filter(|end| *end <= size).map(drop).ok_or_else(error)
}

/// Refuses tensors that a probe's kernel would overrun.
#[cfg(any(feature = "cuda", all(feature = "metal", target_os = "macos")))]
fn validate_work(work: kernelmark_core::launcher::Work) -> Result<()> {
    use kernelmark_core::launcher::Work;
    let fits = match work {
        Work::Empty { out } | Work::Count { out } | Work::Tag { out, .. } => out.bytes >= 8,
        Work::Saxpy { x, out, .. } => x.bytes == out.bytes && (4..=1 << 31).contains(&out.bytes),
    };
    fits.then_some(()).ok_or_else(|| Error::invalid("the tensors do not suit the probe's kernel"))
}

/// The settings that only the WGSL shaders take.
const WGPU_SWITCHES: [&str; 2] = ["bounds_checks", "subgroups"];

/// A setting that is `on` or `off`, if it is given.
pub(crate) fn switch(choice: &KernelChoice, key: &str) -> Result<Option<bool>> {
    let parse = |value| match value {
        "on" | "off" => Ok(value == "on"),
        _ => Err(Error::invalid(format!("{choice}: `{key}` cannot be `{value}`"))
            .with_help("use on or off")),
    };
    choice.setting(key).map(parse).transpose()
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
    /// The CPU.
    pub fn cpu() -> Self {
        Self { backend: "cpu".to_owned(), index: 0 }
    }

    /// Whether it is the CPU.
    pub fn is_cpu(&self) -> bool {
        self.backend == "cpu"
    }

    /// The cache state that the device will choose, known without opening it.
    pub fn default_cache(&self) -> Cache {
        if self.is_cpu() { Cache::Warm } else { Cache::Cold }
    }

    /// Opens it, which may load a driver.
    pub fn open(&self) -> Result<Box<dyn Device>> {
        (driver(&self.backend)?.open)(self.index)
    }
}

pub fn driver(backend: &str) -> Result<&'static Driver> {
    BACKENDS
        .iter()
        .find(|known| known.name == backend)
        .and_then(|known| known.driver.as_ref())
        .ok_or_else(|| {
            let built: Vec<&str> = BACKENDS
                .iter()
                .filter(|known| known.driver.is_some())
                .map(|known| known.name)
                .collect();
            Error::unsupported(format!("this build has no {backend} backend"))
                .with_help(format!("it has: {}", built.join(", ")))
        })
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (backend, index) = text.split_once(':').unwrap_or((text, "0"));
        if BACKENDS.iter().all(|known| known.name != backend) {
            return Err(unknown("device", backend, BACKENDS.iter().map(|known| known.name)));
        }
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
