//! Intel's matrix units, in bf16.
//!
//! Quantised weights are decoded to bf16 for them. Their integer products would have to leave the
//! matrix registers after every group to be scaled, and rounding both operands to bf16 loses less
//! than rounding the activations to 8 bits.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;
use std::sync::OnceLock;

use super::bf16;
use super::floats::TERMS;
use super::layout::Laid;
use super::method::{Call, Method, PANELS, Unpacking, microkernels};
use crate::simd::words::{Vnni, Words, detected};

/// A matrix register has 16 rows of 64 bytes.
const REGISTER_BYTES: usize = 1024;
const UNIT_BYTES: usize = PANELS * REGISTER_BYTES;

pub(super) fn is_available() -> bool {
    static IS_AVAILABLE: OnceLock<bool> = OnceLock::new();
    const TILES_AND_BF16: u32 = 1 << 24 | 1 << 22;
    *IS_AVAILABLE.get_or_init(|| {
        bf16::is_available()
            && __cpuid_count(7, 0).edx & TILES_AND_BF16 == TILES_AND_BF16
            && is_permitted()
    })
}

/// Linux saves the matrix registers only for a process that has asked. Other systems are not asked.
fn is_permitted() -> bool {
    const ARCH_PRCTL: i64 = 158;
    const REQUEST_PERMISSION: i64 = 0x1023;
    const TILE_DATA: i64 = 18;
    let mut result = ARCH_PRCTL;
    if cfg!(target_os = "linux") {
        // SAFETY: this system call touches no memory, and changes only these registers.
        unsafe {
            asm!("syscall", inout("rax") result, in("rdi") REQUEST_PERMISSION, in("rsi") TILE_DATA, out("rcx") _, out("r11") _, options(nostack));
        }
    }
    result == 0
}

/// For bf16 weights, and only on a CPU on which this [`is_available`].
pub(super) const METHOD: Method = Method {
    name: "amx-bf16",
    microkernels: microkernels!(multiply, [16, 32]),
    enter_and_leave: Some([configure, release]),
    ..bf16::METHOD
};

/// The same for weights in the layout `L`.
pub(super) const fn decoding<L: Laid>() -> Method {
    Method { unpacking: Some(Unpacking { unit_bytes: UNIT_BYTES, run: decode::<L> }), ..METHOD }
}

