//! Compiling CUDA C at run time, with NVRTC or hiprtc.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};

use kernelmark_core::{Error, Result};

use super::ffi::rtc::{NvrtcOnly, Rtc};
use super::ffi::{Handle, Library, Status, output};
use super::vendor::Vendor;

/// CUDA C, and its name in the compiler's messages.
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

/// What a user's source needs beyond its text.
#[derive(Default)]
pub struct Extras<'a> {
    /// Each with its name and its text.
    pub headers: Vec<(&'a str, &'a str)>,
    pub options: Vec<String>,
}

macro_rules! source {
    ($name:literal: $($file:literal),+) => {
        Source {
            name: $name,
            text: concat!($("#line 1 \"", $file, "\"\n", include_str!(concat!("kernels/", $file))),+),
        }
    };
}

pub const OPERATIONS: Source = source!("operations.cu":
    "common.cu", "elementwise.cu", "rows.cu", "tiles.cu", "matmul.cu", "attention.cu",
    "fragments.cu", "matmul_mma.cu", "attention_mma.cu");
pub const PROBES: Source = source!("probes.cu": "common.cu", "probes.cu");
pub const EVICT: Source = source!("evict.cu": "evict.cu");
pub const HOLD: Source = source!("hold.cu": "hold.cu");

pub struct Compiler {
    calls: Rtc,
    /// Present when the card is newer than the compiler, and the driver has to finish the job.
    by_way_of_ptx: Option<NvrtcOnly>,
    pub options: Vec<String>,
    /// Such as `NVRTC 13.0`.
    pub name: String,
}

pub struct Binary {
    pub image: Vec<u8>,
    /// The symbol of each instantiation that was asked for.
    pub symbols: Vec<CString>,
    /// Warnings, and whatever the options asked to hear.
    #[cfg_attr(not(any(test, feature = "files")), expect(dead_code, reason = "`build` shows it"))]
    pub log: String,
}

impl Compiler {
    /// The newest whose code this driver can run on a card of this architecture.
    pub fn find(vendor: Vendor, driver: [c_int; 2], architecture: [c_int; 2]) -> Result<Self> {
        let facts = vendor.facts();
        let found =
            facts.compiler.find(|library| Self::adopt(vendor, &library, driver, architecture));
        let place = format!("no usable {}", facts.compiler_name);
        found.map_err(|error| error.at(place).with_help(facts.compiler_help))
    }

    fn adopt(
        vendor: Vendor,
        library: &Library,
        driver: [c_int; 2],
        architecture: [c_int; 2],
    ) -> Result<Self> {
        let (calls, mut major, mut minor) = (Rtc::load(library)?, 0, 0);
        // SAFETY: it writes two integers.
        unsafe { (calls.version)(&mut major, &mut minor) };
        if vendor == Vendor::Amd {
            // Given no architecture, hiprtc compiles for the thread's device. The version that it
            // reports is that of its interface, so the file names it.
            let options = ["-std=c++17", "-O3"].map(str::to_owned).into();
            return Ok(Self {
                calls,
                by_way_of_ptx: None,
                options,
                name: library.file_name().into(),
            });
        }
        let (name, nvrtc) = (format!("NVRTC {major}.{minor}"), NvrtcOnly::load(library)?);
        if major > driver[0] {
            return Err(Error::unsupported(format!(
                "{name} is too new for a CUDA {}.{} driver",
                driver[0], driver[1]
            )));
        }
        // SAFETY: the second call writes as many integers as the first counted.
        let known = unsafe {
            let count = output(0, |to| (nvrtc.architecture_count)(to)).unwrap_or(0);
            let mut known = vec![0; count.max(0) as usize];
            (nvrtc.architectures)(known.as_mut_ptr());
            known
        };
        let card = 10 * architecture[0] + architecture[1];
        let nearest = known.into_iter().filter(|known| *known <= card).max();
        let nearest =
            nearest.ok_or_else(|| Error::unsupported(format!("{name} has dropped sm_{card}")))?;
        let target =
            if nearest == card { target_of(architecture) } else { format!("compute_{nearest}") };
        let options = vec!["--std=c++17".to_owned(), format!("--gpu-architecture={target}")];
        Ok(Self { calls, by_way_of_ptx: (nearest != card).then_some(nvrtc), options, name })
    }

