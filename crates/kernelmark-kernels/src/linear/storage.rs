//! The memory of packed weights.

use std::alloc::{Layout, alloc, dealloc};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::method::LINE_BYTES;
use crate::Error;
use crate::error::OVERFLOW;

const HUGE_PAGE: usize = 2 << 20;

/// Bytes that start on a cache line. Many of them ask for huge pages, since a stream through small
/// ones waits for a walk of the page tables every 4 KiB.
pub(super) struct Storage {
    start: NonNull<u8>,
    len: usize,
    layout: Layout,
}

// SAFETY: it owns its bytes, as a `Vec` does.
unsafe impl Send for Storage {}
// SAFETY: as for `Send`.
unsafe impl Sync for Storage {}

impl Storage {
    pub(super) fn zeroed(len: usize) -> Result<Self, Error> {
        let alignment = if len >= 2 * HUGE_PAGE { HUGE_PAGE } else { LINE_BYTES };
        let layout = Layout::from_size_align(len.max(1), alignment).map_err(|_| OVERFLOW)?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) }).ok_or(Error::OutOfMemory(len))?;
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE {
            use std::ffi::{c_int, c_void};
            const MADV_HUGEPAGE: c_int = 14;
            unsafe extern "C" {
                fn madvise(start: *mut c_void, len: usize, advice: c_int) -> c_int;
            }
            // SAFETY: the range is ours, and the advice changes no contents. A refusal does no harm.
            unsafe { madvise(start.as_ptr().cast(), len / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE) };
        }
        // SAFETY: the bytes were just allocated.
        unsafe { start.write_bytes(0, len) };
        Ok(Self { start, len, layout })
    }
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `zeroed` initialised them.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Storage {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `zeroed` initialised them, and `self` owns them.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Clone for Storage {
    fn clone(&self) -> Self {
        let mut copy =
            Self::zeroed(self.len).unwrap_or_else(|_| std::alloc::handle_alloc_error(self.layout));
        copy.copy_from_slice(self);
        copy
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // SAFETY: they were allocated with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}
