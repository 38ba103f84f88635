//! Keys and values in 16 bits, as a model's cache holds them.

use crate::Isa;
use crate::half::{Half, from_f16};
use crate::matrix::View;
use crate::scratch::SharedBytes;
use crate::simd::words::{Floats, Words, detected, with_words};
use crate::simd::{Simd, prefetch};

/// The rows that are read at once. As in GEMV, each comes from a slice of its own.
const SLICES: usize = 4;
/// How far ahead of itself each slice prefetches, in elements.
const AHEAD: usize = 512;

/// A dense matrix of halves, and the routines that read it.
#[derive(Clone, Copy)]
pub(super) struct Halves {
    start: SharedBytes,
    rows: usize,
    cols: usize,
    routines: &'static Routines,
}

struct Routines {
    dot_rows: unsafe fn(Halves, *const f32, *mut f32),
    add_weighted_rows: unsafe fn(Halves, *const f32, *mut f32),
    widen: unsafe fn(Halves, *mut f32),
}

impl Halves {
    pub(super) fn new(isa: Isa, half: Half, bytes: &[u8], [rows, cols]: [usize; 2]) -> Self {
        fn of<W: Words, const IS_BRAIN: bool>(_: W) -> &'static Routines {
            &Routines {
                dot_rows: dot_rows::<W, IS_BRAIN>,
                add_weighted_rows: add_weighted_rows::<W, IS_BRAIN>,
                widen: widen::<W, IS_BRAIN>,
            }
        }
        let routines = with_words!(isa, |words| match half {
            Half::F16 => of::<_, false>(words),
            Half::Bf16 => of::<_, true>(words),
        });
        Self { start: SharedBytes(bytes.as_ptr().cast_mut()), rows, cols, routines }
    }

    #[inline(always)]
    pub(super) fn row_range(self, rows: std::ops::Range<usize>) -> Self {
        Self { start: SharedBytes(self.at(rows.start, 0)), rows: rows.len(), ..self }
    }

    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> *mut u8 {
        self.start.at(2 * (row * self.cols + col))
    }

    /// # Safety
    /// As [`crate::gemv::dot_rows`].
    pub(super) unsafe fn dot_rows(self, x: *const f32, y: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { (self.routines.dot_rows)(self, x, y) }
    }

    /// # Safety
    /// As [`crate::gemv::add_weighted_rows`].
    pub(super) unsafe fn add_weighted_rows(self, x: *const f32, y: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { (self.routines.add_weighted_rows)(self, x, y) }
    }

    /// # Safety
    /// The matrix is readable, and `to` has room for it in f32.
    pub(super) unsafe fn widened(self, to: *mut f32) -> View {
        // SAFETY: the caller's promise.
        unsafe { (self.routines.widen)(self, to) };
        View::new(to, self.rows, self.cols, self.cols)
    }
}

/// # Safety
/// `LANES` halves must be readable at `from`.
#[inline(always)]
unsafe fn load<W: Words, const IS_BRAIN: bool>(w: W, from: *const u8) -> Floats<W> {
    // SAFETY: the caller's promise.
    unsafe { if IS_BRAIN { w.load_brain_halves(from) } else { w.load_halves(from) } }
}

/// # Safety
/// A half must be readable at `from`.
#[inline(always)]
unsafe fn load_one<const IS_BRAIN: bool>(from: *const u8) -> f32 {
    // SAFETY: the caller's promise.
    let bits = unsafe { from.cast::<u16>().read_unaligned() };
    if IS_BRAIN { f32::from_bits(u32::from(bits) << 16) } else { from_f16(bits) }
}

