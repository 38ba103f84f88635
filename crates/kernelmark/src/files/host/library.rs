//! A built kernel, loaded into this process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use kernelmark_core::{Error, Result};

use super::{CALL, ON_THREADS};
use crate::files::Recipe;
use crate::platform::{SharedFile, thread_count};

/// `void (*[])(void)`: a ready library's function for each step.
pub const ENTRIES: &str = "kernelmark_entries";
/// `const char *(void)`: why a GPU's runtime refused the last launches, or null. It may be missing.
pub const ERROR: &str = "kernelmark_error";

/// It is given a thread's number, and the data that was passed with it.
pub type Visit = unsafe extern "C" fn(c_int, *mut c_void);

/// A library that exports [`CALL`].
pub struct Built {
    path: PathBuf,
    image: Vec<u8>,
    /// The user's own library, which it calls into.
    ready: Option<Ready>,
    /// The source's name.
    name: String,
    /// The compiler and its flags.
    pub description: String,
}

struct Ready {
    path: PathBuf,
    /// It is `None` if it is too large to copy for each block of a comparison.
    image: Option<Vec<u8>>,
    symbols: Vec<String>,
}

impl Built {
    pub fn new(path: PathBuf, description: String, recipe: &Recipe) -> Self {
        let source = recipe.file.source();
        let ready = recipe.file.language().is_library().then(|| Ready {
            path: recipe.file.source_path(),
            image: (source.image.len() <= 1 << 20).then(|| source.image.clone()),
            symbols: recipe.steps.iter().map(|step| step.entry.clone()).collect(),
        });
        let image = std::fs::read(&path).unwrap_or_default();
        Self { path, image, ready, name: source.name.clone(), description }
    }

    /// The bytes of the library that holds the kernel, if they are at hand.
    pub fn kernel_image(&self) -> &[u8] {
        self.ready.as_ref().map_or(&self.image, |ready| ready.image.as_deref().unwrap_or_default())
    }

    fn cannot_load(&self, path: &Path, error: libloading::Error) -> Error {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        let (name, cause) = (&self.name, cause.replace(&format!("{}: ", path.display()), ""));
        let (message, help) = match self.ready {
            Some(_) => (
                format!("{name} cannot be loaded: {cause}"),
                "build it for this machine, and put the libraries that it needs on LD_LIBRARY_PATH",
            ),
            None => (
                format!("{name} was built, and cannot be loaded: {cause}"),
                "define every function that it calls, or name its library in `flags`, as in \"-lopenblas\"",
            ),
        };
        Error::failed(message).with_source(error).with_help(help)
    }
}

pub struct Library {
    pub call: unsafe extern "C" fn(*const u64),
    on_threads: unsafe extern "C" fn(c_int, Visit, *mut c_void),
    /// Of a ready library's OpenMP runtime, which `on_threads` cannot reach.
    set_threads: Option<unsafe extern "C" fn(c_int)>,
    error: Option<unsafe extern "C" fn() -> *const c_char>,
    /// An address in the OpenMP runtime that it is linked to, where the system tells.
    pub openmp: Option<usize>,
    handles: ManuallyDrop<Vec<libloading::Library>>,
    /// There are some if this is a copy, which is unloaded when it is dropped.
    copies: Vec<SharedFile>,
    /// The threads of this process before it was loaded, where the system tells.
    threads_before: Option<usize>,
}

impl Library {
    pub fn load(built: &Built) -> Result<Self> {
        Self::load_from(built, &built.path, built.ready.as_ref().map(|ready| &*ready.path))
    }

    fn load_from(built: &Built, path: &Path, ready_path: Option<&Path>) -> Result<Self> {
        let (threads_before, missing) = (thread_count(), |error| built.cannot_load(path, error));
        // SAFETY: running the user's code is the point. Each symbol has the type that the caller's text
        // or OpenMP gives it, and there is a slot for each step.
        unsafe {
            let open = |path: &Path| {
                keeping_float_modes(|| libloading::Library::new(path.as_os_str()))
                    .map_err(|error| built.cannot_load(path, error))
            };
            let mut handles = ManuallyDrop::new(vec![open(path)?]);
            let mut set_threads = None;
            if let Some((ready, path)) = built.ready.as_ref().zip(ready_path) {
                handles.push(open(path)?);
                let slots: *mut *const c_void = *handles[0].get(ENTRIES).map_err(missing)?;
                for (step, symbol) in ready.symbols.iter().enumerate() {
                    *slots.add(step) = *handles[1].get(symbol.as_str()).map_err(|_| {
                        Error::failed(format!("{} exports no function called `{symbol}`", built.name))
                            .with_help("make `entry` a name that `nm -D` lists; in C++ or Rust, export it as extern \"C\"")
                    })?;
                }
                set_threads = handles[1].get("omp_set_num_threads").ok().map(|it| *it);
            }
            let openmp =
                handles.iter().find_map(|it| it.get::<*const c_void>("omp_get_thread_num").ok());
            Ok(Self {
                call: *handles[0].get(CALL).map_err(missing)?,
                on_threads: *handles[0].get(ON_THREADS).map_err(missing)?,
                error: handles[0].get(ERROR).ok().map(|it| *it),
                openmp: openmp.map(|it| it.addr()),
                set_threads,
                handles,
                copies: Vec::new(),
                threads_before,
            })
        }
    }

    /// Loads the same library at another address. There is no copy of a library that may have started
    /// threads, because each copy would start more.
    pub fn load_copy(&self, built: &Built) -> Option<Self> {
        self.has_started_no_thread().then_some(())?;
        let copy = |image: Option<&Vec<u8>>| {
            let file = SharedFile::new().ok()?;
            std::fs::write(file.path(), image?).ok().map(|()| file)
        };
        let ready = built.ready.iter().map(|ready| ready.image.as_ref());
        let copies: Vec<_> =
            [Some(&built.image)].into_iter().chain(ready).map(copy).collect::<Option<_>>()?;
        let mut library =
            Self::load_from(built, copies[0].path(), copies.get(1).map(|it| it.path())).ok()?;
        library.copies = copies;
        Some(library)
    }

    /// See [`ON_THREADS`].
    ///
    /// # Safety
    /// `threads` is positive, and `visit` can take `data` on any thread.
    pub unsafe fn visit_threads(&self, threads: c_int, visit: Visit, data: *mut c_void) {
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            self.set_threads.inspect(|set| set(threads));
            (self.on_threads)(threads, visit, data);
        }
    }

    /// See [`ERROR`].
    pub fn take_error(&self) -> Option<String> {
        // SAFETY: it gives null or a static string.
        unsafe {
            let text = self.error?();
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }

    fn has_started_no_thread(&self) -> bool {
        self.threads_before.is_some() && thread_count() <= self.threads_before
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // The first library is never unloaded, since threads that it started may be in its code.
        if !self.copies.is_empty() && self.has_started_no_thread() {
            // SAFETY: the handles are not used again, and neither are the functions beside them.
            unsafe { ManuallyDrop::drop(&mut self.handles) };
        } else {
            // While the library is loaded, no other may take its file's name.
            std::mem::forget(std::mem::take(&mut self.copies));
        }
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
