//! What a backend says of itself. A build that lacks the backend still has its description, so that
//! it can say what is missing.

use std::path::PathBuf;

use kernelmark_core::Result;
use kernelmark_core::device::{Cache, Device, GpuPeak, KernelChoice};
use kernelmark_core::record::Style;
use serde::{Deserialize, Serialize};

#[cfg(feature = "files")]
use crate::files::{Language, Runner};

pub struct Backend {
    /// As `--device` spells it.
    pub name: &'static str,
    /// It is `None` if this build lacks the backend.
    pub driver: Option<Driver>,
    /// Whether its one device is the processor that this program runs on.
    pub is_host: bool,
    /// How many layers lie between it and the vendor's own driver. A card that several backends
    /// reach is used through the one with the fewest.
    pub indirection: u8,
    pub default_cache: Cache,
    pub kernels: &'static [BuiltInKernels],
    /// Each library that can serve as a kernel, with its version or why it cannot be loaded.
    pub libraries: fn() -> Vec<(&'static str, Result<String>)>,
    /// Starts reading the sensors of a card, given its maker's PCI number and its place on the bus.
    /// Another backend that reaches the same card may ask for them.
    pub sensors: fn(u32, &str) -> Option<Sensors>,
    pub launching: Launching,
    /// The languages whose kernel files run here unless the user names another device.
    #[cfg(feature = "files")]
    pub languages: &'static [Language],
    /// The languages that it runs when asked to.
    #[cfg(feature = "files")]
    pub other_languages: &'static [Language],
    #[cfg(feature = "files")]
    pub runner: Option<&'static Runner>,
}

impl Backend {
    /// A GPU backend with nothing to offer, for a description to start from.
    pub const fn named(name: &'static str) -> Self {
        const ONE_WAY: &str = "it has only one way to launch";
        Self {
            name,
            driver: None,
            is_host: false,
            indirection: 0,
            default_cache: Cache::Cold,
            kernels: &[],
            libraries: Vec::new,
            sensors: |_, _| None,
            launching: Launching {
                line_ups: &[&[Style::Checked]],
                lacking: &[(Style::Unchecked, ONE_WAY), (Style::Raw, ONE_WAY)],
                has_graphs: false,
            },
            #[cfg(feature = "files")]
            languages: &[],
            #[cfg(feature = "files")]
            other_languages: &[],
            #[cfg(feature = "files")]
            runner: None,
        }
    }

    #[cfg(feature = "files")]
    pub fn runs(&self, language: Language) -> bool {
        self.languages.contains(&language) || self.other_languages.contains(&language)
    }
}

/// It gives a card's most extreme readings since it was last called.
pub type Sensors = Box<dyn Fn() -> GpuPeak>;

/// How to reach a backend's devices. These may load a driver, which can crash, so a coordinator
/// leaves them to a worker.
pub struct Driver {
    /// The adapters in the order that `open` counts them, or why there are none and what to do.
    pub discover: fn() -> Result<Vec<Adapter>>,
    pub open: fn(usize) -> Result<Box<dyn Device>>,
    /// Opens the device with its buffers in a file that another process maps too, if it can.
    /// It is private because two such devices in one process would alias each other's buffers.
    pub(crate) open_sharing: Option<fn(PathBuf) -> Box<dyn Device>>,
}

impl Driver {
    pub const fn new(
        discover: fn() -> Result<Vec<Adapter>>,
        open: fn(usize) -> Result<Box<dyn Device>>,
    ) -> Self {
        Self { discover, open, open_sharing: None }
    }
}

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

/// Built-in kernels that take the same settings.
pub struct BuiltInKernels {
    pub names: &'static [&'static str],
    /// The keys of their settings, besides `threads`.
    pub settings: &'static [&'static str],
    /// Refuses a value that one of those settings cannot have.
    pub validate: fn(&KernelChoice) -> Result<()>,
}

impl BuiltInKernels {
    pub const fn without_settings(names: &'static [&'static str]) -> Self {
        Self { names, settings: &[], validate: |_| Ok(()) }
    }

    /// PyTorch's own operations, which run in a Python worker.
    pub const TORCH: Self = Self::without_settings(&["torch"]);

    /// The kernels that are made from the shared WGSL shaders.
    pub const SHADERS: Self = Self {
        names: &["tuned", "naive", "unfused"],
        settings: &["bounds_checks", "subgroups"],
        validate: |choice| choice.switch("bounds_checks").and(choice.switch("subgroups")).map(drop),
    };
}

/// The ways of launching that `overhead` can probe.
pub struct Launching {
    /// Each is one style to measure, or two to compare.
    pub line_ups: &'static [&'static [Style]],
    /// The usual styles that it lacks, each with the reason.
    pub lacking: &'static [(Style, &'static str)],
    pub has_graphs: bool,
}
