//! Every public item of the release, used through `kernelmark::…` with its released types.
//!
//! These modules fail by not compiling. cargo-semver-checks, which `.ci/promises` runs, cannot
//! replace them: it does not follow a re-export into another crate, and does not compare types.

#![allow(dead_code, clippy::too_many_arguments, reason = "the items only have to compile")]

use std::panic::{RefUnwindSafe, UnwindSafe};

/// Calls each associated function of a type with these arguments, and expects this result. `this`
/// stands for `self`, and generic parameters go in square brackets.
macro_rules! methods {
    ($owner:ty; $(
        fn $name:ident $([$($generics:tt)*])? ($($argument:ident: $kind:ty),*) $(-> $result:ty)?;
    )*) => {$(
        const _: () = {
            fn call $(<$($generics)*>)? ($($argument: $kind),*) $(-> $result)? {
                <$owner>::$name($($argument),*)
            }
        };
    )*};
}

/// As `methods`, for the functions of a module.
macro_rules! functions {
    ($module:path; $(
        fn $name:ident $([$($generics:tt)*])? ($($argument:ident: $kind:ty),*) $(-> $result:ty)?;
    )*) => {$(
        const _: () = {
            use $module as module;
            fn call $(<$($generics)*>)? ($($argument: $kind),*) $(-> $result)? {
                module::$name($($argument),*)
            }
        };
    )*};
}

/// Assigns to each field a value of this type.
macro_rules! fields {
    ($owner:ty; $($name:ident: $kind:ty),*) => {$(
        const _: fn(&mut $owner, $kind) = |owner, value| owner.$name = value;
    )*};
}

/// Builds each variant from exactly these parts.
macro_rules! variants {
    ($owner:ident; $($name:ident $(($part:ty))? $({ $($field:ident: $kind:ty),* })?),*) => {$(
        variants!(@one $owner $name $(($part))? $({ $($field: $kind),* })?);
    )*};
    (@one $owner:ident $name:ident) => {
        const _: $owner = $owner::$name;
    };
    (@one $owner:ident $name:ident ($part:ty)) => {
        const _: fn($part) -> $owner = $owner::$name;
    };
    (@one $owner:ident $name:ident { $($field:ident: $kind:ty),* }) => {
        const _: fn($($kind),*) -> $owner = |$($field),*| $owner::$name { $($field),* };
    };
}

/// Requires a type to have these traits.
macro_rules! implements {
    ($owner:ty; $($required:path),*) => {
        const _: () = {
            const fn require<T: $($required +)* ?Sized>() {}
            require::<$owner>()
        };
    };
}

/// Requires two paths to name one type.
macro_rules! same {
    ($one:ty, $other:ty) => {
        const _: fn(std::cell::Cell<Box<$one>>) -> std::cell::Cell<Box<$other>> = |value| value;
    };
}

/// All five traits that the compiler derives from a type's private fields.
trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod graph;
mod implementors;
mod problems;
mod record;
mod running;
#[cfg(feature = "wgpu")]
mod wgpu_31;
