//! What a backend implements to run kernel files.

use kernelmark_core::device::{Binding, Device, Launch};
use kernelmark_core::{Error, Result};

use super::Recipe;

/// Each copy binds all of [`Recipe::tensors`], at their sizes.
type Prepare = for<'a> fn(&'a dyn Device, &Recipe, &[Vec<Binding>]) -> Result<Box<dyn Launch + 'a>>;

pub struct Runner {
    /// Compiles into the cache, if the backend keeps one. A search does this on every core at once.
    pub build: fn(&dyn Device, &Recipe) -> Result<()>,
    /// Compiles, holds the arguments to the kernel's own parameters, and binds them.
    pub prepare: Prepare,
    /// Compiles with no device, for the architecture named or a usual one.
    pub inspect: fn(&Recipe, Option<&str>) -> Result<Inspection>,
}

/// What compiling a file has shown.
pub struct Inspection {
    /// The compiler, and what it built for.
    pub compiler: String,
    /// Each kernel's name, and what it uses.
    pub kernels: Vec<(String, String)>,
    /// The compiler's own words.
    pub warnings: String,
}

impl Runner {
    /// For a language that is compiled only as it is prepared.
    pub const fn on_the_device(prepare: Prepare) -> Self {
        Self { build: |_, _| Ok(()), prepare, inspect: |_, _| Err(needs_its_device()) }
    }
}

pub fn needs_its_device() -> Error {
    Error::unsupported("this kind of file is compiled only as it runs, on its device")
        .with_help("use `kernelmark check`")
}

/// Refuses an architecture for a language that is not built for one.
pub fn ensure_no_architecture(architecture: Option<&str>) -> Result<()> {
    let refusal = Error::invalid("--arch is for CUDA and HIP files");
    architecture.map_or(Ok(()), |_| Err(refusal.with_help("leave it out")))
}

/// The part of a compiler's log that is worth showing, with a line break before each line.
pub fn excerpt(log: &str) -> String {
    const LINES: usize = 20;
    const WIDTH: usize = 300;
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    // Warnings must not crowd the first error out.
    let first_error = lines.iter().position(|line| line.contains("error")).unwrap_or(0);
    let shown = lines.iter().skip(if lines.len() > LINES { first_error } else { 0 }).take(LINES);
    shown.flat_map(|line| ['\n'].into_iter().chain(line.chars().take(WIDTH))).collect()
}

/// The error for a source that a compiler refused, with a remedy if the header can hold one.
pub fn does_not_compile(name: &str, log: &str) -> Error {
    let shown = excerpt(log);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| shown.contains(phrase));
    let error = Error::failed(format!("{name} does not compile{shown}"));
    if says(&["No such file", "file not found", "open source file"]) {
        error.with_help(
            "name the folder that holds that file, from the source's own, as in flags = [\"-I../include\"]",
        )
    } else if says(&["is undefined", "undeclared", "was not declared", "no definition in scope"]) {
        error.with_help(
            "if its project sets that name from outside, give it a value in the header, as in defines.NAME = 64",
        )
    } else {
        error
    }
}
