//! Everything that differs between NVIDIA and AMD: names, numbers, remedies, and how a thread is
//! tied to a card.

use std::ffi::{CStr, c_int, c_uint};
use std::ptr::{null, null_mut};

use kernelmark_core::Result;

use super::ffi::driver::{self as c, CudaOnly, HipOnly};
use super::ffi::{Handle, Library, LibraryName, Status, output};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

pub struct Facts {
    pub backend: &'static str,
    /// The programming interface, as in "a CUDA device".
    pub platform: &'static str,
    pub driver: LibraryName,
    pub driver_help: &'static str,
    pub no_device_help: &'static str,
    pub compiler_name: &'static str,
    pub compiler: LibraryName,
    pub compiler_help: &'static str,
    pub debugging_help: &'static str,
    /// For the multiprocessor count, the size of L2, and the major and minor architecture.
    pub attributes: [c_int; 4],
    pub shared_with_host: c_uint,
    /// The flags of an event that is only for timing.
    pub timing_event: c_uint,
    /// The most threads in one launch, beside the limit on blocks.
    pub most_threads: u64,
    /// The size of a cache beyond L2 that the driver does not report.
    pub hidden_cache: u64,
}

const NVIDIA: Facts = Facts {
    backend: "cuda",
    platform: "CUDA",
    driver: LibraryName {
        vendor: Vendor::Nvidia,
        files: [&["libcuda.so.1"], &["nvcuda.dll"]],
        companions: None,
    },
    driver_help: "install NVIDIA's driver for CUDA 12 or later; in a container, pass the GPU in with `--gpus all`",
    no_device_help: "check that `nvidia-smi` lists a card, and that CUDA_VISIBLE_DEVICES does not hide it",
    compiler_name: "NVRTC",
    compiler: LibraryName {
        vendor: Vendor::Nvidia,
        files: [&["libnvrtc.so.13", "libnvrtc.so.12"], &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]],
        companions: Some(&["libnvrtc-builtins.so.", "nvrtc-builtins64_"]),
    },
    compiler_help: "run `pip install nvidia-cuda-nvrtc` (`nvidia-cuda-nvrtc-cu12` for a CUDA 12 driver or a card before sm_75), or set CUDA_PATH to a toolkit",
    debugging_help: "find the place with `compute-sanitizer kernelmark check --once`",
    attributes: [c::CUDA_MULTIPROCESSORS, c::CUDA_L2_SIZE, c::CUDA_MAJOR, c::CUDA_MINOR],
    shared_with_host: c::CUDA_SHARED_WITH_HOST,
    timing_event: 0,
    most_threads: u64::MAX,
    hidden_cache: 0,
};

const AMD: Facts = Facts {
    backend: "rocm",
    platform: "HIP",
    driver: LibraryName {
        vendor: Vendor::Amd,
        files: [&["libamdhip64.so.7", "libamdhip64.so.6"], &["amdhip64_7.dll", "amdhip64_6.dll"]],
        companions: None,
    },
    driver_help: "install ROCm 6 or later, and set ROCM_PATH if it is not in /opt/rocm",
    no_device_help: "check that `rocminfo` lists a card, that you may open /dev/kfd, and that HIP_VISIBLE_DEVICES does not hide it",
    compiler_name: "hiprtc",
    compiler: LibraryName {
        vendor: Vendor::Amd,
        files: [
            &["libhiprtc.so.7", "libhiprtc.so.6"],
            &["hiprtc0701.dll", "hiprtc0700.dll", "hiprtc0604.dll", "hiprtc0602.dll"],
        ],
        companions: Some(&["libhiprtc-builtins.so.", "hiprtc-builtins"]),
    },
    compiler_help: "install ROCm's hip-runtime-amd package, and set ROCM_PATH if it is not in /opt/rocm",
    debugging_help: "find the place with `rocgdb --args kernelmark check --once`",
    attributes: [c::HIP_MULTIPROCESSORS, c::HIP_L2_SIZE, c::HIP_MAJOR, c::HIP_MINOR],
    shared_with_host: c::HIP_SHARED_WITH_HOST,
    // `hipEventDisableSystemFence`. Without it, each event may write back and empty the caches.
    timing_event: 0x2000_0000,
    most_threads: u32::MAX as u64,
    // The largest Infinity Cache.
    hidden_cache: 256 << 20,
};

