//! The items at the root of the library that describe a problem, its options and its errors.

use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use kernelmark::{
    BenchOptions, BenchmarkPattern, Cache, Case, CompareOptions, DType, Error, ErrorKind, Graph,
    Measurement, Operation, Precision, Problem, Result, Role, Tensor, TensorSpec, Tier, Timing,
    ToProblem,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::AutoTraits;

fields! { BenchOptions;
    warmup: Duration, warmup_runs: Option<usize>, rep: Duration, min_reps: usize, max_reps: usize,
    cache: Option<Cache>, timing: Option<Timing>, kernel: String, threads: usize, seed: u64
}
implements! { BenchOptions;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}
methods! { BenchOptions;
    fn warmup(this: BenchOptions, warmup: Duration) -> BenchOptions;
    fn warmup_runs(this: BenchOptions, runs: usize) -> BenchOptions;
    fn rep(this: BenchOptions, rep: Duration) -> BenchOptions;
    fn reps(this: BenchOptions, min_reps: usize, max_reps: usize) -> BenchOptions;
    fn runs(this: BenchOptions, runs: usize) -> BenchOptions;
    fn clear_cache(this: BenchOptions, clear: bool) -> BenchOptions;
    fn timing(this: BenchOptions, timing: Timing) -> BenchOptions;
    fn kernel(this: BenchOptions, name: impl Into<String>) -> BenchOptions;
    fn threads(this: BenchOptions, threads: usize) -> BenchOptions;
    fn seed(this: BenchOptions, seed: u64) -> BenchOptions;
}

methods! { dyn BenchmarkPattern;
    fn name(this: &dyn BenchmarkPattern) -> &str;
    fn tier(this: &dyn BenchmarkPattern) -> Tier;
    fn graph(this: &dyn BenchmarkPattern) -> Result<Graph>;
    fn sizes(this: &dyn BenchmarkPattern) -> Vec<(&str, usize)>;
    fn inputs(this: &dyn BenchmarkPattern) -> Vec<(&str, Tensor)>;
    fn parameters(this: &dyn BenchmarkPattern) -> Vec<(&str, Tensor)>;
}

implements! { Case; AutoTraits, Clone, Debug, Display, FromStr<Err = Error>, ToProblem }

fields! { CompareOptions;
    warmup: Duration, time: Duration, margin: f64, fail_slower: Option<f64>, width: Option<f64>,
    pairs: Option<usize>, alternate: bool, cache: Option<Cache>, family: usize
}
implements! { CompareOptions;
    AutoTraits, Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize
}
methods! { CompareOptions;
    fn warmup(this: CompareOptions, warmup: Duration) -> CompareOptions;
    fn time(this: CompareOptions, time: Duration) -> CompareOptions;
    fn margin(this: CompareOptions, margin: f64) -> CompareOptions;
    fn fail_slower(this: CompareOptions, fraction: f64) -> CompareOptions;
    fn width(this: CompareOptions, fraction: f64) -> CompareOptions;
    fn pairs(this: CompareOptions, pairs: usize) -> CompareOptions;
    fn alternate(this: CompareOptions, alternate: bool) -> CompareOptions;
    fn clear_cache(this: CompareOptions, clear: bool) -> CompareOptions;
}

variants! { DType; F32, F16, BF16, I8, U8, I32, U32, I64 }
implements! { DType;
    AutoTraits, Clone, Copy, Debug, Default, DeserializeOwned, Display, Eq, FromStr<Err = Error>,
    Hash, PartialEq, Serialize
}
methods! { DType;
    fn name(this: DType) -> &'static str;
    fn size(this: DType) -> usize;
    fn integer_range(this: DType) -> Option<(i64, i64)>;
    fn is_integer(this: DType) -> bool;
    fn round(this: DType, value: f32) -> f32;
}

implements! { Error;
    AutoTraits, Clone, Debug, DeserializeOwned, Display, PartialEq, Serialize, std::error::Error
}
methods! { Error;
    fn new(kind: ErrorKind, message: impl Into<String>) -> Error;
    fn invalid(message: impl Into<String>) -> Error;
    fn unsupported(message: impl Into<String>) -> Error;
    fn failed(message: impl Into<String>) -> Error;
    fn with_help(this: Error, help: impl Into<String>) -> Error;
    fn at(this: Error, place: impl Display) -> Error;
    fn kind(this: &Error) -> ErrorKind;
    fn message(this: &Error) -> &str;
    fn help(this: &Error) -> Option<&str>;
}

variants! { ErrorKind; Invalid, Unsupported, Wrong, Suspect, Failed, Crashed, Timeout }
implements! { ErrorKind;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Eq, PartialEq, Serialize
}

implements! { Measurement; AutoTraits, Clone, Debug, Display, PartialEq }
methods! { Measurement;
    fn new(samples_ns: Vec<f64>) -> Option<Measurement>;
    fn samples_ns(this: &Measurement) -> &[f64];
    fn min_ns(this: &Measurement) -> f64;
    fn max_ns(this: &Measurement) -> f64;
    fn mean_ns(this: &Measurement) -> f64;
    fn median_ns(this: &Measurement) -> f64;
    fn quantile_ns(this: &Measurement, q: f64) -> f64;
    fn quantiles_ns[const N: usize](this: &Measurement, quantiles: [f64; N]) -> [f64; N];
    fn spread(this: &Measurement) -> f64;
    fn warnings(this: &Measurement) -> &[String];
}

implements! { Operation; Send, Sync, Unpin, Clone, ToProblem }
methods! { Operation;
    fn new(name: impl Into<String>) -> Operation;
    fn size(this: Operation, key: &str, value: usize) -> Operation;
    fn input(this: Operation, name: &str, shape: impl Into<Vec<usize>>) -> Operation;
    fn parameter(this: Operation, name: &str, shape: impl Into<Vec<usize>>) -> Operation;
    fn output(this: Operation, shape: impl Into<Vec<usize>>) -> Operation;
    fn in_place(this: Operation, shape: impl Into<Vec<usize>>) -> Operation;
    fn range(this: Operation, low: f32, high: f32) -> Operation;
    fn flops(this: Operation, flops: usize) -> Operation;
    fn bytes(this: Operation, bytes: usize) -> Operation;
    fn reference(
        this: Operation, reference: impl Fn(&[&[f64]], &mut [f64]) + Send + Sync + 'static
    ) -> Operation;
}

variants! { Precision; Tf32, F16, Bf16, Relative(f64) }
implements! { Precision; AutoTraits, Clone, Copy, Debug, Display, FromStr<Err = Error>, PartialEq }

implements! { Problem; Send, Sync, Unpin, Clone, ToProblem }
methods! { Problem;
    fn name(this: &Problem) -> &str;
    fn pattern(this: &Problem) -> &str;
    fn size(this: &Problem, key: &str) -> Option<usize>;
    fn number(this: &Problem, key: &str) -> Option<f64>;
    fn tensors(this: &Problem) -> &[TensorSpec];
    fn graph(this: &Problem) -> Option<&Graph>;
    fn dtype(this: &Problem) -> DType;
    fn bind(this: &mut Problem, name: &str, tensor: Tensor) -> Result<()>;
    fn expect(this: &mut Problem, name: &str, tensor: Tensor) -> Result<()>;
}

same!(Result<u8>, std::result::Result<u8, Error>);
same!(Result<u8, String>, std::result::Result<u8, String>);

variants! { Role; Input, Parameter, Output, InOut, Scratch }
implements! { Role; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }
methods! { Role;
    fn is_written(this: Role) -> bool;
}

implements! { Tensor; AutoTraits, Clone, Debug, PartialEq }
methods! { Tensor;
    fn new(shape: impl Into<Vec<usize>>, values: Vec<f32>) -> Result<Tensor>;
    fn from_bytes(shape: impl Into<Vec<usize>>, dtype: DType, bytes: &[u8]) -> Result<Tensor>;
    fn into_dtype(this: Tensor, dtype: DType) -> Tensor;
    fn shape(this: &Tensor) -> &[usize];
    fn dtype(this: &Tensor) -> DType;
    fn values(this: &Tensor) -> &[f32];
    fn integers(this: &Tensor) -> Option<&[i64]>;
    fn bytes(this: &Tensor) -> Cow<'_, [u8]>;
}

fields! { TensorSpec; name: String, shape: Vec<usize>, dtype: DType, role: Role, range: (f32, f32) }
implements! { TensorSpec; AutoTraits, Clone, Debug, PartialEq }
methods! { TensorSpec;
    fn new(name: &str, shape: Vec<usize>, dtype: DType, role: Role) -> TensorSpec;
    fn elements(this: &TensorSpec) -> usize;
    fn bytes(this: &TensorSpec) -> usize;
}

variants! { Tier; L1, L2 }
implements! { Tier;
    AutoTraits, Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = Error>, Hash,
    PartialEq, Serialize
}
methods! { Tier;
    fn name(this: Tier) -> &'static str;
}

methods! { dyn ToProblem;
    fn case(this: &dyn ToProblem) -> String;
    fn to_problem(this: &dyn ToProblem) -> Result<Problem>;
}
