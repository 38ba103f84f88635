//! ggml, loaded at run time. The declarations follow `ggml.h`, `ggml-alloc.h` and `ggml-backend.h`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use kernelmark_core::{Error, Result};

/// Any of its opaque objects.
pub(super) type Handle = *mut c_void;

#[repr(C)]
pub(super) struct InitParams {
    pub mem_size: usize,
    pub mem_buffer: *mut c_void,
    pub no_alloc: bool,
}

/// Declares [`Library`], with a field for each function.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)+) => {
        pub(super) struct Library {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)+
            files: Vec<libloading::Library>,
        }

        impl Library {
            fn of(files: Vec<libloading::Library>) -> Result<Self, &'static str> {
                // SAFETY: the types are those of the headers.
                unsafe {
                    Ok(Self {
                        $($name: find(&files, concat!("ggml_", stringify!($name)))?,)+
                        files,
                    })
                }
            }
        }
    };
}

functions! {
    init(InitParams) -> Handle;
    free(Handle);
    log_set(extern "C" fn(c_int, *const c_char, *mut c_void), *mut c_void);
    tensor_overhead() -> usize;
    graph_overhead() -> usize;
    new_tensor_2d(Handle, c_int, i64, i64) -> Handle;
    mul_mat(Handle, Handle, Handle) -> Handle;
    new_graph(Handle) -> Handle;
    build_forward_expand(Handle, Handle);
    backend_load_all();
    backend_init_by_type(c_int, *const c_char) -> Handle;
    backend_free(Handle);
    backend_get_device(Handle) -> Handle;
    backend_get_default_buffer_type(Handle) -> Handle;
    backend_graph_compute(Handle, Handle) -> c_int;
    backend_dev_backend_reg(Handle) -> Handle;
    backend_dev_supports_op(Handle, Handle) -> bool;
    backend_reg_get_proc_address(Handle, *const c_char) -> *mut c_void;
    backend_buft_name(Handle) -> *const c_char;
    backend_alloc_ctx_tensors_from_buft(Handle, Handle) -> Handle;
    backend_cpu_buffer_from_ptr(*mut c_void, usize) -> Handle;
    backend_buffer_free(Handle);
    backend_tensor_alloc(Handle, Handle, *mut c_void) -> c_int;
    backend_tensor_set(Handle, *const c_void, usize, usize);
}

/// # Safety
/// `F` is the type of the function called `name`.
unsafe fn find<F: Copy>(
    files: &[libloading::Library],
    name: &'static str,
) -> Result<F, &'static str> {
    // SAFETY: the caller vouches for the type, and the files are never unloaded.
    files.iter().find_map(|file| unsafe { file.get::<F>(name) }.ok().map(|it| *it)).ok_or(name)
}

fn open(stem: &str) -> Option<libloading::Library> {
    let suffix = std::env::consts::DLL_SUFFIX;
    let files =
        [format!("lib{stem}{suffix}"), format!("lib{stem}.so.0"), format!("{stem}{suffix}")];
    // SAFETY: loading runs the library's initialisers, which is what the user asked for.
    files.iter().find_map(|file| unsafe { libloading::Library::new(file.as_str()) }.ok())
}

