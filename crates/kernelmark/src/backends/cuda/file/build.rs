//! Compiling a file that was written for nvcc or hipcc with NVRTC or hiprtc.

use std::ffi::CString;
use std::fs;
use std::path::PathBuf;

use kernelmark_core::{Error, Result};

use super::host_code::without_host_functions;
use super::nvcc::{Nvcc, Target};
use crate::backends::cuda::compiler::{Binary, Compiler, Extras, Source};
use crate::backends::cuda::vendor::Vendor;
use crate::files::cpp::Wrapping;
use crate::files::{Cache, Recipe, line_one_of};

const PRELUDE: &str = include_str!("prelude.cuh");
const STAND_IN: &str = include_str!("host_headers.cuh");
/// hiprtc has its own of these built in.
const TEMPLATES: &str = include_str!("host_templates.cuh");
const TEMPLATE_HEADERS: [&str; 2] = ["limits", "type_traits"];
/// A run-time compiler has no host library, and its own runtime is built in.
const HOST_HEADERS: &str = "algorithm array assert.h cassert cfloat chrono climits cmath cstddef cstdint \
    cstdio cstdlib cstring ctime float.h fstream functional inttypes.h iomanip iostream limits.h math.h memory \
    numeric random sstream stdbool.h stddef.h stdexcept stdint.h stdio.h stdlib.h string string.h sys/time.h \
    time.h unistd.h vector cublas_v2.h cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h \
    hip/hip_runtime.h hip/hip_runtime_api.h torch/extension.h torch/types.h";
/// hiprtc has these built in too.
const HIP_HEADERS: [&str; 2] = ["hip/hip_fp16.h", "cuda_fp16.h"];

/// All that goes to the compiler.
struct Job<'a> {
    recipe: &'a Recipe<'a>,
    text: String,
    extras: Extras<'a>,
    wrapping: Wrapping,
}

impl<'a> Job<'a> {
    fn new(vendor: Vendor, recipe: &'a Recipe) -> Result<Self> {
        let (source, wrapping) = (recipe.file.source(), Wrapping::of_kernels(recipe));
        let own = without_host_functions(&source.with_macros(&recipe.macros)?);
        let (given, flags) = source.split_flags(recipe.file.flags());
        let landmarks: &[&str] = match vendor {
            Vendor::Nvidia => &["cuda_fp16.h", "crt/mma.h", "cuda/std/version"],
            Vendor::Amd => &["hip/hip_bf16.h"],
        };
        let folders = [source.folder.clone()]
            .into_iter()
            .chain(given)
            .chain(toolkit_includes(vendor, landmarks));
        let mut options: Vec<String> =
            folders.map(|folder| format!("-I{}", folder.display())).collect();
        // NVRTC always optimises, and refuses nvcc's way of asking.
        let is_taken = |flag: &&str| vendor == Vendor::Amd || !["-O2", "-O3"].contains(flag);
        options.extend(flags.into_iter().filter(is_taken).map(str::to_owned));
        options.extend(
            (vendor == Vendor::Nvidia).then(|| "--device-as-default-execution-space".to_owned()),
        );
        let names = HOST_HEADERS
            .split_whitespace()
            .chain(HIP_HEADERS.into_iter().filter(|_| vendor == Vendor::Amd));
        let templates = if vendor == Vendor::Amd { STAND_IN } else { TEMPLATES };
        let headers = (names.map(|name| (name, STAND_IN)))
            .chain(TEMPLATE_HEADERS.map(|name| (name, templates)))
            .filter(|(name, _)| source.includes.iter().all(|include| include.0 != *name));
        Ok(Self {
            recipe,
            text: format!(
                "{}{PRELUDE}{}",
                line_one_of("kernelmark-prelude"),
                wrapping.around(&own)
            ),
            extras: Extras { headers: headers.collect(), options },
            wrapping,
        })
    }

