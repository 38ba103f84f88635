//! A `.c` kernel file, built as a shared library and called through a generated function.

mod caller;
mod compiler;

use std::ffi::c_int;
use std::path::Path;

use kernelmark_core::device::{Binding, Device, Launch};
use kernelmark_core::{Error, Result};

use super::Cpu;
use crate::files::{Argument, Cache, Recipe, Runner};
use crate::platform::Bystanders;

pub(crate) static RUNNER: Runner =
    Runner { build: |_, recipe| compiler::build(&Cache::open()?, recipe).map(drop), prepare };

/// See [`caller`].
type Call = unsafe extern "C" fn(*const u64);
type UseThreads = unsafe extern "C" fn(c_int);

fn prepare<'a>(
    _: &'a dyn Device,
    recipe: &Recipe,
    copies: &[Vec<Binding>],
) -> Result<Box<dyn Launch + 'a>> {
    let cache = Cache::open()?;
    let built = compiler::build(&cache, recipe)?;
    let (call, use_threads) = load(&built.library).map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        let cause = cause.replace(&format!("{}: ", built.library.display()), "");
        Error::failed(format!("{} was built, and cannot be loaded: {cause}", recipe.file.source().name))
            .with_help("define every function that it calls, or name its library in `flags`, as in \"-lopenblas\"")
    })?;
    let words = |copy: &Vec<Binding>| {
        let word = |argument: &Argument| match argument {
            Argument::Tensor(index) => {
                Cpu::address(&copy[*index]).map(|address| address.expose_provenance() as u64)
            }
            Argument::Scalar(scalar) => Some(scalar.bits),
            Argument::Group(_) => None,
        };
        let words: Option<Vec<u64>> =
            recipe.steps.iter().flat_map(|step| &step.args).map(word).collect();
        words.ok_or_else(|| Error::unsupported("a C kernel needs its tensors on the CPU"))
    };
    let mut launch = Calls {
        call,
        use_threads,
        words: copies.iter().map(words).collect::<Result<_>>()?,
        threads: recipe.threads,
        detail: built.description,
        bystanders: Bystanders::default(),
        _tensors: copies.to_vec(),
    };
    launch.resume();
    Ok(Box::new(launch))
}

/// The library is never unloaded, since threads that it started may still be in its code.
fn load(path: &Path) -> Result<(Call, UseThreads), libloading::Error> {
    // SAFETY: running the user's code is the point, and both symbols are those of `caller`.
    unsafe {
        let library = keeping_float_modes(|| libloading::Library::new(path.as_os_str()))?;
        let functions = (*library.get(caller::CALL)?, *library.get(caller::USE_THREADS)?);
        std::mem::forget(library);
        Ok(functions)
    }
}

/// GCC before 13 links `-ffast-math` libraries so that loading one flushes subnormals for the whole
/// thread, which would change the other arm and the reference.
fn keeping_float_modes<T>(load: impl FnOnce() -> T) -> T {
    /// Larger than any system's `fenv_t`.
    type Modes = [u64; 16];
    unsafe extern "C" {
        fn fegetenv(modes: *mut Modes) -> c_int;
        fn fesetenv(modes: *const Modes) -> c_int;
    }
    let mut modes = Modes::default();
    // SAFETY: the buffer holds a `fenv_t`, and the modes put back are those that Rust assumes.
    unsafe {
        fegetenv(&mut modes);
        let loaded = load();
        fesetenv(&modes);
        loaded
    }
}

struct Calls {
    call: Call,
    use_threads: UseThreads,
    /// For each copy, the arguments of every step.
    words: Vec<Vec<u64>>,
    threads: usize,
    detail: String,
    bystanders: Bystanders,
    _tensors: Vec<Vec<Binding>>,
}

impl Launch for Calls {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        let (call, words) = (self.call, self.words[copy].as_ptr());
        // SAFETY: there is a word for each argument, and the tensors are kept. What the kernel does
        // with them is the user's affair, which guards and a worker are there to find out.
        (0..calls).for_each(|_| unsafe { call(words) });
        Ok(())
    }

    fn resume(&mut self) {
        // SAFETY: it passes a positive count to OpenMP, or does nothing.
        unsafe { (self.use_threads)(self.threads as c_int) };
    }

    fn rest(&mut self) {
        self.bystanders.wait(self.threads > 1);
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}
