//! Slices that end at an unmapped page, so that reading or writing past the end is a crash.

use std::ops::{Deref, DerefMut};

/// What the floats before the slice hold, to show a write before its start.
const CANARY: f32 = -7.25e33;
const CANARIES: usize = 16;

/// Its start is aligned only as far as its length happens to be.
pub struct Guarded {
    start: *mut f32,
    len: usize,
    _pages: Pages,
}

impl Guarded {
    pub fn new(values: impl IntoIterator<Item = f32>) -> Self {
        let padded: Vec<f32> = [CANARY; CANARIES].into_iter().chain(values).collect();
        let (pages, first) = Pages::ending_after(padded.len());
        // SAFETY: the pages have room for `padded` at `first`.
        let start = unsafe {
            first.copy_from(padded.as_ptr(), padded.len());
            first.add(CANARIES)
        };
        Self { start, len: padded.len() - CANARIES, _pages: pages }
    }

    /// An output, in which an element that is never written stands out.
    pub fn nan(len: usize) -> Self {
        Self::new(std::iter::repeat_n(f32::NAN, len))
    }
}

impl Deref for Guarded {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: `new` initialised them.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: `new` initialised them, and `self` owns them.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: `new` put them there.
        let before = unsafe { std::slice::from_raw_parts(self.start.sub(CANARIES), CANARIES) };
        assert!(
            before == [CANARY; CANARIES] || std::thread::panicking(),
            "a kernel wrote before a slice"
        );
    }
}

#[cfg(unix)]
struct Pages(*mut libc::c_void, usize);

#[cfg(unix)]
impl Pages {
    fn ending_after(floats: usize) -> (Self, *mut f32) {
        // SAFETY: a fresh anonymous mapping, of which only the last page is protected.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let usable = (floats * size_of::<f32>()).next_multiple_of(page);
            let (access, kind) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
            let base = libc::mmap(std::ptr::null_mut(), usable + page, access, kind, -1, 0);
            assert_ne!(base, libc::MAP_FAILED);
            let end = base.byte_add(usable);
            assert_eq!(libc::mprotect(end, page, libc::PROT_NONE), 0);
            (Self(base, usable + page), end.cast::<f32>().sub(floats))
        }
    }
}

#[cfg(unix)]
impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the whole of a mapping that nothing borrows any more.
        unsafe { libc::munmap(self.0, self.1) };
    }
}

/// Without `mmap` there is no guard page, and only the canaries remain.
#[cfg(not(unix))]
struct Pages {
    _floats: Vec<f32>,
}

#[cfg(not(unix))]
impl Pages {
    fn ending_after(floats: usize) -> (Self, *mut f32) {
        let mut floats = vec![0.0; floats];
        let first = floats.as_mut_ptr();
        (Self { _floats: floats }, first)
    }
}
