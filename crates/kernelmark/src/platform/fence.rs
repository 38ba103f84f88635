//! Memory between two pages that cannot be read.

use std::io;

use memmap2::MmapRaw;

/// A multiple of every system's page size.
const FENCE: usize = 1 << 16;

pub struct Fenced {
    pages: MmapRaw,
}

impl Fenced {
    /// At least `bytes` of zeros.
    pub fn new(bytes: usize) -> io::Result<Self> {
        let len = bytes.next_multiple_of(FENCE);
        let pages = MmapRaw::from(memmap2::MmapMut::map_anon(len + 2 * FENCE)?);
        for offset in [0, FENCE + len] {
            // SAFETY: the pages are this mapping's own, and nothing refers to them.
            unsafe { super::forbid_access(pages.as_mut_ptr().add(offset), FENCE) }?;
        }
        Ok(Self { pages })
    }

    /// The first byte after the lower fence, and how many there are before the upper one.
    pub fn span(&self) -> (*mut u8, usize) {
        (self.pages.as_mut_ptr().wrapping_add(FENCE), self.pages.len() - 2 * FENCE)
    }
}
