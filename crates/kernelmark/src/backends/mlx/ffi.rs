//! mlx-c 0.7, as a table of functions that are looked up at run time, and its errors as values.

use std::cell::RefCell;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::error::Error as _;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;

use kernelmark_core::{Error, Result};
use libloading::Library;

/// Names the library's file.
const VARIABLE: &str = "KERNELMARK_MLX";
/// The MLX that mlx-c 0.7 was released for. Arguments come and go between releases of mlx-c, which
/// does not tell its own version.
const OLDEST: [u32; 3] = [0, 32, 2];
const HELP: &str =
    "kernelmark's scripts/install-mlx builds mlx-c 0.7; set KERNELMARK_MLX to the library's path";

/// Any of the library's objects: each is a struct of one pointer, which is null while it is empty.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Handle(pub *mut c_void);

pub const EMPTY: Handle = Handle(null_mut());
pub const CPU: c_int = 0;
pub const GPU: c_int = 1;
pub const UINT32: c_int = 3;
pub const FLOAT16: c_int = 9;
pub const FLOAT32: c_int = 10;
pub const BFLOAT16: c_int = 12;

/// Where a function puts the object that it makes.
type Made = *mut Handle;
pub type Free = unsafe extern "C" fn(Handle) -> c_int;
pub type Unary = unsafe extern "C" fn(Made, Handle, Handle) -> c_int;
pub type Binary = unsafe extern "C" fn(Made, Handle, Handle, Handle) -> c_int;
type Handler = unsafe extern "C" fn(*const c_char, *mut c_void);
type Body = unsafe extern "C" fn(Made, Handle, *mut c_void) -> c_int;
type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)+) => {
        /// Each field is the function of that name after `mlx_`.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)+
        }

        impl Api {
            fn bind(library: &Library) -> Result<Self, &'static str> {
                Ok(Self { $($name: {
                    let symbol = concat!("mlx_", stringify!($name));
                    // SAFETY: the field has the type that the header gives the symbol, and the
                    // library is never unloaded.
                    *unsafe { library.get(symbol) }.map_err(|_| symbol)?
                },)+ })
            }
        }
    };
}

functions! {
    set_error_handler(Handler, *mut c_void, Destructor) -> ();
    version(Made) -> c_int;
    string_data(Handle) -> *const c_char;
    string_free(Handle) -> c_int;

    device_count(*mut c_int, c_int) -> c_int;
    device_new_type(c_int, c_int) -> Handle;
    device_free(Handle) -> c_int;
    device_info_get(Made, Handle) -> c_int;
    device_info_get_string(*mut *const c_char, Handle, *const c_char) -> c_int;
    device_info_free(Handle) -> c_int;
    get_default_stream(Made, Handle) -> c_int;
    synchronize(Handle) -> c_int;
    stream_free(Handle) -> c_int;

    array_set(Made, Handle) -> c_int;
    array_set_float32(Made, f32) -> c_int;
    array_data_uint8(Handle) -> *const u8;
    array_nbytes(Handle) -> usize;
    array_free(Handle) -> c_int;
    vector_array_set_data(Made, *const Handle, usize) -> c_int;
    vector_array_size(Handle) -> usize;
    vector_array_get(Made, Handle, usize) -> c_int;
    vector_array_free(Handle) -> c_int;
    eval(Handle) -> c_int;
    async_eval(Handle) -> c_int;

    closure_new_func_payload(Body, *mut c_void, Destructor) -> Handle;
    closure_apply(Made, Handle, Handle) -> c_int;
    closure_free(Handle) -> c_int;
    compile(Made, Handle, bool) -> c_int;

    zeros(Made, *const c_int, usize, c_int, Handle) -> c_int;
    slice(Made, Handle, *const c_int, usize, *const c_int, usize, *const c_int, usize, Handle) -> c_int;
    view(Made, Handle, c_int, Handle) -> c_int;
    astype(Made, Handle, c_int, Handle) -> c_int;
    reshape(Made, Handle, *const c_int, usize, Handle) -> c_int;
    swapaxes(Made, Handle, c_int, c_int, Handle) -> c_int;
    contiguous(Made, Handle, bool, Handle) -> c_int;
    add(Made, Handle, Handle, Handle) -> c_int;
    multiply(Made, Handle, Handle, Handle) -> c_int;
    maximum(Made, Handle, Handle, Handle) -> c_int;
    matmul(Made, Handle, Handle, Handle) -> c_int;
    addmm(Made, Handle, Handle, Handle, f32, f32, Handle) -> c_int;
    erf(Made, Handle, Handle) -> c_int;
    sigmoid(Made, Handle, Handle) -> c_int;
    softmax_axis(Made, Handle, c_int, bool, Handle) -> c_int;
    fast_layer_norm(Made, Handle, Handle, Handle, f32, Handle) -> c_int;
    fast_rms_norm(Made, Handle, Handle, f32, Handle) -> c_int;
    fast_scaled_dot_product_attention(
        Made, Handle, Handle, Handle, f32, *const c_char, Handle, Handle, bool, Handle
    ) -> c_int;
}

