//! Conversions between f32 and the two 16-bit floating types.

use crate::error::expect;
use crate::scratch::{SharedBytes, Sink};
use crate::simd::words::{Words, with_words};
use crate::simd::{LINE, Simd};
use crate::{Engine, Error};

/// A floating type of 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Half {
    /// IEEE half precision.
    F16,
    /// The upper half of an f32.
    Bf16,
}

/// The least normal f16.
const LEAST_F16: f32 = 1.0 / 16384.0;
/// The difference between the biases of the two exponents, in an f32's place.
const REBIAS: u32 = (127 - 15) << 23;

#[inline(always)]
pub(crate) fn from_f16(half: u16) -> f32 {
    let bits = (u32::from(half & 0x7fff) << 13) + REBIAS;
    let size = match half & 0x7c00 {
        0 => (f32::from_bits(bits + (1 << 23)) - LEAST_F16).to_bits(),
        0x7c00 => bits + REBIAS,
        _ => bits,
    };
    f32::from_bits(size | u32::from(half & 0x8000) << 16)
}

/// To the nearest, with ties to even.
#[inline(always)]
pub(crate) fn to_f16(value: f32) -> u16 {
    let (size, bits) = (value.abs(), value.abs().to_bits());
    let half = match size {
        // Floats from 0.5 to 1 are as far apart as subnormal f16s, so the addition rounds.
        ..LEAST_F16 => (size + 0.5).to_bits() - 0.5_f32.to_bits(),
        LEAST_F16..65536.0 => (bits - REBIAS + 0xfff + (bits >> 13 & 1)) >> 13,
        65536.0.. => 0x7c00,
        _ => 0x7e00,
    };
    (half | value.to_bits() >> 16 & 0x8000) as u16
}

/// To the nearest, with ties to even.
#[inline(always)]
pub(crate) fn to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    ((if value.is_nan() { bits | 1 << 22 } else { rounded }) >> 16) as u16
}

impl Engine {
    /// Converts 16-bit floats, which `from` holds in this machine's byte order.
    ///
    /// # Errors
    /// If `from` does not have two bytes for each float of `to`.
    pub fn widen(&mut self, half: Half, from: &[u8], to: &mut [f32]) -> Result<(), Error> {
        expect("the number of bytes", from.len(), 2 * to.len())?;
        let (isa, len, to) = (self.isa(), to.len(), Sink::of(to));
        self.team.split(len, LINE, len / 4, |range, _| {
            let from = &from[2 * range.start..2 * range.end];
            // SAFETY: the range is within `to`, and only this thread has it.
            let to = unsafe { std::slice::from_raw_parts_mut(to.at(range.start), range.len()) };
            with_words!(isa, |words| widen(words, half, from, to));
        });
        Ok(())
    }

    /// The reverse of [`Engine::widen`]. It rounds to the nearest, with ties to even.
    ///
    /// # Errors
    /// If `to` does not have two bytes for each float of `from`.
    pub fn narrow(&mut self, half: Half, from: &[f32], to: &mut [u8]) -> Result<(), Error> {
        expect("the number of bytes", to.len(), 2 * from.len())?;
        let (isa, to) = (self.isa(), SharedBytes(to.as_mut_ptr()));
        self.team.split(from.len(), 2 * LINE, from.len() / 4, |range, _| {
            // SAFETY: the range is within `to`, and only this thread has it.
            let to =
                unsafe { std::slice::from_raw_parts_mut(to.at(2 * range.start), 2 * range.len()) };
            with_words!(isa, |words| narrow(words, half, &from[range], to));
        });
        Ok(())
    }
}

pub(crate) fn widen<W: Words>(words: W, half: Half, from: &[u8], to: &mut [f32]) {
    words.vectorize(
        #[inline(always)]
        move || {
            let from = from.as_chunks::<2>().0;
            if half == Half::Bf16 {
                for (to, from) in to.iter_mut().zip(from) {
                    *to = f32::from_bits(u32::from(u16::from_ne_bytes(*from)) << 16);
                }
                return;
            }
            let whole = to.len() / W::LANES * W::LANES;
            for at in (0..whole).step_by(W::LANES) {
                // SAFETY: both slices have `whole` elements at least.
                unsafe {
                    let floats = words.load_halves(from.as_ptr().add(at).cast());
                    words.simd().store(to.as_mut_ptr().add(at), floats);
                }
            }
            for (to, from) in to[whole..].iter_mut().zip(&from[whole..]) {
                *to = from_f16(u16::from_ne_bytes(*from));
            }
        },
    );
}

fn narrow<W: Words>(words: W, half: Half, from: &[f32], to: &mut [u8]) {
    words.vectorize(
        #[inline(always)]
        move || {
            let to = to.as_chunks_mut::<2>().0;
            if half == Half::Bf16 {
                for (to, from) in to.iter_mut().zip(from) {
                    *to = to_bf16(*from).to_ne_bytes();
                }
                return;
            }
            let whole = to.len() / W::LANES * W::LANES;
            for at in (0..whole).step_by(W::LANES) {
                // SAFETY: both slices have `whole` elements at least.
                unsafe {
                    words.narrow_to_halves(from.as_ptr().add(at), to.as_mut_ptr().add(at).cast())
                };
            }
            for (to, from) in to[whole..].iter_mut().zip(&from[whole..]) {
                *to = to_f16(*from).to_ne_bytes();
            }
        },
    );
}
