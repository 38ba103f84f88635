//! The crate's one error type, and the length checks that raise it.

use std::fmt;

use crate::Isa;

/// Why a call was refused. A refused call has written nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A length or a dimension disagrees with the other arguments.
    Mismatch {
        /// Which one, such as `the length of gamma`.
        what: &'static str,
        /// What the other arguments call for.
        expected: usize,
        /// What was passed.
        actual: usize,
    },
    /// The sizes describe no valid problem, for the reason given.
    InvalidShape(&'static str),
    /// This CPU lacks the instruction set.
    UnavailableIsa(Isa),
    /// No instruction set has this name.
    UnknownIsa(String),
    /// The weights were packed by an engine with another instruction set, named here.
    PackedFor(Isa),
    /// The engine's threads could not be started, for the reason given.
    Threads(String),
    /// So many bytes could not be allocated.
    OutOfMemory(usize),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mismatch { what, expected, actual } => {
                write!(f, "{what} is {actual}, but should be {expected}")
            }
            Self::InvalidShape(reason) => f.write_str(reason),
            Self::UnavailableIsa(isa) => {
                write!(f, "this CPU lacks {isa}; it has {}", names(Isa::available()))
            }
            Self::UnknownIsa(name) => write!(
                f,
                "unknown instruction set `{name}`; choose from {}",
                names(Isa::ALL.into_iter())
            ),
            Self::PackedFor(isa) => {
                write!(f, "the weights were packed for {isa}; pack them with this engine")
            }
            Self::OutOfMemory(bytes) => write!(f, "cannot allocate {bytes} bytes"),
            Self::Threads(reason) => write!(f, "cannot start the threads: {reason}"),
        }
    }
}

impl std::error::Error for Error {}

fn names(isas: impl Iterator<Item = Isa>) -> String {
    isas.map(Isa::name).collect::<Vec<_>>().join(", ")
}

#[inline]
pub(crate) fn expect(what: &'static str, actual: usize, expected: usize) -> Result<(), Error> {
    if actual == expected { Ok(()) } else { Err(Error::Mismatch { what, expected, actual }) }
}

pub(crate) const OVERFLOW: Error = Error::InvalidShape("the sizes overflow the address space");

#[inline]
pub(crate) fn product(sizes: &[usize]) -> Result<usize, Error> {
    sizes.iter().try_fold(1_usize, |total, &size| total.checked_mul(size)).ok_or(OVERFLOW)
}

/// How many rows of `cols` floats `len` floats make.
#[inline]
pub(crate) fn whole_rows(len: usize, cols: usize) -> Result<usize, Error> {
    match len {
        0 => Ok(0),
        _ if len == cols => Ok(1),
        _ if len.is_multiple_of(cols) => Ok(len / cols),
        _ => Err(Error::InvalidShape("the input is not a whole number of rows")),
    }
}