thread_local! {
    /// The library calls the handler on the thread whose call failed, before that call returns.
    static LAST_ERROR: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Stands in for the library's own handler, which ends the process.
unsafe extern "C" fn keep_error(message: *const c_char, _: *mut c_void) {
    // SAFETY: the library passes a string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    // What follows is a place in the source of mlx-c.
    let cause = message.rsplit_once(" at ").map_or(&*message, |parts| parts.0);
    _ = LAST_ERROR.try_with(|last| last.replace(cause.to_owned()));
}

/// The result of a call that returned `status`.
pub fn checked(status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    let cause = LAST_ERROR.take();
    Err(match cause.contains("malloc]") {
        true => Error::unsupported(format!("MLX is out of memory: {cause}"))
            .with_help("use smaller sizes"),
        false => Error::failed(format!("MLX reported an error: {cause}"))
            .with_help("try the kernel `unfused`, which MLX does not compile, or another version"),
    })
}

/// An object of the library's, freed with its owner.
pub struct Owned {
    pub handle: Handle,
    free: Free,
}

impl Owned {
    /// # Safety
    /// `free` is the function for what `make` writes over an empty handle.
    pub unsafe fn new(free: Free, make: impl FnOnce(Made) -> c_int) -> Result<Self> {
        let mut owned = Self { handle: EMPTY, free };
        checked(make(&raw mut owned.handle)).map(|()| owned)
    }

    /// # Safety
    /// `free` is the function for `handle`, which a constructor has just returned.
    pub unsafe fn adopt(free: Free, handle: Handle) -> Result<Self> {
        checked(handle.0.is_null().into()).map(|()| Self { handle, free })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner, and an empty one may be freed too.
        unsafe { (self.free)(self.handle) };
    }
}

impl Api {
    /// Loads the library, once in a process.
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Api>> = OnceLock::new();
        let load = || Self::load().map_err(|cause| Error::unsupported(cause).with_help(HELP));
        LOADED.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    fn load() -> Result<Self, String> {
        let api = Self::bind(Box::leak(Box::new(open()?)))
            .map_err(|symbol| format!("the library is not mlx-c 0.7: it has no {symbol}"))?;
        // SAFETY: the handler takes no data, and lives as long as the process.
        unsafe { (api.set_error_handler)(keep_error, null_mut(), None) };
        let version = api.version().map_err(|error| error.message().to_owned())?;
        if is_too_old(&version) {
            let oldest = OLDEST.map(|part| part.to_string()).join(".");
            return Err(format!("MLX {version} is older than {oldest}"));
        }
        Ok(api)
    }

    pub fn version(&self) -> Result<String> {
        // SAFETY: the call makes a string, whose text lasts until it is freed.
        unsafe {
            let text = Owned::new(self.string_free, |to| (self.version)(to))?;
            Ok(CStr::from_ptr((self.string_data)(text.handle)).to_string_lossy().into_owned())
        }
    }
}

fn is_too_old(version: &str) -> bool {
    let parts: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    parts[..] < OLDEST[..]
}

fn open() -> Result<Library, String> {
    // SAFETY: the file is MLX's library, whose initialisers are sound on any thread.
    let open = |path: &PathBuf| unsafe { Library::new(path.as_os_str()) };
    let file = format!("{DLL_PREFIX}mlxc{DLL_SUFFIX}");
    let named = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    let conda = std::env::var_os("CONDA_PREFIX").map(PathBuf::from);
    let prefixes = conda.into_iter().chain(["/opt/homebrew", "/usr/local"].map(PathBuf::from));
    let mut usual = prefixes.map(|prefix| prefix.join("lib").join(&file));
    let path = match named {
        Some(folder) if folder.is_dir() => folder.join(&file),
        // A bare name would be looked for on the loader's path.
        Some(path) => std::path::absolute(&path).unwrap_or(path),
        None => match open(&PathBuf::from(&file)) {
            Ok(library) => return Ok(library),
            Err(_) => (usual.find(|path| path.is_absolute() && path.exists()))
                .ok_or_else(|| format!("cannot find {file}"))?,
        },
    };
    open(&path).map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        format!("cannot load mlx-c: {cause}")
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_compared_as_numbers() {
        let verdicts = ["0.9.0", "0.32.1", "", "0.32.2", "0.32.2.dev1+a", "0.100.0", "1.0.0"];
        assert_eq!(verdicts.map(super::is_too_old), [true, true, true, false, false, false, false]);
    }
}
