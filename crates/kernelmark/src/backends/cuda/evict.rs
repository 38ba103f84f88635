//! Pushing tensors out of the card's caches.

use std::rc::Rc;

use kernelmark_core::Result;
use kernelmark_core::units::bytes;

use super::compiler::{Compiler, EVICT};
use super::context::Context;
use super::memory::DeviceBuffer;
use super::module::{Call, Grid, Module};

/// Evicts by reading a large buffer. Writing it would leave L2 dirty, and the timed kernel would pay
/// for writing that back.
pub struct Evictor {
    /// `None` with no compiler, when the buffer is written after all.
    read: Option<Call>,
    buffer: DeviceBuffer,
    caveat: Option<String>,
}

impl Evictor {
    pub fn new(context: &Rc<Context>, compiler: Option<&Compiler>) -> Result<Self> {
        const THREADS: usize = 256;
        const LIMITS: [u64; 2] = [64 << 20, 512 << 20];
        let hidden = context.driver.vendor.facts().hidden_cache;
        let last_level = context.card.l2_bytes.map(|l2| l2.max(hidden));
        let wanted = last_level.map_or(LIMITS[1], |size| (2 * size).clamp(LIMITS[0], LIMITS[1]));
        let len = wanted.min(context.free_memory()? / 2);
        let size = bytes(len as f64);
        let caveat = if len < wanted {
            Some(format!(
                "GPU memory is short, so only {size} of {} was used to evict the caches; use smaller sizes or a warm cache",
                bytes(wanted as f64)
            ))
        } else if compiler.is_none() {
            Some("with no compiler the caches are evicted by writing, which the kernel pays for; `kernelmark devices` says how to get one".to_owned())
        } else {
            last_level.is_none().then(|| {
                format!("the size of the GPU's cache is unknown, so {size} was used to evict it")
            })
        };
        let buffer = DeviceBuffer::new(context, len as usize)?;
        buffer.fill(0)?;
        let read = |compiler: &Compiler| {
            let module = Module::load(context, &compiler.compile(&EVICT, &[])?)?;
            let vectors = buffer.len / 16;
            let grid = Grid { blocks: vectors.div_ceil(THREADS).max(1), block: [THREADS, 1] };
            let arguments = vec![buffer.address, vectors as u64];
            // SAFETY: the kernel stays within that many vectors, and the buffer is kept beside it.
            unsafe { module.function(c"evict", "the eviction")?.bind(grid, arguments) }
        };
        Ok(Self { read: compiler.map(read).transpose()?, buffer, caveat })
    }

    /// Queues the eviction, and returns why it may not be enough.
    pub fn evict(&self) -> Result<Option<String>> {
        self.read.as_ref().map_or_else(|| self.buffer.fill(0), Call::launch)?;
        Ok(self.caveat.clone())
    }
}
