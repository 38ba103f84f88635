//! The vendors' C interfaces, as tables of functions that are looked up at run time.
//!
//! Where two names are given, the first is NVIDIA's and the second AMD's. The tests hold every
//! name, type and number here to the vendors' headers and libraries.

use std::ffi::{CStr, c_char, c_int, c_void};

/// Any of the opaque pointers: a context, stream, event, module, graph or program.
pub type Handle = *mut c_void;
/// Zero is success in all of these libraries.
pub type Status = c_int;

macro_rules! functions {
    ($(#[$doc:meta])* $table:ident {
        $($field:ident($($argument:ty),*) $(-> $result:ty)? = $($symbol:literal)|+;)+
    }) => {
        $(#[$doc])*
        pub struct $table {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> returned!($($result)?),)+
        }

        impl $table {
            pub fn load(library: &super::Library) -> kernelmark_core::Result<Self> {
                // SAFETY: each field has the type that the vendor's header gives its symbol.
                unsafe { Ok(Self { $($field: library.function(&[$($symbol),+])?,)+ }) }
            }

            #[cfg(test)]
            pub fn signatures() -> Vec<super::Signature> {
                use crate::backends::cuda::tests::CType;
                vec![$((
                    &[$($symbol),+],
                    vec![<returned!($($result)?)>::code(), $(<$argument>::code()),*],
                ),)+]
            }
        }
    };
}

macro_rules! returned {
    () => {
        super::Status
    };
    ($result:ty) => {
        $result
    };
}

macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:literal, $($spelling:literal)|+;)+) => {
        $($(#[$doc])* pub const $name: $type = $value;)+

        #[cfg(test)]
        pub const CONSTANTS: &[super::Constant] = &[$((&[$($spelling),+], $value),)+];
    };
}

pub mod cublas;
pub mod driver;
#[cfg(feature = "files")]
pub mod function;
mod library;
pub mod nvml;
pub mod rocm_smi;
pub mod rtc;

pub use library::{Library, LibraryName};

/// A function's names, and the codes of its result and arguments.
#[cfg(test)]
pub type Signature = (&'static [&'static str], Vec<String>);
/// A number's spellings in C, and its value.
#[cfg(test)]
pub type Constant = (&'static [&'static str], i64);

/// The text that `fill` writes into a buffer of the given length, if it succeeds.
pub fn text(fill: impl FnOnce(*mut c_char, c_int) -> Status) -> Result<String, Status> {
    let mut bytes = [0u8; 256];
    match fill(bytes.as_mut_ptr().cast(), bytes.len() as c_int - 1) {
        0 => Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into()),
        status => Err(status),
    }
}

/// The value that `fill` writes over `value`, if it succeeds.
pub fn output<T>(mut value: T, fill: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
    match fill(&raw mut value) {
        0 => Ok(value),
        status => Err(status),
    }
}
