//! How one unit of one panel of quantised weights is packed, and how vectors are read out of it.
//!
//! Each word of a vector holds four consecutive codes of one output. After the codes come the scale
//! of each group, and then any depths, which are subtracted from every weight of their group.

use crate::simd::Simd;
use crate::simd::words::{Floats, Words};

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The terms in a unit, which share one scale of the activations: 32 or 256.
    pub terms: usize,
    /// The terms that share a scale of the weights: 16 or 32.
    pub group: usize,
    /// Of a code: 4, 6 or 8.
    pub bits: usize,
    pub has_depths: bool,
    /// A plain layout has a byte for each code and an f32 for each scale. A compact one has only the
    /// code's bits. Its scale is an f16, times a signed byte for each group if there are several.
    pub is_compact: bool,
}

impl Layout {
    pub(super) const fn groups(self) -> usize {
        self.terms / self.group
    }

    /// The code of a weight of zero.
    pub(super) const fn zero(self, byte_zero: u8) -> u8 {
        match self.bits {
            8 => byte_zero,
            _ if self.has_depths => 0,
            bits => 1 << (bits - 1),
        }
    }

    /// The vectors that hold 16 codes of each output.
    pub(super) const fn vectors_for_16(self) -> usize {
        if self.is_compact { self.bits / 2 } else { 4 }
    }

    /// Where the scales start, or with `which` as 1 the depths. Offsets are in bytes for each lane.
    pub(super) const fn factors(self, which: usize) -> usize {
        let each = match (self.is_compact, self.groups()) {
            (false, groups) => 4 * groups,
            (true, 1) => 2,
            (true, groups) => 2 + groups,
        };
        self.terms / 4 * self.vectors_for_16() + which * each
    }

    pub(super) const fn bytes(self) -> usize {
        self.factors(1 + self.has_depths as usize)
    }

    /// The codes of four terms: the `step`-th four of the `sixteen`-th 16.
    ///
    /// # Safety
    /// `panel` addresses a unit in this layout, which has those terms.
    #[inline(always)]
    pub(super) unsafe fn codes<W: Words>(
        self,
        w: W,
        panel: *const u8,
        sixteen: usize,
        step: usize,
    ) -> W::W {
        // SAFETY: the caller's promise. No arm reads past its `vectors_for_16`.
        unsafe {
            let first = panel.add(sixteen * self.vectors_for_16() * 4 * W::LANES);
            match (self.vectors_for_16(), step) {
                (2, _) => field(w, first, step / 2, 4 * (step as u32 % 2), 0x0f),
                // The fourth code lies in the top two bits of the other three.
                (3, 3) => {
                    let low = w.or(field(w, first, 0, 6, 0x03), field(w, first, 1, 4, 0x0c));
                    w.or(low, field(w, first, 2, 2, 0x30))
                }
                (3, _) => field(w, first, step, 0, 0x3f),
                _ => w.load(first.add(step * 4 * W::LANES)),
            }
        }
    }

    /// A group's scale, or with `which` as 1 its depth.
    ///
    /// # Safety
    /// `panel` addresses a unit in this layout, which has that factor.
    #[inline(always)]
    pub(super) unsafe fn factor<W: Words>(
        self,
        w: W,
        panel: *const u8,
        which: usize,
        group: usize,
    ) -> Floats<W> {
        // SAFETY: the caller's promise.
        unsafe {
            let first = panel.add(self.factors(which) * W::LANES);
            match (self.is_compact, self.groups()) {
                (false, _) => w.simd().load(first.add(4 * group * W::LANES).cast()),
                (true, 1) => w.load_halves(first),
                (true, _) => w
                    .simd()
                    .mul(w.load_halves(first), w.load_bytes(first.add((2 + group) * W::LANES))),
            }
        }
    }
}

/// Some bits of each byte of one vector.
///
/// # Safety
/// That vector must be readable.
#[inline(always)]
unsafe fn field<W: Words>(w: W, first: *const u8, vector: usize, shift: u32, mask: u8) -> W::W {
    // SAFETY: the caller's promise.
    let bytes = unsafe { w.load(first.add(vector * 4 * W::LANES)) };
    w.and(w.shift_right(bytes, shift), w.splat(u32::from_ne_bytes([mask; 4])))
}

/// A layout as a type, so that each has microkernels of its own.
pub(super) trait Laid: 'static {
    const LAYOUT: Layout;
}

pub(super) struct Compact<
    const TERMS: usize,
    const GROUP: usize,
    const BITS: usize,
    const DEPTHS: bool,
>;

impl<const TERMS: usize, const GROUP: usize, const BITS: usize, const DEPTHS: bool> Laid
    for Compact<TERMS, GROUP, BITS, DEPTHS>
{
    const LAYOUT: Layout =
        Layout { terms: TERMS, group: GROUP, bits: BITS, has_depths: DEPTHS, is_compact: true };
}

pub(super) struct Plain<L>(L);

impl<L: Laid> Laid for Plain<L> {
    const LAYOUT: Layout = Layout { is_compact: false, ..L::LAYOUT };
}

pub(super) type Q8 = Compact<32, 32, 8, false>;
pub(super) type Q4 = Compact<32, 32, 4, false>;
pub(super) type Q4K = Compact<256, 32, 4, true>;
pub(super) type Q6K = Compact<256, 16, 6, false>;
/// It holds any format exactly, in 12 bits for each weight.
pub(super) type General = Plain<Compact<32, 16, 8, true>>;
