//! Every symbol, signature and constant in `ffi`, against the vendors' libraries and headers.

use std::ffi::c_void;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use super::toolkits;
use crate::backends::cuda::ffi::{Constant, Signature, cublas, driver, nvml, rocm_smi, rtc};

/// How a type is passed: its size, with `f` before a float and `*` before what a pointer points
/// to. An opaque pointer is just eight bytes.
pub trait CType {
    fn code() -> String;
}

macro_rules! codes {
    ($($type:ty: $code:literal),+) => {
        $(impl CType for $type { fn code() -> String { $code.to_owned() } })+
    };
}

codes!(c_void: "", i8: "1", u8: "1", i32: "4", u32: "4", i64: "8", u64: "8", usize: "8", f32: "f4");

impl<T: CType> CType for *const T {
    fn code() -> String {
        match T::code() {
            opaque if opaque.is_empty() => "8".to_owned(),
            pointee => format!("*{pointee}"),
        }
    }
}

impl<T: CType> CType for *mut T {
    fn code() -> String {
        <*const T>::code()
    }
}

/// The same codes, as the C++ compiler works them out.
const CODES_IN_CPP: &str = r#"
#include <cstddef>
#include <iostream>
#include <string>
#include <type_traits>
template <class T> std::string code() {
    using Pointee = std::remove_pointer_t<T>;
    if constexpr (!std::is_pointer_v<T>)
        return (std::is_floating_point_v<T> ? "f" : "") + std::to_string(sizeof(T));
    else if constexpr (std::is_void_v<Pointee> || std::is_class_v<Pointee>) return "8";
    else return "*" + code<Pointee>();
}
template <class... Arguments, class Call> void show(const char* name, void (*)(Arguments...), Call) {
    std::cout << name << " " << code<std::invoke_result_t<Call, Arguments...>>();
    ((std::cout << " " << code<Arguments>()), ...);
    std::cout << "\n";
}
"#;

fn signatures() -> Vec<Signature> {
    [
        driver::Common::signatures(),
        driver::GraphUpload::signatures(),
        driver::CudaOnly::signatures(),
        driver::HipOnly::signatures(),
        #[cfg(feature = "files")]
        {
            use crate::backends::cuda::ffi::function::*;
            let of_kernels =
                [Attributes::signatures(), SetAttribute::signatures(), Parameters::signatures()];
            [
                of_kernels,
                [Variables::signatures(), StreamWaits::signatures(), Clusters::signatures()],
            ]
            .concat()
            .concat()
        },
        rtc::Rtc::signatures(),
        rtc::NvrtcOnly::signatures(),
        cublas::Cublas::signatures(),
        nvml::Nvml::signatures(),
        nvml::Fields::signatures(),
        nvml::Temperature::signatures(),
        nvml::Throttling::signatures(),
        rocm_smi::RocmSmi::signatures(),
        rocm_smi::Power::signatures(),
    ]
    .concat()
}

fn constants() -> Vec<Constant> {
    [
        driver::CONSTANTS,
        #[cfg(feature = "files")]
        crate::backends::cuda::ffi::function::CONSTANTS,
        cublas::CONSTANTS,
        nvml::CONSTANTS,
        rocm_smi::CONSTANTS,
    ]
    .concat()
}

