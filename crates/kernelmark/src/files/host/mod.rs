//! Kernels that are host functions: building a shared library that calls one, and loading it.

mod c_caller;
mod compiler;
mod dependencies;
mod library;

pub use compiler::build;
pub use dependencies::stamp;
pub use library::{Built, ERROR, Library};

use super::{Argument, Recipe, ScalarType};
use kernelmark_core::DType;

/// `void (const unsigned long long *words)`: one call. The arguments come as a word for each of
/// [`Recipe::fields`], so one build serves every case.
pub const CALL: &str = "kernelmark_call";
/// `void (int threads, void (*visit)(int, void *), void *data)`: sets OpenMP's thread count, and
/// calls `visit` on each of the threads if there are several.
const ON_THREADS: &str = "kernelmark_on_threads";
/// Defines [`ON_THREADS`] and the macro `KERNELMARK_EXPORT`, in C or C++.
pub const EXPORTS: &str = include_str!("exports.h");

/// The type in which a field's word is read.
pub fn c_type(field: &Argument, recipe: &Recipe) -> &'static str {
    match field {
        Argument::Tensor(index) => match recipe.tensors[*index].dtype {
            DType::F32 => "float *",
            DType::F16 | DType::BF16 => "unsigned short *",
            DType::I32 | DType::U32 => "int *",
            DType::I64 => "long long *",
            _ => "char *",
        },
        Argument::Scalar(scalar) => match scalar.kind {
            ScalarType::I32 => "int",
            ScalarType::U32 => "unsigned",
            ScalarType::I64 => "long long",
            ScalarType::U64 => "unsigned long long",
            ScalarType::F32 => "float",
            ScalarType::F64 => "double",
            ScalarType::Null => "void *",
        },
        Argument::Group(_) | Argument::Stream => "void *",
    }
}
