//! BLAS libraries, loaded at run time. The declarations follow `cblas.h`, `blis.h`,
//! `mkl_service.h` and `dnnl.h`, in their builds with 32-bit BLAS integers.

use std::ffi::{CStr, c_char, c_int};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use kernelmark_core::graph::MatMulDims;
use kernelmark_core::{Error, Result};

const ROW_MAJOR: c_int = 101;
const NO_TRANSPOSE: c_int = 111;
const TRANSPOSE: c_int = 112;

/// A library's settings are shared by the whole process, and it does not guard them: OpenBLAS frees
/// its threads' buffers when their count falls, and spells its version into one static string.
static SETTINGS: RwLock<()> = RwLock::new(());

/// Keeps the settings as they are. Any number of threads may compute meanwhile.
pub(super) fn hold_settings() -> RwLockReadGuard<'static, ()> {
    SETTINGS.read().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until no other thread is in a library, and keeps them all out.
fn lock_settings() -> RwLockWriteGuard<'static, ()> {
    SETTINGS.write().unwrap_or_else(PoisonError::into_inner)
}

type Floats = *const f32;
type Sgemm = unsafe extern "C" fn(
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    f32,
    Floats,
    c_int,
    Floats,
    c_int,
    f32,
    *mut f32,
    c_int,
);
type Sgemv = unsafe extern "C" fn(
    c_int,
    c_int,
    c_int,
    c_int,
    f32,
    Floats,
    c_int,
    Floats,
    c_int,
    f32,
    *mut f32,
    c_int,
);
type Saxpy = unsafe extern "C" fn(c_int, f32, Floats, c_int, *mut f32, c_int);
type DnnlSgemm = unsafe extern "C" fn(
    c_char,
    c_char,
    i64,
    i64,
    i64,
    f32,
    Floats,
    i64,
    Floats,
    i64,
    f32,
    *mut f32,
    i64,
) -> c_int;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vendor {
    OpenBlas,
    Blis,
    OneDnn,
    Mkl,
}

impl Vendor {
    pub const ALL: [Self; 4] = [Self::OpenBlas, Self::Blis, Self::OneDnn, Self::Mkl];

    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// The variable by which a user can hold it to older instructions.
    pub fn isa_variable(self) -> &'static str {
        match self {
            Self::OpenBlas => "OPENBLAS_CORETYPE",
            Self::Blis => "BLIS_ARCH_TYPE",
            Self::OneDnn => "ONEDNN_MAX_CPU_ISA",
            Self::Mkl => "MKL_ENABLE_INSTRUCTIONS",
        }
    }

    /// Its name, its file's stem, the major versions to try, and where to get it.
    fn facts(self) -> (&'static str, &'static str, &'static [u32], &'static str) {
        match self {
            Self::OpenBlas => (
                "openblas",
                "openblas",
                &[0],
                "libopenblas0-pthread from Debian or openblas from Homebrew or conda-forge",
            ),
            Self::Blis => {
                ("blis", "blis", &[4, 3], "libblis4-openmp from Debian or blis from conda-forge")
            }
            Self::OneDnn => ("onednn", "dnnl", &[3, 2], "onednn from conda-forge"),
            Self::Mkl => ("mkl", "mkl_rt", &[3, 2], "mkl from PyPI or conda-forge"),
        }
    }

    fn open(self) -> Result<&'static libloading::Library> {
        let (name, stem, versions, package) = self.facts();
        let versioned = versions.iter().map(|version| match std::env::consts::OS {
            "macos" => format!("lib{stem}.{version}.dylib"),
            "windows" => format!("{stem}.{version}.dll"),
            _ => format!("lib{stem}.so.{version}"),
        });
        let suffix = std::env::consts::DLL_SUFFIX;
        let files: Vec<String> =
            versioned.chain([format!("lib{stem}{suffix}"), format!("{stem}{suffix}")]).collect();
        // SAFETY: loading runs the library's initialisers, which is what the user asked for.
        let library = files
            .iter()
            .find_map(|file| unsafe { libloading::Library::new(file.as_str()) }.ok())
            .ok_or_else(|| {
                Error::unsupported(format!(
                    "{name} is not installed: {} could not be loaded",
                    files[0]
                ))
                .with_help(format!("install {package}, and put its folder on the library path"))
            })?;
        // Never unloaded: its threads would go on running code that is gone.
        Ok(Box::leak(Box::new(library)))
    }
}

