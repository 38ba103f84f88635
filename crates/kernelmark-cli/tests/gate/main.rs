//! `compare --rev` and `--builds`, with the real Cargo and git, on scratch projects.
//!
//! Building kernelmark for each project would take minutes. So a project's bench is a few lines
//! that work out a name and an amount of work, and then run this program, which is the real bench.

#![cfg(unix)]

mod building;
mod project;
mod starting;
mod submodules;
mod unpaired;