/// Gives all eight registers their full size.
unsafe fn configure() {
    #[repr(C, align(64))]
    struct Configuration {
        palette: [u8; 16],
        row_bytes: [u16; 16],
        rows: [u8; 16],
    }
    static FULL: Configuration = Configuration {
        palette: [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        row_bytes: [64, 64, 64, 64, 64, 64, 64, 64, 0, 0, 0, 0, 0, 0, 0, 0],
        rows: [16, 16, 16, 16, 16, 16, 16, 16, 0, 0, 0, 0, 0, 0, 0, 0],
    };
    // SAFETY: the caller knows that the CPU has the units, which compiled code never uses.
    unsafe { asm!("ldtilecfg [{}]", in(reg) &FULL, options(nostack, readonly, preserves_flags)) };
}

/// Spares the system from saving the registers, and lets the core sleep deeply.
unsafe fn release() {
    // SAFETY: as in `configure`.
    unsafe { asm!("tilerelease", options(nostack, nomem, preserves_flags)) };
}

/// # Safety
/// `from` addresses a tile in the layout `L`, with 32 terms for each of `units`, which make whole
/// units of its own. `to` has room for them in bf16, and is aligned to a cache line.
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni,avx512bf16")]
unsafe fn decode<L: Laid>(from: *const u8, to: *mut u8, units: usize) {
    let (w, layout) = (detected::<Vnni>(), L::LAYOUT);
    let (per_packed, zero) = (layout.terms / TERMS, layout.zero(Vnni::BYTE_ZERO));
    let alternating: [u16; 32] = std::array::from_fn(|at| (at / 2 + at % 2 * 16) as u16);
    // SAFETY: the caller's promise covers every address, and any 512 bits are a vector.
    unsafe {
        let alternating = transmute::<[u16; 32], __m512i>(alternating);
        for (unit, at) in (0..units).flat_map(|unit| [(unit, 0), (unit, 1)]) {
            let panel = from.add((unit / per_packed * PANELS + at) * Vnni::LANES * layout.bytes());
            let to = to.add(unit * UNIT_BYTES + at * REGISTER_BYTES).cast::<__m512i>();
            for half in 0..2 {
                let sixteen = unit % per_packed * 2 + half;
                let group = sixteen * 16 / layout.group;
                let scale = layout.factor(w, panel, 0, group);
                // The code of zero is a power of two, so its product is exact. Its sum with a depth is not.
                let (depth, zero) = match layout.has_depths {
                    true => (layout.factor(w, panel, 1, group), zero),
                    false => (_mm512_mul_ps(scale, _mm512_set1_ps(zero.into())), 0),
                };
                for step in 0..4 {
                    let codes = layout.codes(w, panel, sixteen, step);
                    let weights = |byte: u32| {
                        let code = w.and(w.shift_right(codes, 8 * byte), w.splat(0xff));
                        let code = _mm512_sub_epi32(code, w.splat(zero.into()));
                        _mm512_fmsub_ps(_mm512_cvtepi32_ps(code), scale, depth)
                    };
                    for pair in 0..2 {
                        let both = _mm512_cvtne2ps_pbh(weights(2 * pair + 1), weights(2 * pair));
                        let both = transmute::<__m512bh, __m512i>(both);
                        let to = to.add(8 * half + 2 * step + pair as usize);
                        to.write(_mm512_permutexvar_epi16(alternating, both));
                    }
                }
            }
        }
    }
}

/// Registers 0 to 3 hold the sums, 4 and 5 the activations, and 6 and 7 the weights.
///
/// # Safety
/// See [`Microkernel`](super::method::Microkernel). This thread has called [`configure`].
unsafe fn multiply<const ROWS: usize>(call: &Call) {
    /// Runs instructions in which `{0}` is an address, and `{1}` the bytes from one row to the next.
    macro_rules! on {
        ($address:expr, $stride:expr, $($text:literal),+) => {
            asm!($($text,)+ in(reg) $address, in(reg) $stride as usize, options(nostack, preserves_flags))
        };
    }
    let &Call { strip, weights, units, sums, ahead } = call;
    // SAFETY: the caller's promise covers every address.
    unsafe {
        on!(sums, 128, "tileloadd tmm0, [{0} + {1}]", "tileloadd tmm1, [{0} + {1} + 64]");
        if ROWS > 16 {
            on!(
                sums,
                128,
                "tileloadd tmm2, [{0} + {1} + 2048]",
                "tileloadd tmm3, [{0} + {1} + 2112]"
            );
        }
        for unit in 0..units {
            let (x, weights) = (strip.add(unit * ROWS * 64), weights.add(unit * UNIT_BYTES));
            // The activations pass through once, and must not push the weights out of L1.
            on!(x, 64, "tileloaddt1 tmm4, [{0} + {1}]");
            on!(weights, 64, "tileloadd tmm6, [{0} + {1}]", "tdpbf16ps tmm0, tmm4, tmm6");
            on!(weights, 64, "tileloadd tmm7, [{0} + {1} + 1024]", "tdpbf16ps tmm1, tmm4, tmm7");
            if ROWS > 16 {
                on!(
                    x,
                    64,
                    "tileloaddt1 tmm5, [{0} + {1} + 1024]",
                    "tdpbf16ps tmm2, tmm5, tmm6",
                    "tdpbf16ps tmm3, tmm5, tmm7"
                );
            }
            ahead.prefetch_lines(unit);
        }
        on!(sums, 128, "tilestored [{0} + {1}], tmm0", "tilestored [{0} + {1} + 64], tmm1");
        if ROWS > 16 {
            on!(
                sums,
                128,
                "tilestored [{0} + {1} + 2048], tmm2",
                "tilestored [{0} + {1} + 2112], tmm3"
            );
        }
    }
}

pub(super) const OPERATIONS_PER_ROUND: u64 = 4 * 2 * 16 * 16 * 32;

/// # Safety
/// This [`is_available`].
pub(super) unsafe fn burn(rounds: u64) {
    // SAFETY: the caller's promise. The instructions touch no memory.
    unsafe {
        configure();
        for _ in 0..rounds {
            asm!(
                "tdpbf16ps tmm0, tmm4, tmm6",
                "tdpbf16ps tmm1, tmm4, tmm7",
                "tdpbf16ps tmm2, tmm5, tmm6",
                "tdpbf16ps tmm3, tmm5, tmm7",
                options(nostack, nomem, preserves_flags)
            );
        }
        release();
    }
}
