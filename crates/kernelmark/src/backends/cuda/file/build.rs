//! Compiling a file that was written for nvcc or hipcc with NVRTC or hiprtc.

use std::ffi::CString;
use std::fs;
use std::path::PathBuf;

use kernelmark_core::{Error, Result};

use super::host_code::without_host_functions;
use super::signature::{self, Assertions};
use crate::backends::cuda::compiler::{Binary, Compiler, Extras, Source};
use crate::backends::cuda::vendor::Vendor;
use crate::files::{Cache, Recipe, excerpt, line_one_of};

const PRELUDE: &str = include_str!("prelude.cuh");
const STAND_IN: &str = include_str!("host_headers.cuh");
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
    assertions: Assertions,
}

impl<'a> Job<'a> {
    fn new(vendor: Vendor, recipe: &'a Recipe) -> Result<Self> {
        let (source, assertions) = (recipe.file.source(), Assertions::new(recipe));
        let own = without_host_functions(&source.with_macros(recipe.tunables)?);
        let (given, flags) = source.split_flags(recipe.file.flags());
        let folders =
            [source.folder.clone()].into_iter().chain(given).chain(toolkit_includes(vendor));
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
        let names = names.filter(|name| source.includes.iter().all(|include| include.0 != *name));
        Ok(Self {
            recipe,
            text: format!("{}{PRELUDE}{own}{}", line_one_of("kernelmark-prelude"), assertions.text),
            extras: Extras { headers: names.map(|name| (name, STAND_IN)).collect(), options },
            assertions,
        })
    }

    fn run(&self, compiler: &Compiler) -> Result<Binary> {
        let name = &self.recipe.file.source().name;
        let entries: Vec<&str> = self.recipe.steps.iter().map(|step| step.entry.as_str()).collect();
        // The compiler would take a name with a leading dash for a flag; `#line` gives the real one.
        let source = Source { name: "kernel.cu", text: &self.text };
        compiler.compile_with(&source, &entries, &self.extras).map_err(|(status, log)| {
            let is_ours = |line: &&str| line.contains(signature::FILE) || line.contains("name_map");
            let own: Vec<&str> = log.lines().take_while(|line| !is_ours(line)).collect();
            if own.iter().any(|line| line.contains("error")) || own.len() == log.lines().count() {
                let error = Error::failed(format!("{name} does not compile ({status}){}", excerpt(&own.join("\n"))));
                return match log.contains("open source file") {
                    true => error.with_help("for CUDA's own headers, run `pip install nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl`; for others, add -I to `flags`"),
                    false => error,
                };
            }
            self.assertions.failure(&log).unwrap_or_else(|| {
                let cause = log.lines().find_map(|line| line.split_once("error: ")).map_or(&*status, |halves| halves.1);
                Error::failed(format!("{name} has no one kernel called `{}`: {cause}", entries.join("` or `")))
                    .with_help("make `entry` the name of a __global__ function, with its namespace and all of its template arguments")
            })
        })
    }
}

/// The first toolkit's headers, which pip spreads over several folders.
fn toolkit_includes(vendor: Vendor) -> Vec<PathBuf> {
    let landmarks: &[&str] = match vendor {
        Vendor::Nvidia => &["cuda_fp16.h", "crt/mma.h", "cuda/std/version"],
        Vendor::Amd => &["hip/hip_bf16.h"],
    };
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

/// With no cache, for tests of the real compilers.
#[cfg(test)]
pub fn compile(compiler: &Compiler, vendor: Vendor, recipe: &Recipe) -> Result<Binary> {
    Job::new(vendor, recipe)?.run(compiler)
}

/// hiprtc compiles for the thread's own card, so the cache must know which that is.
pub fn cached(compiler: &Compiler, vendor: Vendor, card: &str, recipe: &Recipe) -> Result<Binary> {
    let job = Job::new(vendor, recipe)?;
    let includes = recipe.file.source().includes.iter().map(|include| &include.1);
    let texts = [&compiler.name, &job.text]
        .into_iter()
        .chain(&compiler.options)
        .chain(&job.extras.options)
        .chain(includes);
    let ingredients: Vec<&[u8]> =
        texts.map(String::as_str).chain([card, STAND_IN]).map(str::as_bytes).collect();
    let cache = Cache::open()?;
    // A line for each symbol, and then the image.
    let build = || {
        let (Binary { image, symbols, .. }, draft) = (job.run(compiler)?, cache.draft());
        let lines = symbols.iter().flat_map(|symbol| [symbol.as_bytes(), b"\n"]);
        draft.write(&lines.chain([&image[..]]).collect::<Vec<_>>().concat())?;
        cache.keep(&draft, &ingredients, "gpu")
    };
    let path = cache.find(&ingredients, "gpu").map_or_else(build, Ok)?;
    let bytes = fs::read(&path).unwrap_or_default();
    let mut parts = bytes.splitn(recipe.steps.len() + 1, |byte| *byte == b'\n');
    let symbols = parts
        .by_ref()
        .take(recipe.steps.len())
        .map(|symbol| CString::new(symbol).unwrap_or_default())
        .collect();
    match parts.next().filter(|image| image.ends_with(&[0])) {
        Some(image) => Ok(Binary { image: image.to_vec(), symbols, log: String::new() }),
        None => Err(Error::failed(format!("{} is damaged", path.display())).with_help("remove it")),
    }
}