#[derive(Clone, Copy)]
enum Routines {
    Cblas { sgemm: Sgemm, sgemv: Sgemv, saxpy: Saxpy },
    Dnnl(DnnlSgemm),
}

#[derive(Clone)]
pub(super) struct Library {
    vendor: Vendor,
    handle: &'static libloading::Library,
    routines: Routines,
}

/// # Safety
/// `F` is the type of the function called `name`.
unsafe fn function<F: Copy>(handle: &libloading::Library, name: &str) -> Result<F> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    let symbol = unsafe { handle.get::<F>(name) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|_| Error::unsupported(format!("this build of the library has no {name}")))
}

impl Library {
    pub fn load(vendor: Vendor) -> Result<Self> {
        let handle = vendor.open()?;
        // SAFETY: the types are those of the headers.
        let routines = unsafe {
            match vendor {
                Vendor::OneDnn => Routines::Dnnl(function(handle, "dnnl_sgemm")?),
                _ => Routines::Cblas {
                    sgemm: function(handle, "cblas_sgemm")?,
                    sgemv: function(handle, "cblas_sgemv")?,
                    saxpy: function(handle, "cblas_saxpy")?,
                },
            }
        };
        Ok(Self { vendor, handle, routines })
    }

    /// # Safety
    /// `F` is the type of the function called `name`.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller's promise.
        unsafe { function(self.handle, name) }
    }

    /// A way to set the library's thread count, which all its users in the process share.
    pub fn thread_setter(&self, threads: usize) -> Result<Box<dyn Fn()>> {
        let name = match self.vendor {
            Vendor::OpenBlas => "openblas_set_num_threads",
            Vendor::Blis => "bli_thread_set_num_threads",
            // Found in the OpenMP runtime that oneDNN links.
            Vendor::OneDnn => "omp_set_num_threads",
            Vendor::Mkl => "MKL_Set_Num_Threads",
        };
        // SAFETY: each takes one integer, which is 64 bits wide for BLIS alone, and is called only
        // with the settings locked.
        let set: Box<dyn Fn()> = unsafe {
            if self.vendor == Vendor::Blis {
                let set: unsafe extern "C" fn(i64) = function(self.handle, name)?;
                Box::new(move || set(threads as i64))
            } else {
                let set: unsafe extern "C" fn(c_int) = function(self.handle, name)?;
                Box::new(move || set(threads as c_int))
            }
        };
        Ok(Box::new(move || {
            let _locked = lock_settings();
            set();
        }))
    }

    /// Calls a function that takes nothing, if the library has it.
    ///
    /// # Safety
    /// It returns a `T`.
    unsafe fn query<T>(&self, name: &str) -> Option<T> {
        // SAFETY: the caller vouches for the type.
        unsafe { function::<unsafe extern "C" fn() -> T>(self.handle, name).ok().map(|get| get()) }
    }

    /// The threads that it uses when it is asked for this many. A serial build ignores the request.
    pub fn threads_used(&self, asked: usize) -> Option<usize> {
        self.thread_setter(asked).ok()?();
        // SAFETY: each returns an int. BLIS's may be wider, and then has its 0 or 1 in the low half.
        let used = unsafe {
            match self.vendor {
                Vendor::OpenBlas => self.query::<c_int>("openblas_get_num_threads")?,
                Vendor::Blis => match self.query::<c_int>("bli_info_get_enable_threading")? {
                    0 => 1,
                    _ => return Some(asked),
                },
                Vendor::OneDnn => self.query("omp_get_max_threads")?,
                Vendor::Mkl => self.query("MKL_Get_Max_Threads")?,
            }
        };
        Some((used as usize).clamp(1, asked))
    }

    /// Its own word for the kind of core, or the instructions, that it chose its code for.
    pub fn core_name(&self) -> Option<String> {
        // SAFETY: the types are those of the headers, and the strings are static and end in NUL.
        unsafe {
            let name: *const c_char = match self.vendor {
                Vendor::OpenBlas => self.query("openblas_get_corename")?,
                Vendor::Blis => {
                    type Spell = unsafe extern "C" fn(c_int) -> *const c_char;
                    let spell: Spell = function(self.handle, "bli_arch_string").ok()?;
                    // With BLIS_ARCH_TYPE set, asking before this aborts.
                    self.query::<()>("bli_init")?;
                    spell(self.query("bli_arch_query_id")?)
                }
                // Its values are sets of bits, in which 0x4 stands for AVX2 and 0x20 for AVX-512.
                Vendor::OneDnn => match self.query::<c_int>("dnnl_get_effective_cpu_isa")? {
                    bits if bits & 0x20 != 0 => c"AVX512".as_ptr(),
                    bits if bits & 0x4 != 0 => c"AVX2".as_ptr(),
                    _ => c"AVX".as_ptr(),
                },
                Vendor::Mkl => return std::env::var(self.vendor.isa_variable()).ok(),
            };
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    pub fn version(&self) -> Result<String> {
        let _locked = lock_settings();
        // SAFETY: the types are those of the headers. The strings end in NUL, and the lock keeps
        // other threads from rewriting them. `dnnl_version_t` starts with three ints.
        unsafe {
            let text = |name| -> Result<String> {
                let get: unsafe extern "C" fn() -> *const c_char = function(self.handle, name)?;
                Ok(CStr::from_ptr(get()).to_string_lossy().into_owned())
            };
            Ok(match self.vendor {
                Vendor::OpenBlas => text("openblas_get_config")?,
                Vendor::Blis => format!("BLIS {}", text("bli_info_get_version_str")?),
                Vendor::OneDnn => {
                    let [major, minor, patch] = *function::<
                        unsafe extern "C" fn() -> *const [c_int; 3],
                    >(self.handle, "dnnl_version")?(
                    );
                    format!("oneDNN {major}.{minor}.{patch}")
                }
                Vendor::Mkl => {
                    let mut text = [0u8; 256];
                    function::<unsafe extern "C" fn(*mut u8, c_int)>(
                        self.handle,
                        "MKL_Get_Version_String",
                    )?(text.as_mut_ptr(), 255);
                    String::from_utf8_lossy(&text).trim_end_matches(['\0', ' ']).to_owned()
                }
            })
        }
    }

    /// One product of the batch, by `sgemv` where a side is 1. Every side fits a `c_int`.
    pub fn multiply(&self, dims: &MatMulDims, a: &[f32], b: &[f32], out: &mut [f32]) -> Result<()> {
        assert_eq!(
            [a.len(), b.len(), out.len()],
            [dims.m * dims.k, dims.k * dims.n, dims.m * dims.n]
        );
        let [m, n, k] = [dims.m, dims.n, dims.k].map(|side| side as c_int);
        let (ta, tb) = (dims.transpose_a, dims.transpose_b);
        let ((a_rows, lda), (b_rows, ldb)) =
            (if ta { (k, m) } else { (m, k) }, if tb { (n, k) } else { (k, n) });
        let (a, b, out) = (a.as_ptr(), b.as_ptr(), out.as_mut_ptr());
        let flag = |transposed| if transposed { TRANSPOSE } else { NO_TRANSPOSE };
        // SAFETY: the slices hold exactly the dense matrices that the sizes describe.
        unsafe {
            match self.routines {
                Routines::Cblas { sgemv, .. } if m == 1 => {
                    sgemv(ROW_MAJOR, flag(!tb), b_rows, ldb, 1.0, b, ldb, a, 1, 0.0, out, 1)
                }
                Routines::Cblas { sgemv, .. } if n == 1 => {
                    sgemv(ROW_MAJOR, flag(ta), a_rows, lda, 1.0, a, lda, b, 1, 0.0, out, 1)
                }
                Routines::Cblas { sgemm, .. } => {
                    sgemm(ROW_MAJOR, flag(ta), flag(tb), m, n, k, 1.0, a, lda, b, ldb, 0.0, out, n)
                }
                Routines::Dnnl(sgemm) => {
                    let [ta, tb] =
                        [ta, tb].map(|transposed| if transposed { b'T' } else { b'N' } as c_char);
                    let status = sgemm(
                        ta,
                        tb,
                        m.into(),
                        n.into(),
                        k.into(),
                        1.0,
                        a,
                        lda.into(),
                        b,
                        ldb.into(),
                        0.0,
                        out,
                        n.into(),
                    );
                    if status != 0 {
                        return Err(Error::failed(format!("dnnl_sgemm returned status {status}")));
                    }
                }
            }
        }
        Ok(())
    }

    /// `out += alpha·x`. The length fits a `c_int`.
    pub fn axpy(&self, alpha: f32, x: &[f32], out: &mut [f32]) -> Result<()> {
        let Routines::Cblas { saxpy, .. } = self.routines else {
            return Err(Error::unsupported("onednn has no saxpy"));
        };
        // SAFETY: both slices have at least this length.
        unsafe {
            saxpy(x.len().min(out.len()) as c_int, alpha, x.as_ptr(), 1, out.as_mut_ptr(), 1)
        };
        Ok(())
    }
}
