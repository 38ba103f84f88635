//! The part of running a `.metal` kernel file that needs no Metal: the text to compile, and holding
//! the header's arguments to the kernel's parameters.

pub mod signature;
pub mod source;
#[cfg(test)]
mod tests;