    /// Also returns the name of the compiler that made it.
    fn run(&self, compiler: &Compiler, target: &Target) -> Result<(Binary, String)> {
        let (recipe, vendor) = (self.recipe, target.vendor);
        let arrays: Vec<String> = recipe.constants.iter().map(|it| format!("&{}", it.0)).collect();
        let names: Vec<&str> = recipe
            .steps
            .iter()
            .map(|step| &step.entry)
            .chain(&arrays)
            .map(String::as_str)
            .collect();
        // The compiler would take a name with a leading dash for a flag; `#line` gives the real one.
        let source = Source { name: "kernel.cu", text: &self.text };
        let log = match compiler.compile_with(&source, &names, &self.extras) {
            Ok(binary) => return Ok((binary, compiler.name.clone())),
            Err((status, log)) => {
                if log.trim().is_empty() {
                    status
                } else {
                    log
                }
            }
        };
        let error = self.wrapping.explain(&log, recipe);
        if Wrapping::blames_header(&log) || vendor == Vendor::Amd {
            return Err(error);
        }
        // The fault may lie in host code that could not be left out, which only nvcc can take.
        match Nvcc::find(vendor) {
            Ok(nvcc) => Ok((nvcc.kernels(target, recipe)?, nvcc.name)),
            Err(missing) => {
                let remedy = missing.help().unwrap_or_default();
                Err(with_header_help(
                    error.with_help(format!("if that is host code, it needs nvcc: {remedy}")),
                    &log,
                ))
            }
        }
    }
}

/// Says where headers come from, if the log is of a missing one.
pub fn with_header_help(error: Error, log: &str) -> Error {
    match log.contains("open source file") || log.contains("No such file or directory") {
        true => error.with_help(
            "for CUDA's own headers, run `pip install nvidia-cuda-nvcc nvidia-cuda-cccl nvidia-cublas`; for others, add -I to `flags`",
        ),
        false => error,
    }
}

/// For each of these headers, the first toolkit's folder that has it. pip spreads them over several.
pub fn toolkit_includes(vendor: Vendor, landmarks: &[&str]) -> Vec<PathBuf> {
    let libraries = vendor.facts().compiler.folders();
    let leaves = [
        "include",
        "include/cccl",
        "targets/x86_64-linux/include",
        "targets/x86_64-linux/include/cccl",
    ];
    let folders: Vec<PathBuf> = libraries
        .iter()
        .filter_map(|folder| folder.parent())
        .flat_map(|root| leaves.map(|leaf| root.join(leaf)))
        .collect();
    let mut found: Vec<PathBuf> = landmarks
        .iter()
        .filter_map(|file| folders.iter().find(|folder| folder.join(file).exists()).cloned())
        .collect();
    found.dedup();
    found
}

/// Compiles with no cache, and returns the compiler's name too.
pub fn compile(compiler: &Compiler, target: &Target, recipe: &Recipe) -> Result<(Binary, String)> {
    Job::new(target.vendor, recipe)?.run(compiler, target)
}

pub fn cached(compiler: &Compiler, target: &Target, recipe: &Recipe) -> Result<(Binary, String)> {
    let job = Job::new(target.vendor, recipe)?;
    let includes = recipe.file.source().includes.iter().map(|include| &include.1);
    let texts = [&compiler.name, &job.text]
        .into_iter()
        .chain(&compiler.options)
        .chain(&job.extras.options)
        .chain(includes);
    let arrays = recipe.constants.iter().map(|constant| constant.0);
    let texts = texts.map(String::as_str).chain([&target.card, STAND_IN, TEMPLATES]).chain(arrays);
    let ingredients: Vec<&[u8]> = texts.map(str::as_bytes).collect();
    let cache = Cache::open()?;
    let kept = cache.find(&ingredients, "gpu").and_then(|path| fs::read(path).ok());
    if let Some(built) =
        kept.and_then(|bytes| decode(&bytes, recipe.steps.len() + recipe.constants.len()))
    {
        return Ok(built);
    }
    let (built, draft) = (job.run(compiler, target)?, cache.draft());
    draft.write(&encode(&built))?;
    cache.keep(&draft, &ingredients, "gpu").map(|_| built)
}

/// A line for the compiler and one for each symbol, and then the image.
fn encode((binary, maker): &(Binary, String)) -> Vec<u8> {
    let lines = [maker.as_bytes()].into_iter().chain(binary.symbols.iter().map(CString::as_bytes));
    lines.chain([&binary.image[..]]).collect::<Vec<_>>().join(&b'\n')
}

fn decode(bytes: &[u8], symbol_count: usize) -> Option<(Binary, String)> {
    let mut parts = bytes.splitn(symbol_count + 2, |byte| *byte == b'\n');
    let maker = String::from_utf8_lossy(parts.next()?).into_owned();
    let symbols = parts.by_ref().take(symbol_count).map(|symbol| CString::new(symbol).ok());
    let symbols = symbols.collect::<Option<_>>()?;
    Some((Binary { image: parts.next()?.to_vec(), symbols, log: String::new() }, maker))
}
