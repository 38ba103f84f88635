//! The scheme for each format on each instruction set.

use super::WeightFormat as F;
use super::layout::{General, Plain, Q4, Q4K, Q6K, Q8};
use super::method::Scheme;
use super::{floats, int8};
use crate::Isa;
use crate::simd::words::{Words, with_words};

pub(super) fn scheme(isa: Isa, format: F, uses_matrix_units: bool) -> Scheme {
    let scheme = with_words!(isa, |words| of_vectors(words, format));
    if isa == Isa::Avx512 { for_avx512(scheme, format, uses_matrix_units) } else { scheme }
}

/// A format with no layout of its own takes a wider one that holds it exactly.
fn of_vectors<W: Words>(_: W, format: F) -> Scheme {
    match format {
        F::F32 => const { floats::scheme::<W, floats::F32>() },
        F::F16 => const { floats::scheme::<W, floats::F16>() },
        F::Bf16 => const { floats::scheme::<W, floats::Bf16>() },
        F::Q8_0 | F::Q5_0 | F::Iq4Nl => const { int8::scheme::<W, Q8>() },
        F::Q4_0 => const { int8::unpacking_scheme::<W, Q4>() },
        F::Q4K => const { int8::unpacking_scheme::<W, Q4K>() },
        F::Q6K | F::Q3K => const { int8::unpacking_scheme::<W, Q6K>() },
        F::Mxfp4 => const { int8::scheme::<W, Plain<Q8>>() },
        F::Q4_1 | F::Q5_1 | F::Q2K | F::Q5K => const { int8::scheme::<W, General>() },
    }
}

#[cfg(target_arch = "x86_64")]
fn for_avx512(mut scheme: Scheme, format: F, uses_matrix_units: bool) -> Scheme {
    use super::{amx, bf16};
    /// The rows from which the matrix units are faster, for bf16 and for weights to be decoded.
    const ROWS_FOR_BF16: usize = 5;
    const ROWS_TO_DECODE: usize = 40;
    if bf16::is_available() && is_amd() {
        scheme.has_fast_l2 = true;
        // These cores take codes apart on units that do not multiply, so only 6 bits repay unpacking.
        scheme.for_many_rows.take_if(|_| !matches!(format, F::Q6K | F::Q3K));
        // Their dot product does twice the work of an FMA in the same time. Intel's takes four times as long.
        if format == F::Bf16 {
            scheme.for_few_rows = bf16::METHOD;
        }
    }
    let decoding = |method| (ROWS_TO_DECODE, method);
    let on_matrix_units = match format {
        F::F32 | F::F16 => return scheme,
        F::Bf16 => (ROWS_FOR_BF16, amx::METHOD),
        F::Q8_0 | F::Q5_0 | F::Iq4Nl => decoding(amx::decoding::<Q8>()),
        F::Q4_0 => decoding(amx::decoding::<Q4>()),
        F::Q4K => decoding(amx::decoding::<Q4K>()),
        F::Q6K | F::Q3K => decoding(amx::decoding::<Q6K>()),
        F::Mxfp4 => decoding(amx::decoding::<Plain<Q8>>()),
        F::Q4_1 | F::Q5_1 | F::Q2K | F::Q5K => decoding(amx::decoding::<General>()),
    };
    if uses_matrix_units && amx::is_available() {
        scheme.for_many_rows = Some(on_matrix_units);
    }
    scheme
}

#[cfg(target_arch = "x86_64")]
fn is_amd() -> bool {
    static IS_AMD: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *IS_AMD.get_or_init(|| std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth")
}

#[cfg(not(target_arch = "x86_64"))]
fn for_avx512(scheme: Scheme, _: F, _: bool) -> Scheme {
    scheme
}
