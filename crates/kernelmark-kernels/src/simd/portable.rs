//! Plain arrays of four floats, which the compiler maps to whatever vectors the target has.

use super::Simd;

#[derive(Clone, Copy)]
pub(crate) struct Portable;

type Four = [f32; 4];

#[inline(always)]
fn zip(a: Four, b: Four, f: impl Fn(f32, f32) -> f32) -> Four {
    [f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2]), f(a[3], b[3])]
}

#[inline(always)]
fn lanes(f: impl Fn(usize) -> f32) -> Four {
    [f(0), f(1), f(2), f(3)]
}

impl Simd for Portable {
    type V = Four;
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 2;
    const SQUARE: usize = 4;
    const HAS_FMA: bool = false;

    #[inline(never)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(self, x: f32) -> Four {
        [x; 4]
    }

    #[inline(always)]
    fn add(self, a: Four, b: Four) -> Four {
        zip(a, b, |a, b| a + b)
    }

    #[inline(always)]
    fn sub(self, a: Four, b: Four) -> Four {
        zip(a, b, |a, b| a - b)
    }

    #[inline(always)]
    fn mul(self, a: Four, b: Four) -> Four {
        zip(a, b, |a, b| a * b)
    }

    #[inline(always)]
    fn div(self, a: Four, b: Four) -> Four {
        zip(a, b, |a, b| a / b)
    }

    // Not `f32::mul_add`, which is a library call on a CPU without FMA.
    #[inline(always)]
    fn mul_add(self, a: Four, b: Four, c: Four) -> Four {
        self.add(self.mul(a, b), c)
    }

    #[inline(always)]
    fn neg_mul_add(self, a: Four, b: Four, c: Four) -> Four {
        self.sub(c, self.mul(a, b))
    }

    #[inline(always)]
    fn max(self, a: Four, b: Four) -> Four {
        zip(a, b, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    fn min(self, a: Four, b: Four) -> Four {
        zip(a, b, |a, b| if a < b { a } else { b })
    }

    #[inline(always)]
    fn abs(self, a: Four) -> Four {
        lanes(|i| a[i].abs())
    }

    #[inline(always)]
    fn shift_to_exponent(self, a: Four) -> Four {
        lanes(|i| f32::from_bits(a[i].to_bits() << 23))
    }

    #[inline(always)]
    fn keep_first(self, a: Four, count: usize, rest: Four) -> Four {
        lanes(|i| if i < count { a[i] } else { rest[i] })
    }

    #[inline(always)]
    fn reduce_add(self, a: Four) -> f32 {
        (a[0] + a[2]) + (a[1] + a[3])
    }

    #[inline(always)]
    fn reduce_max(self, a: Four) -> f32 {
        a[0].max(a[2]).max(a[1].max(a[3]))
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> Four {
        // SAFETY: the caller vouches for four floats, and an array needs no more alignment.
        unsafe { from.cast::<Four>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, a: Four) {
        // SAFETY: the caller vouches for four floats, and an array needs no more alignment.
        unsafe { to.cast::<Four>().write(a) }
    }

    #[inline(always)]
    unsafe fn load_masked(self, from: *const f32, count: usize) -> Four {
        lanes(|i| {
            if i < count {
                // SAFETY: only the first `count` floats are read.
                unsafe { *from.add(i) }
            } else {
                0.0
            }
        })
    }

    #[inline(always)]
    unsafe fn store_masked(self, to: *mut f32, count: usize, a: Four) {
        for (i, lane) in a.into_iter().enumerate() {
            if i < count {
                // SAFETY: only the first `count` floats are written.
                unsafe { *to.add(i) = lane };
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose_square(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        for column in 0..4 {
            // SAFETY: the caller vouches for both squares.
            unsafe {
                let gathered = lanes(|row| *from.add(row * from_stride + column));
                self.store(to.add(column * to_stride), gathered);
            }
        }
    }
}
