//! The most that a device can do, and the work that it is asked about.

use serde::{Deserialize, Serialize};

use crate::device::Cache;
use crate::{DType, Precision};

/// The sort of work that a [`Ceiling`] is wanted for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// CPU threads.
    pub threads: usize,
    /// The bytes that one call touches, which decide the memory level.
    pub working_set: u64,
    /// How many of those it writes. Memory is read and written at different rates.
    pub written: u64,
    /// Whether it reads those bytes first.
    pub is_in_place: bool,
    /// The cache state.
    pub cache: Cache,
    /// The type that the arithmetic works on. It is `I8` for 8-bit activations.
    pub dtype: DType,
    /// The lower precision that the kernel declares, which may have faster units of its own.
    pub precision: Option<Precision>,
}

impl Workload {
    /// Work in f32 that only reads.
    pub fn new(threads: usize, working_set: u64, cache: Cache) -> Self {
        let (dtype, precision) = (DType::F32, None);
        Self { threads, working_set, written: 0, is_in_place: false, cache, dtype, precision }
    }
}

/// The measured limits of a device, for one sort of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Ceiling {
    /// Arithmetic.
    pub flops_per_s: f64,
    /// Bandwidth at `level`.
    pub bytes_per_s: f64,
    /// The memory that the working set fits, such as `L2` or `DRAM`.
    pub level: String,
    /// No unit of the device does arithmetic faster than the one measured.
    pub covers_matrix_units: bool,
    /// How many times more the whole device could do, as when one core of many was measured.
    pub headroom: f64,
}

impl Ceiling {
    /// The limits of a whole device, which may have matrix units that are faster still.
    pub fn new(flops_per_s: f64, bytes_per_s: f64, level: impl Into<String>) -> Self {
        Self {
            flops_per_s,
            bytes_per_s,
            level: level.into(),
            covers_matrix_units: false,
            headroom: 1.0,
        }
    }

    /// The least time for the arithmetic and for the traffic of one call, in nanoseconds.
    pub(crate) fn least_ns(&self, flops: u64, bytes: u64) -> (f64, f64) {
        (flops as f64 / self.flops_per_s * 1e9, bytes as f64 / self.bytes_per_s * 1e9)
    }
}

/// The most that one part of a device was seen to do in a second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PeakRate {
    /// The part, such as `f16 matrix units`, `DRAM copy` or `upload`.
    pub name: String,
    /// What is counted: `FLOP`, or `B` for bytes. A copy counts each byte read and each written.
    pub unit: String,
    /// How many in a second.
    pub per_s: f64,
}

impl PeakRate {
    /// A rate of floating-point operations.
    pub fn arithmetic(name: impl Into<String>, flops_per_s: f64) -> Self {
        Self { name: name.into(), unit: "FLOP".to_owned(), per_s: flops_per_s }
    }

    /// A rate of bytes.
    pub fn traffic(name: impl Into<String>, bytes_per_s: f64) -> Self {
        Self { name: name.into(), unit: "B".to_owned(), per_s: bytes_per_s }
    }
}