impl Vendor {
    pub fn facts(self) -> &'static Facts {
        match self {
            Self::Nvidia => &NVIDIA,
            Self::Amd => &AMD,
        }
    }

    /// The major and minor parts of the number that the driver gives.
    pub fn version(self, number: c_int) -> [c_int; 2] {
        match self {
            Self::Nvidia => [number / 1000, number % 1000 / 10],
            Self::Amd => [number / 10_000_000, number / 100_000 % 100],
        }
    }

    pub fn architecture(self, [major, minor]: [c_int; 2]) -> String {
        match self {
            Self::Nvidia => format!("sm_{major}{minor}"),
            Self::Amd => format!("gfx{major}.{minor}"),
        }
    }
}

/// What a thread's calls go to: a context in CUDA, and in HIP just a device.
#[derive(Clone, Copy)]
pub struct Current {
    context: Handle,
    pub device: c_int,
}

/// The calls that only one of the two has.
pub enum Dialect {
    Cuda(CudaOnly),
    Hip(HipOnly),
}

impl Dialect {
    pub fn load(vendor: Vendor, library: &Library) -> Result<Self> {
        match vendor {
            Vendor::Nvidia => CudaOnly::load(library).map(Self::Cuda),
            Vendor::Amd => HipOnly::load(library).map(Self::Hip),
        }
    }

    pub fn error_name(&self, status: Status) -> String {
        // SAFETY: both give a static string, or none for a status that they do not know.
        unsafe {
            let name = match self {
                Self::Cuda(cuda) => {
                    output(null(), |name| (cuda.error_name)(status, name)).unwrap_or(null())
                }
                Self::Hip(hip) => (hip.error_name)(status),
            };
            match name.is_null() {
                true => format!("error {status}"),
                false => CStr::from_ptr(name).to_string_lossy().into_owned(),
            }
        }
    }

    /// The device's primary context, which other libraries in the process share.
    pub fn retain(&self, device: c_int) -> Result<Current, Status> {
        let context = match self {
            Self::Cuda(cuda) => {
                // SAFETY: it writes one handle.
                output(null_mut(), |to| unsafe { (cuda.retain_context)(to, device) })?
            }
            Self::Hip(_) => null_mut(),
        };
        Ok(Current { context, device })
    }

    /// # Safety
    /// It undoes one [`retain`](Self::retain), after the last use of that context.
    pub unsafe fn release(&self, current: Current) {
        if let Self::Cuda(cuda) = self {
            // SAFETY: the caller holds a reference to give up.
            unsafe { (cuda.release_context)(current.device) };
        }
    }

    /// What the thread is tied to now, for [`enter`](Self::enter) to put back.
    pub fn current(&self) -> Result<Current, Status> {
        // SAFETY: each writes one value.
        unsafe {
            Ok(match self {
                Self::Cuda(cuda) => Current {
                    context: output(null_mut(), |to| (cuda.current_context)(to))?,
                    device: 0,
                },
                Self::Hip(hip) => Current {
                    context: null_mut(),
                    device: output(0, |to| (hip.current_device)(to))?,
                },
            })
        }
    }

    /// # Safety
    /// The context still exists.
    pub unsafe fn enter(&self, current: Current) -> Result<(), Status> {
        // SAFETY: the caller vouches for the context, and a device number is checked by the driver.
        output((), |_| unsafe {
            match self {
                Self::Cuda(cuda) => (cuda.set_context)(current.context),
                Self::Hip(hip) => (hip.set_device)(current.device),
            }
        })
    }

    /// Enters the context that a stream belongs to.
    ///
    /// # Safety
    /// `stream` is a live stream of this vendor, or null for the default stream.
    pub unsafe fn enter_owner(&self, stream: Handle) -> Result<Current, Status> {
        // SAFETY: the caller vouches for the stream, and so for its context.
        unsafe {
            let mut owner = Current { context: null_mut(), device: 0 };
            match self {
                Self::Cuda(cuda) => {
                    owner.context = output(null_mut(), |to| (cuda.context_of)(stream, to))?;
                    self.enter(owner)?;
                    owner.device = output(0, |to| (cuda.current_device)(to))?;
                }
                Self::Hip(hip) => {
                    owner.device = (hip.device_of)(stream);
                    self.enter(owner)?;
                }
            }
            Ok(owner)
        }
    }
}