/// Calls `visit` with a row of each slice, once it has asked for the rows that come later. The last
/// slices may have run out, and then repeat the last row. So `visit` is told how many are new.
#[inline(always)]
fn for_each_group(matrix: Halves, mut visit: impl FnMut([usize; SLICES], usize)) {
    let height = matrix.rows / SLICES;
    for first in 0..height {
        let rows: [usize; SLICES] = std::array::from_fn(|slice| first + slice * height);
        for col in (0..matrix.cols).step_by(32) {
            rows.iter().for_each(|row| prefetch(matrix.at(*row, col + AHEAD).cast()));
        }
        visit(rows, SLICES);
    }
    let left = matrix.rows % SLICES;
    if left > 0 {
        visit(std::array::from_fn(|at| SLICES * height + at.min(left - 1)), left);
    }
}

unsafe fn dot_rows<W: Words, const IS_BRAIN: bool>(matrix: Halves, x: *const f32, y: *mut f32) {
    let w = detected::<W>();
    w.vectorize(
        #[inline(always)]
        move || {
            let (s, whole) = (w.simd(), matrix.cols - matrix.cols % (2 * W::LANES));
            for_each_group(
                matrix,
                #[inline(always)]
                // SAFETY: the rows and columns are within the matrix.
                |rows, _| unsafe {
                    let mut sums = [[s.zero(); 2]; SLICES];
                    for col in (0..whole).step_by(2 * W::LANES) {
                        for (part, col) in [col, col + W::LANES].into_iter().enumerate() {
                            let x = s.load(x.add(col));
                            for (sums, row) in sums.iter_mut().zip(rows) {
                                let keys = load::<W, IS_BRAIN>(w, matrix.at(row, col));
                                sums[part] = s.mul_add(x, keys, sums[part]);
                            }
                        }
                    }
                    let [a, b, c, d] = sums;
                    let sums = s.reduce_add4([
                        s.add(a[0], a[1]),
                        s.add(b[0], b[1]),
                        s.add(c[0], c[1]),
                        s.add(d[0], d[1]),
                    ]);
                    for (mut sum, row) in sums.into_iter().zip(rows) {
                        for col in whole..matrix.cols {
                            sum += *x.add(col) * load_one::<IS_BRAIN>(matrix.at(row, col));
                        }
                        *y.add(row) = sum;
                    }
                },
            );
        },
    );
}

unsafe fn add_weighted_rows<W: Words, const IS_BRAIN: bool>(
    matrix: Halves,
    x: *const f32,
    y: *mut f32,
) {
    let w = detected::<W>();
    w.vectorize(
        #[inline(always)]
        move || {
            let (s, whole) = (w.simd(), matrix.cols - matrix.cols % W::LANES);
            for_each_group(
                matrix,
                #[inline(always)]
                // SAFETY: the rows and columns are within the matrix.
                |rows, new| unsafe {
                    let mut weights = [s.zero(); SLICES];
                    for (weight, row) in weights.iter_mut().zip(rows) {
                        *weight = s.splat(*x.add(row));
                    }
                    for col in (0..whole).step_by(W::LANES) {
                        let mut sum = s.load(y.add(col));
                        for (weight, row) in weights.into_iter().zip(rows).take(new) {
                            let values = load::<W, IS_BRAIN>(w, matrix.at(row, col));
                            sum = s.mul_add(weight, values, sum);
                        }
                        s.store(y.add(col), sum);
                    }
                    for col in whole..matrix.cols {
                        for row in rows.into_iter().take(new) {
                            *y.add(col) += *x.add(row) * load_one::<IS_BRAIN>(matrix.at(row, col));
                        }
                    }
                },
            );
        },
    );
}

unsafe fn widen<W: Words, const IS_BRAIN: bool>(matrix: Halves, to: *mut f32) {
    let (len, half) = (matrix.rows * matrix.cols, if IS_BRAIN { Half::Bf16 } else { Half::F16 });
    // SAFETY: the caller has both, and they are apart.
    let (from, to) = unsafe {
        (
            std::slice::from_raw_parts(matrix.at(0, 0), 2 * len),
            std::slice::from_raw_parts_mut(to, len),
        )
    };
    crate::half::widen(detected::<W>(), half, from, to);
}
