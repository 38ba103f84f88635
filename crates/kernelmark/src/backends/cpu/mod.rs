//! The CPU as a device.

pub mod about;
mod blas;
mod buffer;
mod ceiling;
mod evict;
#[cfg(feature = "files")]
mod file;
mod function;
mod ggml;
mod layers;
mod naive;
mod profile;
mod program;
mod tuned;
mod views;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

pub use function::FnKernel;
use kernelmark_core::device::{
    Binding, Buffer, Cache, Ceiling, Device, DeviceInfo, FreeMemory, Kernel, KernelChoice, Workload,
};
use kernelmark_core::suggest::unknown;
use kernelmark_core::units::bytes;
use kernelmark_core::{Error, Result};
use kernelmark_kernels::{Caches, Isa};
pub use profile::{Profile, profile_gemm};

use self::buffer::HostBuffer;
use self::evict::Evictor;
use super::Adapter;
use crate::platform;

/// The processor that this program runs on.
///
/// Its built-in kernels are `tuned`, its variants `unfused`, `broadcast-b`, `shared-b` and
/// `private-b`, the baseline `naive`, and the libraries `openblas`, `blis`, `onednn`, `mkl` and
/// `ggml`.
pub struct Cpu {
    info: DeviceInfo,
    evictor: RefCell<Option<Evictor>>,
    /// The most threads of any kernel handed out, since each has a private cache to evict.
    threads: Cell<usize>,
    /// A file that buffers come from, and how much of it is taken.
    arena: Option<(PathBuf, Cell<u64>)>,
}

impl Cpu {
    /// The CPU. This starts no thread and allocates nothing large.
    pub fn new() -> Self {
        let Caches { l1, l2, l3, .. } = Caches::detect();
        let mut info = DeviceInfo::new("cpu", platform::cpu_name());
        (info.default_cache, info.ramp, info.shares_host_memory) =
            (Cache::Warm, Duration::ZERO, true);
        (info.can_leave_work_running, info.binds_any_offset) = (true, true);
        info.caches = [l1, l2, l3].into_iter().flatten().map(|size| size as u64).collect();
        Self { info, evictor: RefCell::new(None), threads: Cell::new(1), arena: None }
    }

    /// A CPU whose buffers are the same pages as those of another process that shares `file` and
    /// allocates the same sizes in the same order.
    fn sharing(file: PathBuf) -> Self {
        Self { arena: Some((file, Cell::new(0))), ..Self::new() }
    }

    /// Where a tensor is, for a [`Kernel`] of your own, or `None` if it is on another device. The
    /// address is valid for as long as the binding's buffer is kept.
    pub fn address(binding: &Binding) -> Option<*mut u8> {
        HostBuffer::address(binding)
    }

    /// A buffer over memory that belongs to someone else, such as a framework's tensor. The buffer
    /// keeps `owner` until it is dropped itself.
    ///
    /// # Safety
    /// The `bytes` from `start` must be initialised, and valid to read and write for as long as
    /// `owner` is kept. Nothing else may use them during a call of the buffer's methods, or during
    /// a launch that it is bound to. That includes another buffer over the same memory.
    pub unsafe fn borrow_buffer(start: *mut u8, bytes: usize, owner: impl Any) -> Rc<dyn Buffer> {
        // SAFETY: the caller vouches for the memory.
        Rc::new(unsafe { HostBuffer::borrowing(start, bytes, Box::new(owner)) })
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

impl Device for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, size: usize) -> Result<Rc<dyn Buffer>> {
        Ok(Rc::new(match &self.arena {
            // Windows maps at multiples of 64 KiB, and no system needs more.
            Some((file, taken)) => HostBuffer::shared(
                file,
                taken.replace(taken.get() + (size as u64).next_multiple_of(1 << 16)),
                size,
            )?,
            None => HostBuffer::new(size)?,
        }))
    }

    fn allocate_fenced(&self, size: usize) -> Result<Option<(Rc<dyn Buffer>, usize)>> {
        let (buffer, len) = HostBuffer::fenced(size)?;
        Ok(Some((Rc::new(buffer), len)))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn evict_caches(&self) -> Result<Option<String>> {
        let mut evictor = self.evictor.borrow_mut();
        let evictor = match &mut *evictor {
            Some(evictor) => evictor,
            none => none.insert(Evictor::new(
                self.info.caches.last().copied(),
                platform::free_memory(),
                self.threads.get(),
            )?),
        };
        Ok(evictor.evict())
    }

    fn kernel(&self, choice: &KernelChoice) -> Result<Box<dyn Kernel>> {
        super::validate_kernel(choice)?;
        if let Some((key, _)) = choice.settings.iter().find(|setting| setting.0 != "isa") {
            return Err(Error::unsupported(format!("the CPU has no setting `{key}`")));
        }
        self.threads.set(self.threads.get().max(choice.threads));
        if let Some(kernel) = tuned::Tuned::choose(choice)? {
            return Ok(Box::new(kernel));
        }
        if choice.setting("isa").is_some() {
            return Err(Error::unsupported(format!(
                "{} has no choice of instruction set",
                choice.name
            )));
        }
        match (choice.name.as_str(), blas::Peer::choose(choice)) {
            ("naive", _) => Ok(Box::new(naive::Naive)),
            #[cfg(feature = "files")]
            (super::python::PEER, _) => super::python::peer(choice),
            ("ggml", _) => Ok(Box::new(ggml::Ggml { threads: choice.threads })),
            (_, Some(peer)) => Ok(Box::new(peer)),
            (name, None) => Err(Error::unsupported(format!("{name} does not run on the CPU"))),
        }
    }

    fn free_memory(&self) -> FreeMemory {
        let mut free = FreeMemory::default();
        free.host = platform::free_memory();
        free
    }

    fn ceiling(&self, work: &Workload) -> Result<Option<Ceiling>> {
        Ok(ceiling::measure(&self.info.caches, work))
    }
}

fn discover() -> Result<Vec<Adapter>> {
    let DeviceInfo { adapter: name, caches, .. } = Cpu::new().info;
    let caches = caches
        .iter()
        .enumerate()
        .map(|(level, size)| format!(", L{} {}", level + 1, bytes(*size as f64)));
    let driver = format!(
        "{} cores, {}{}",
        platform::cores(),
        Isa::detect().name(),
        caches.collect::<String>()
    );
    Ok(vec![Adapter { name, driver, is_software: false, bus_id: None }])
}

fn open(index: usize) -> Result<Box<dyn Device>> {
    match index {
        0 => Ok(Box::new(Cpu::new())),
        _ => Err(Error::unsupported(format!("there is no cpu:{index}"))
            .with_help("all the cores are one device; choose how many with --threads")),
    }
}

/// The instruction set that a kernel's settings force, if they do.
fn forced_isa(choice: &KernelChoice) -> Result<Option<Isa>> {
    let parse = |name: &str| {
        name.parse()
            .map_err(|_| unknown("instruction set", name, ["portable", "avx2", "avx512", "neon"]))
    };
    choice.setting("isa").map(parse).transpose()
}

fn kernel_error(error: kernelmark_kernels::Error) -> Error {
    Error::failed(error.to_string()).with_source(error)
}