fn is_amds(name: &str) -> bool {
    name.to_lowercase().starts_with("hip") || name.to_lowercase().contains("rsmi_")
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Has a C++ program print what the headers say of each name, beside what `ffi` says.
fn check_headers(toolkits: &Path, amd: bool, headers: &str, folders: &[&str]) {
    let work = tempfile::tempdir().unwrap();
    let (source, program) =
        (work.path().join("declarations.cpp"), work.path().join("declarations"));
    let compile = |text: &str, arguments: &[&std::ffi::OsStr]| {
        std::fs::write(&source, text).unwrap();
        let includes =
            folders.iter().map(|folder| format!("-I{}", toolkits.join(folder).display()));
        stdout_of(
            Command::new("g++")
                .args(["-std=c++17", "-w"])
                .args(includes)
                .arg(&source)
                .args(arguments),
        )
    };
    let declared = compile(headers, &["-E".as_ref(), "-P".as_ref()]);
    let (mut main, mut ours) = (String::new(), String::new());
    for (names, codes) in signatures() {
        for name in names.iter().filter(|name| is_amds(name) == amd) {
            // The first declaration is the C one. Later ones are overloads for C++.
            let pattern = regex_lite::Regex::new(&format!(r"\b{name}\s*(\([^)]*\))")).unwrap();
            let found =
                pattern.captures(&declared).unwrap_or_else(|| panic!("no header has {name}"));
            let parameters = found[1].replace("= __null", "");
            let call = format!("[](auto... a) -> decltype({name}(a...)) {{ return {{}}; }}");
            writeln!(main, "show(\"{name}\", (void (*){parameters}) nullptr, {call});").unwrap();
            writeln!(ours, "{name} {}", codes.join(" ")).unwrap();
        }
    }
    for (spellings, value) in constants() {
        for spelling in spellings.iter().filter(|spelling| is_amds(spelling) == amd) {
            writeln!(main, "std::cout << \"{spelling} \" << (long long)({spelling}) << \"\\n\";")
                .unwrap();
            writeln!(ours, "{spelling} {value}").unwrap();
        }
    }
    let text = format!("{headers}{CODES_IN_CPP}int main() {{\n{main}}}");
    compile(&text, &["-fpermissive".as_ref(), "-o".as_ref(), program.as_ref()]);
    let theirs = stdout_of(&mut Command::new(program));
    let differences: Vec<_> = ours.lines().zip(theirs.lines()).filter(|(a, b)| a != b).collect();
    assert!(differences.is_empty(), "ours, then the header's: {differences:#?}");
    assert_eq!(ours.lines().count(), theirs.lines().count());
    eprintln!("{} signatures and constants agree", ours.lines().count());
}

fn check_symbols(toolkits: &Path, amd: bool, libraries: &[&str]) {
    let mut list = Command::new("nm");
    list.args(["--dynamic", "--defined-only"])
        .args(libraries.iter().map(|file| toolkits.join(file)));
    let exported = stdout_of(&mut list);
    let exported: Vec<&str> = exported.split([' ', '@', '\n']).collect();
    let names = signatures().into_iter().flat_map(|(names, _)| names);
    let missing: Vec<_> =
        names.filter(|name| is_amds(name) == amd && !exported.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn nvidias_headers_and_libraries_agree() {
    let Some(toolkits) = toolkits("cuda-headers") else { return };
    // The macro keeps the older version of a function under its own name.
    let headers = "#define __CUDA_API_VERSION_INTERNAL
        #include <cuda.h>
        #include <nvrtc.h>
        #include <nvml.h>
        #include <cublas_v2.h>\n";
    let folders = ["pip/nvidia/cu13/include", "nvidia/targets/x86_64-linux/include"];
    check_headers(&toolkits, false, headers, &folders);
    let libraries = [
        "nvidia/cuda-compat/libcuda.so.1",
        "pip/nvidia/cu13/lib/libnvrtc.so.13",
        "nvidia/targets/x86_64-linux/lib/stubs/libcublas.so",
        "nvidia/targets/x86_64-linux/lib/stubs/libnvidia-ml.so",
    ];
    check_symbols(&toolkits, false, &libraries);
}

#[test]
fn amds_headers_and_libraries_agree() {
    let Some(toolkits) = toolkits("hip-headers") else { return };
    let headers = "#define __HIP_PLATFORM_AMD__
        #include <hip/hip_runtime_api.h>
        #include <hip/hiprtc.h>
        #include <rocm_smi/rocm_smi.h>\n";
    check_headers(&toolkits, true, headers, &["hip-headers/usr/include", "rocm/include"]);
    let libraries =
        ["rocm/lib/libamdhip64.so.6", "rocm/lib/libhiprtc.so.6", "rocm/lib/librocm_smi64.so.1"];
    check_symbols(&toolkits, true, &libraries);
}
