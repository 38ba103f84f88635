//! Building a file whole, host code and all, with nvcc or hipcc.

use std::env::consts::{DLL_EXTENSION, EXE_SUFFIX};
use std::ffi::{CString, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernelmark_core::{Error, Result};

use super::build::{toolkit_includes, with_header_help};
use crate::backends::cuda::compiler::{Binary, target_of};
use crate::backends::cuda::context::Context;
use crate::backends::cuda::vendor::Vendor;
use crate::files::cpp::Wrapping;
use crate::files::host::{Built, ERROR, stamp};
use crate::files::{Cache, Draft, Recipe, pattern};

/// These make a compiler's log say what each kernel uses.
pub const NVIDIA_USAGE: &str = "--ptxas-options=-v";
pub const AMD_USAGE: &str = "-Rpass-analysis=kernel-resource-usage";
const HOST_FLAGS: &str = "-fPIC,-fvisibility=hidden,-ffunction-sections,-fdata-sections";

/// What to compile for.
pub struct Target {
    pub vendor: Vendor,
    /// Such as `sm_90a`. AMD's compilers find out an open card's themselves, and call it `native`.
    pub architecture: String,
    /// The card's name, by which builds for `native` are told apart.
    pub card: String,
}

impl Target {
    pub fn of_card(context: &Context) -> Self {
        let (vendor, card) = (context.driver.vendor, &context.card);
        let architecture =
            if vendor == Vendor::Nvidia { target_of(card.architecture) } else { "native".into() };
        Self { vendor, architecture, card: card.name.clone() }
    }
}

pub struct Nvcc {
    path: PathBuf,
    vendor: Vendor,
    /// Such as `nvcc 13.0.88`.
    pub name: String,
}

impl Nvcc {
    pub fn find(vendor: Vendor) -> Result<Self> {
        let (program, variable, help) = match vendor {
            Vendor::Nvidia => (
                "nvcc",
                "CUDACXX",
                "run `pip install nvidia-cuda-nvcc nvidia-cuda-cccl`, or set CUDA_PATH to a toolkit",
            ),
            Vendor::Amd => (
                "hipcc",
                "HIPCXX",
                "install ROCm's hipcc package, and set ROCM_PATH if it is not in /opt/rocm",
            ),
        };
        let beside = |libraries: PathBuf| {
            libraries.with_file_name("bin").join(format!("{program}{EXE_SUFFIX}"))
        };
        let installed = || {
            vendor.facts().compiler.folders().into_iter().map(beside).find(|path| path.is_file())
        };
        let path =
            std::env::var_os(variable).map(PathBuf::from).or_else(installed).ok_or_else(|| {
                Error::unsupported(format!("its host code needs {program}, which cannot be found"))
                    .with_help(help)
            })?;
        let said = Command::new(&path).arg("--version").output().map_err(|error| {
            Error::unsupported(format!("cannot run {}", path.display()))
                .because(error)
                .with_help(help)
        })?;
        let said = String::from_utf8_lossy(&said.stdout);
        let version = pattern(r"(?:, V|version: )(\d[\d.]*)").captures(&said);
        let name = format!("{program} {}", version.as_ref().map_or("", |found| &found[1]));
        Ok(Self { path, vendor, name: name.trim_end().to_owned() })
    }

    /// The flags of every build, with the user's own last.
    fn flags(&self, target: &Target, recipe: &Recipe) -> Vec<OsString> {
        let (given, architecture) = (recipe.file.flags(), &target.architecture);
        let lacks = |starts: &[&str]| {
            !given
                .iter()
                .any(|flag| starts.iter().any(|it| flag.trim_start_matches('-').starts_with(it)))
        };
        let mut flags = vec!["-O3".to_owned(), "-I.".to_owned()];
        flags.extend(lacks(&["std"]).then(|| "-std=c++17".to_owned()));
        if self.vendor == Vendor::Nvidia {
            // `-arch=sm_90a` would also build for plain sm_90, which lacks `wgmma`.
            let code = format!(
                "-gencode=arch={},code={architecture}",
                architecture.replace("sm_", "compute_")
            );
            flags.extend(
                lacks(&["arch", "gencode", "gpu-architecture", "generate-code"]).then_some(code),
            );
            flags.extend(["--expt-relaxed-constexpr", NVIDIA_USAGE].map(str::to_owned));
            // cuBLAS's headers may be in a package of their own.
            let folders = toolkit_includes(self.vendor, &["cublas_v2.h"]);
            flags.extend(
                folders.iter().map(|folder| format!("--system-include={}", folder.display())),
            );
        } else {
            flags
                .extend(lacks(&["offload-arch"]).then(|| format!("--offload-arch={architecture}")));
            flags.push(AMD_USAGE.to_owned());
        }
        flags
            .into_iter()
            .map(OsString::from)
            .chain(given.iter().flat_map(|flag| self.linking(flag)))
            .collect()
    }

    /// A flag as the linker needs it. pip's packages have `libcublas.so.13` and no `libcublas.so`, and no
    /// package has the driver, whose functions are there by the time that a build is loaded.
    fn linking(&self, flag: &str) -> Vec<OsString> {
        let Some(name) = flag.strip_prefix("-l").filter(|_| flag != "-lineinfo") else {
            return vec![flag.into()];
        };
        if name == "cuda" && cfg!(unix) {
            return Vec::new();
        }
        let start = format!("lib{name}.so");
        let is_it = |file: &PathBuf| {
            file.file_name().is_some_and(|it| it.to_string_lossy().starts_with(&start))
        };
        let folders = self.vendor.facts().compiler.folders();
        let files =
            folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let found = files.map(|file| file.path()).find(is_it);
        let spell = |(folder, file): (&Path, &std::ffi::OsStr)| {
            let (folder, file) = (folder.display(), file.display());
            [
                format!("-L{folder}"),
                format!("-l:{file}"),
                "-Xlinker".to_owned(),
                format!("-rpath={folder}"),
            ]
        };
        let found = found.as_ref().and_then(|file| file.parent().zip(file.file_name())).map(spell);
        found.map_or(vec![flag.into()], |flags| flags.map(OsString::from).into())
    }

    /// Compiles `text`, as a file with this extension, and returns the log. The error is the log too.
    fn run(
        &self,
        cache: &Cache,
        text: (&str, &str),
        folder: &Path,
        flags: &[OsString],
        to: &Draft,
    ) -> Result<Result<String, String>> {
        let input = Draft(cache.draft().0.with_extension(text.1));
        input.write(text.0.as_bytes())?;
        let mut command = Command::new(&self.path);
        command
            .arg(&input.0)
            .arg("-o")
            .arg(&to.0)
            .args(flags)
            .current_dir(folder)
            .env("LC_ALL", "C");
        let output = command
            .output()
            .map_err(|error| Error::failed(format!("cannot run {}", self.name)).because(error))?;
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok(if output.status.success() { Ok(log) } else { Err(log) })
    }

    /// The text and the flags of a library that calls the recipe's host functions.
    fn library_job(
        &self,
        target: &Target,
        recipe: &Recipe,
    ) -> Result<(Wrapping, String, Vec<OsString>)> {
        let wrapping = Wrapping::of_host_functions(recipe);
        let runtime = if self.vendor == Vendor::Nvidia { "cuda" } else { "hip" };
        let text = format!(
            "{}{}extern \"C\" KERNELMARK_EXPORT const char *{ERROR}() {{
                {runtime}Error_t kernelmark_status = {runtime}GetLastError();
                return kernelmark_status ? {runtime}GetErrorString(kernelmark_status) : nullptr;
            }}\n",
            if self.vendor == Vendor::Amd { "#include <hip/hip_runtime.h>\n" } else { "" },
            wrapping.around(&recipe.file.source().with_macros(&recipe.macros)?)
        );
        let mut flags: Vec<OsString> = vec!["-shared".into()];
        if cfg!(target_os = "linux") {
            match self.vendor {
                Vendor::Nvidia => flags.push(format!("-Xcompiler={HOST_FLAGS}").into()),
                Vendor::Amd => flags.extend(HOST_FLAGS.split(',').map(OsString::from)),
            }
            flags.extend(["-Xlinker", "--gc-sections", "-Xlinker", "-znow"].map(OsString::from));
        }
        // pip puts the runtime in `lib`, where nvcc does not look.
        flags.extend(
            self.path
                .parent()
                .map(|bin| format!("-L{}", bin.with_file_name("lib").display()).into()),
        );
        flags.extend(self.flags(target, recipe));
        Ok((wrapping, text, flags))
    }

    /// Builds that library as `to`, and returns the log.
    pub fn library(
        &self,
        cache: &Cache,
        target: &Target,
        recipe: &Recipe,
        to: &Draft,
    ) -> Result<String> {
        let (wrapping, text, flags) = self.library_job(target, recipe)?;
        let ending = self.run(cache, (&text, "cu"), &recipe.file.source().folder, &flags, to)?;
        ending.map_err(|log| with_header_help(wrapping.explain(&log, recipe), &log))
    }

    pub fn cached_library(&self, cache: &Cache, target: &Target, recipe: &Recipe) -> Result<Built> {
        let ((_, text, flags), source) = (self.library_job(target, recipe)?, recipe.file.source());
        // A flag may name another source, or an archive.
        let named: Vec<_> =
            recipe.file.flags().iter().map(|flag| stamp(&source.folder.join(flag))).collect();
        let setting = format!("{} {} {flags:?} {named:?}", self.name, target.card);
        let ingredients: Vec<&[u8]> =
            [&*setting, &text].into_iter().chain(source.texts()).map(str::as_bytes).collect();
        let make = || {
            let draft = cache.draft();
            self.library(cache, target, recipe, &draft)?;
            cache.keep(&draft, &ingredients, DLL_EXTENSION)
        };
        let path = cache.find(&ingredients, DLL_EXTENSION).map_or_else(make, Ok)?;
        Ok(Built::new(path, self.name.clone(), recipe))
    }

    /// The kernels of a file that NVRTC cannot take, as a cubin.
    pub fn kernels(&self, target: &Target, recipe: &Recipe) -> Result<Binary> {
        let (cache, source, wrapping) =
            (Cache::open()?, recipe.file.source(), Wrapping::of_kernels(recipe));
        let mut text = wrapping.around(&source.with_macros(&recipe.macros)?);
        // Taking an address instantiates a template, and makes the PTX show the symbol.
        let names = recipe
            .steps
            .iter()
            .map(|step| &*step.entry)
            .chain(recipe.constants.iter().map(|it| it.0));
        let count = names.clone().count();
        for (index, name) in names.enumerate() {
            text += &format!(
                "__device__ const void *kernelmark_symbol_{index} = (const void *)&{name};\n"
            );
        }
        let (made, flags) = (cache.draft(), self.flags(target, recipe));
        let stage = |text: (&str, &str), kind: &str| {
            let flags = [&[kind.into()], &flags[..]].concat();
            let ending = self.run(&cache, text, &source.folder, &flags, &made)?;
            let log =
                ending.map_err(|log| with_header_help(wrapping.explain(&log, recipe), &log))?;
            let bytes = fs::read(&made.0)
                .map_err(|error| Error::failed("nvcc wrote nothing").because(error))?;
            Ok::<_, Error>((bytes, log))
        };
        let (ptx, warnings) = stage((&text, "cu"), "-ptx")?;
        let ptx = String::from_utf8_lossy(&ptx);
        let symbol = |index: usize| {
            let address = pattern(&format!(r"kernelmark_symbol_{index} = (?:generic\()?([\w$]+)"));
            let symbol = address.captures(&ptx).and_then(|found| CString::new(&found[1]).ok());
            symbol.ok_or_else(|| {
                Error::failed(format!("{} names no symbol for the header's entry", self.name))
            })
        };
        let symbols = (0..count).map(symbol).collect::<Result<_>>()?;
        let kept: Vec<&str> =
            ptx.lines().filter(|line| !line.contains("kernelmark_symbol_")).collect();
        let (image, log) = stage((&kept.join("\n"), "ptx"), "-cubin")?;
        Ok(Binary { image, symbols, log: warnings + &log })
    }
}