impl Library {
    /// It is never unloaded, since its threads would go on running code that is gone.
    pub fn load() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let loaded = LOADED.get_or_init(|| {
            let main = open("ggml").ok_or("ggml is not installed: libggml could not be loaded")?;
            let files =
                [main].into_iter().chain(["ggml-base", "ggml-cpu"].into_iter().filter_map(open));
            Self::of(files.collect()).map_err(|name| format!("this build of ggml has no {name}"))
        });
        loaded.as_ref().map_err(|cause| {
            Error::unsupported(cause).with_help(
                "build it with -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON, and put its folder on the library path",
            )
        })
    }

    pub fn version(&self) -> String {
        // SAFETY: the type is that of the header, and the string is static and ends in NUL.
        unsafe {
            let version =
                find::<unsafe extern "C" fn() -> *const c_char>(&self.files, "ggml_version");
            version.map_or("ggml".to_owned(), |it| {
                format!("ggml {}", CStr::from_ptr(it()).to_string_lossy())
            })
        }
    }

    /// Whether it says that it was built without AVX2, on a CPU that has it.
    pub fn lacks_avx2(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the type is that of `ggml-cpu.h`.
        return is_x86_feature_detected!("avx2")
            && unsafe {
                find::<unsafe extern "C" fn() -> c_int>(&self.files, "ggml_cpu_has_avx2")
                    .is_ok_and(|has| has() == 0)
            };
        #[cfg(not(target_arch = "x86_64"))]
        false
    }
}

/// By default it prints every level, and so a line for each tensor that it repacks.
extern "C" fn log(level: c_int, text: *const c_char, _: *mut c_void) {
    const WARNING_OR_ERROR: [c_int; 2] = [3, 4];
    if WARNING_OR_ERROR.contains(&level) {
        // SAFETY: its messages end in NUL.
        eprint!("{}", unsafe { CStr::from_ptr(text) }.to_string_lossy());
    }
}

/// Its CPU backend, which holds the thread count and the working memory.
pub(super) struct Backend {
    pub library: &'static Library,
    pub handle: Handle,
    pub device: Handle,
}

impl Backend {
    pub fn new(threads: usize) -> Result<Self> {
        const CPU: c_int = 0;
        let library = Library::load()?;
        // SAFETY: the calls are as the headers describe, and the handles are checked before their use.
        unsafe {
            (library.log_set)(log, null_mut());
            let mut handle = (library.backend_init_by_type)(CPU, null());
            if handle.is_null() {
                // Some builds keep each backend in a file of its own.
                (library.backend_load_all)();
                handle = (library.backend_init_by_type)(CPU, null());
            }
            if handle.is_null() {
                return Err(Error::unsupported("ggml found no CPU backend")
                    .with_help("name its libggml-cpu file in GGML_BACKEND_PATH"));
            }
            let backend = Self { library, handle, device: (library.backend_get_device)(handle) };
            let set = backend
                .extension::<unsafe extern "C" fn(Handle, c_int)>(c"ggml_backend_set_n_threads");
            set.ok_or_else(|| Error::unsupported("this build of ggml has no thread count"))?(
                handle,
                threads as c_int,
            );
            Ok(backend)
        }
    }

    /// # Safety
    /// `F` is the type of the function called `name`.
    unsafe fn extension<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the device is valid, and the caller vouches for the type.
        unsafe {
            let registry = (self.library.backend_dev_backend_reg)(self.device);
            let address = (self.library.backend_reg_get_proc_address)(registry, name.as_ptr());
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }

    /// The plain kind of buffer and those that repack weights, each with its name.
    pub fn buffer_types(&self) -> Vec<(Handle, String)> {
        // SAFETY: the calls are as the headers describe. The list ends in null, and each name in NUL.
        unsafe {
            let extras = self.extension::<unsafe extern "C" fn(Handle) -> *mut Handle>(
                c"ggml_backend_dev_get_extra_bufts",
            );
            let list = extras.map_or(null_mut(), |extras| extras(self.device));
            let extras = (0..).map_while(|at| {
                (!list.is_null()).then(|| *list.add(at)).filter(|it| !it.is_null())
            });
            let name = |kind| {
                CStr::from_ptr((self.library.backend_buft_name)(kind))
                    .to_string_lossy()
                    .into_owned()
            };
            let plain = (self.library.backend_get_default_buffer_type)(self.handle);
            [plain].into_iter().chain(extras).map(|kind| (kind, name(kind))).collect()
        }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // SAFETY: it is ours, and nothing uses it any more.
        unsafe { (self.library.backend_free)(self.handle) };
    }
}