    /// Compiles the source with these instantiations of its templates, such as `axpy<float>`.
    pub fn compile(&self, source: &Source, instances: &[&str]) -> Result<Binary> {
        const LINES: usize = 20;
        self.compile_with(source, instances, &Extras::default()).map_err(|(status, log)| {
            let lines = log.lines().filter(|line| !line.trim().is_empty()).take(LINES);
            let heading = format!("{} cannot compile {} ({status})", self.name, source.name);
            Error::failed(lines.fold(heading, |message, line| format!("{message}\n{line}")))
                .with_help(
                    "check that the compiler's installation is whole, or try another version",
                )
        })
    }

    /// The error is the status's name, and the log.
    pub fn compile_with(
        &self,
        source: &Source,
        instances: &[&str],
        extras: &Extras,
    ) -> Result<Binary, (String, String)> {
        let (calls, text, name) = (&self.calls, c_string(source.text), c_string(source.name));
        let instances: Vec<CString> = instances.iter().copied().map(c_string).collect();
        let options: Vec<CString> =
            self.options.iter().chain(&extras.options).map(|option| c_string(option)).collect();
        let (names, headers): (Vec<CString>, Vec<CString>) =
            extras.headers.iter().map(|(name, text)| (c_string(name), c_string(text))).unzip();
        let [options, names, headers] = [&options, &names, &headers]
            .map(|all| all.iter().map(|text| text.as_ptr()).collect::<Vec<_>>());
        let list = |all: &[*const c_char]| if all.is_empty() { null() } else { all.as_ptr() };
        // SAFETY: the strings outlive the program, which is used only between its creation and its
        // destruction, and what it owns is copied out before that.
        let (built, log) = unsafe {
            let mut program = output(null_mut(), |to| {
                (calls.create)(
                    to,
                    text.as_ptr(),
                    name.as_ptr(),
                    names.len() as c_int,
                    list(&headers),
                    list(&names),
                )
            })
            .map_err(|status| (self.name_of(status), String::new()))?;
            let built = self.build(program, &instances, &options);
            let log = contents(program, calls.log_size, calls.log).unwrap_or_default();
            (calls.destroy)(&mut program);
            (built, String::from_utf8_lossy(&log).replace('\0', ""))
        };
        let (image, symbols) = built.map_err(|status| (self.name_of(status), log.clone()))?;
        Ok(Binary { image, symbols, log })
    }

    /// # Safety
    /// `program` is live, and `options` point to strings.
    unsafe fn build(
        &self,
        program: Handle,
        instances: &[CString],
        options: &[*const c_char],
    ) -> Result<(Vec<u8>, Vec<CString>), Status> {
        let calls = &self.calls;
        // SAFETY: the caller vouches for the pointers, and a symbol is a string on success.
        unsafe {
            for instance in instances {
                output((), |_| (calls.add_name)(program, instance.as_ptr()))?;
            }
            output((), |_| (calls.compile)(program, options.len() as c_int, options.as_ptr()))?;
            let symbols = instances.iter().map(|instance| {
                output(null(), |to| (calls.symbol)(program, instance.as_ptr(), to))
                    .map(|symbol| CStr::from_ptr(symbol).to_owned())
            });
            let image = match &self.by_way_of_ptx {
                Some(nvrtc) => contents(program, nvrtc.ptx_size, nvrtc.ptx),
                None => contents(program, calls.binary_size, calls.binary),
            };
            Ok((image?, symbols.collect::<Result<_, _>>()?))
        }
    }

    fn name_of(&self, status: Status) -> String {
        // SAFETY: both libraries give a static string for any status.
        unsafe { CStr::from_ptr((self.calls.error_name)(status)) }.to_string_lossy().into_owned()
    }
}

/// What to compile an NVIDIA card's code for. Without the suffix it would lack the instructions that
/// later cards may drop, such as `wgmma`.
pub fn target_of([major, minor]: [c_int; 2]) -> String {
    format!("sm_{major}{minor}{}", if major >= 9 { "a" } else { "" })
}

/// A NUL would end the text early, and means nothing in it.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// # Safety
/// `program` is live, and `read` writes as many bytes as `size` says.
unsafe fn contents(
    program: Handle,
    size: unsafe extern "C" fn(Handle, *mut usize) -> Status,
    read: unsafe extern "C" fn(Handle, *mut c_char) -> Status,
) -> Result<Vec<u8>, Status> {
    // SAFETY: the caller vouches for both. The spare byte is for a NUL that `size` may not count.
    unsafe {
        let mut bytes = vec![0u8; output(0, |to| size(program, to))? + 1];
        output((), |_| read(program, bytes.as_mut_ptr().cast())).map(|()| bytes)
    }
}
