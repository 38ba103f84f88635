//! Working memory that outlives a call, and the raw pointers that threads share.

use crate::gemm::Tally;
use crate::simd::LINE;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

/// Floats that start on a cache line. It only grows, so a warm call allocates nothing.
#[derive(Clone, Default)]
pub(crate) struct Buffer {
    lines: Vec<Line>,
    /// The most floats that were asked for since this was last cleared.
    pub most_asked: usize,
}

impl Buffer {
    /// Room for `len` floats with unspecified values, valid until the next call.
    #[inline]
    pub(crate) fn reserve(&mut self, len: usize) -> *mut f32 {
        self.most_asked = self.most_asked.max(len);
        let lines = len.div_ceil(LINE);
        if self.lines.len() < lines {
            self.lines = vec![Line([0.0; LINE]); lines];
        }
        self.lines.as_mut_ptr().cast()
    }

    pub(crate) fn as_ptr(&self) -> *const f32 {
        self.lines.as_ptr().cast()
    }
}

/// One thread's working memory, aligned so that two threads' headers never share a line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Scratch {
    pub a: Buffer,
    pub b: Buffer,
    pub c: Buffer,
    pub tally: Tally,
}

impl Scratch {
    pub(crate) fn buffers(&mut self) -> [&mut Buffer; 3] {
        [&mut self.a, &mut self.b, &mut self.c]
    }
}

/// Floats that a job's threads read.
#[derive(Clone, Copy)]
pub(crate) struct Source(pub *const f32);

/// Floats that a job's threads write, each its own part.
#[derive(Clone, Copy)]
pub(crate) struct Sink(pub *mut f32);

// SAFETY: sharing an address is harmless; each access is `unsafe` and argues its own case.
unsafe impl Sync for Source {}
// SAFETY: as for `Source`.
unsafe impl Sync for Sink {}

impl Source {
    #[inline(always)]
    pub(crate) fn of(data: &[f32]) -> Self {
        Self(data.as_ptr())
    }

    #[inline(always)]
    pub(crate) fn at(self, offset: usize) -> *const f32 {
        self.0.wrapping_add(offset)
    }
}

impl Sink {
    #[inline(always)]
    pub(crate) fn of(data: &mut [f32]) -> Self {
        Self(data.as_mut_ptr())
    }

    #[inline(always)]
    pub(crate) fn at(self, offset: usize) -> *mut f32 {
        self.0.wrapping_add(offset)
    }
}

/// Bytes that a job's threads write, each its own part, and may then all read.
#[derive(Clone, Copy)]
pub(crate) struct SharedBytes(pub *mut u8);

// SAFETY: as for `Source`.
unsafe impl Sync for SharedBytes {}

impl SharedBytes {
    #[inline(always)]
    pub(crate) fn at(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }
}
