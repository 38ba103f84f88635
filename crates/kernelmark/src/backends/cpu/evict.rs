//! Emptying the CPU's caches.

use std::hint::black_box;

use kernelmark_core::Result;
use kernelmark_core::units::bytes;
use kernelmark_kernels::Engine;

use super::buffer::Floats;
use super::kernel_error;

const LEAST: u64 = 64 << 20;
const MOST: u64 = 512 << 20;

/// Reads enough other data to displace everything. It does not write: dirty lines would be written
/// back inside the next sample.
pub(super) struct Evictor {
    engine: Engine,
    data: Floats,
    caveat: Option<String>,
}

impl Evictor {
    pub fn new(last_level: Option<u64>, free: Option<u64>, threads: usize) -> Result<Self> {
        let (size, caveat) = size(last_level, crate::platform::last_level_caches(threads), free);
        Ok(Self {
            engine: Engine::new(threads).map_err(kernel_error)?,
            data: Floats::new(size as usize / 4)?,
            caveat,
        })
    }

    pub fn evict(&mut self) -> Option<String> {
        // Each core has caches of its own to empty.
        self.engine.wake();
        black_box(self.engine.stream_read(self.data.as_mut_slice(), 1));
        self.engine.park();
        self.caveat.clone()
    }
}

/// Twice the last level, within bounds, for each of the `caches` of that level that the threads may
/// use. The second value says why that may be too little.
fn size(last_level: Option<u64>, caches: usize, free: Option<u64>) -> (u64, Option<String>) {
    let wanted = last_level.map_or(4 * LEAST, |size| (2 * size).clamp(LEAST, MOST)) * caches as u64;
    let size = wanted.min(free.map_or(wanted, |free| (free / 2).max(1 << 20)));
    let doubt = match last_level {
        _ if size < wanted => Some("memory is short"),
        None => Some("the last cache's size is unknown"),
        Some(cache) => (size < cache * caches as u64).then_some("the last cache is larger"),
    };
    (
        size,
        doubt.map(|doubt| {
            format!(
                "{} was evicted, but {doubt}, so some data may have stayed warm",
                bytes(size as f64)
            )
        }),
    )
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn evicts_twice_the_last_level_or_says_why_not() {
        assert_eq!(size(Some(96 << 20), 1, None), (192 << 20, None));
        assert_eq!(size(Some(1 << 20), 1, Some(1 << 40)), (64 << 20, None));
        assert_eq!(size(Some(32 << 20), 8, None), (512 << 20, None));
        assert!(size(None, 1, None).1.unwrap().contains("unknown"));
        let (short, caveat) = size(Some(32 << 20), 1, Some(16 << 20));
        assert_eq!(short, 8 << 20);
        assert!(caveat.unwrap().contains("memory is short"));
    }
}
