//! Compiling with no device, and reading what each kernel uses from the compiler's log.

use std::process::Command;

use kernelmark_core::units::{bytes, count};
use kernelmark_core::{Error, Result};

use super::build::compile;
use super::nvcc::{AMD_USAGE, NVIDIA_USAGE, Nvcc, Target};
use crate::backends::cuda::compiler::{Binary, Compiler};
use crate::backends::cuda::vendor::Vendor;
use crate::files::{Cache, Inspection, Language, Recipe, pattern};

pub fn inspect(recipe: &Recipe, architecture: Option<&str>) -> Result<Inspection> {
    if recipe.file.language().is_built() {
        return Err(Error::invalid(format!("{} is already built", recipe.file.source().name))
            .with_help("try it with `kernelmark check`"));
    }
    let usual = if recipe.file.language() == Language::Hip { "gfx90a" } else { "sm_90a" };
    let (target, card) = target(&architecture.unwrap_or(usual).to_lowercase())?;
    let (maker, log, kernels);
    if recipe.is_host_launched() {
        let (nvcc, cache) = (Nvcc::find(target.vendor)?, Cache::open()?);
        (log, maker) = (nvcc.library(&cache, &target, recipe, &cache.draft())?, nvcc.name);
        let (symbols, uses): (Vec<_>, Vec<_>) = usage(&log, 0).into_iter().unzip();
        kernels = demangled(symbols).into_iter().zip(uses).collect();
    } else {
        let binary;
        (binary, maker) = device_code(recipe, &target, card)?;
        log = binary.log;
        let describe = |(step, symbol): (&crate::files::Step, &std::ffi::CString)| {
            let own = usage(&log, step.shared_bytes)
                .into_iter()
                .find(|it| it.0.as_bytes() == symbol.as_bytes());
            (step.entry.clone(), own.map(|it| it.1).unwrap_or_default())
        };
        kernels = recipe.steps.iter().zip(&binary.symbols).map(describe).collect();
    }
    let is_usage = |line: &&str| {
        ["ptxas info", "bytes stack frame", "remark: "].iter().any(|it| line.contains(it))
    };
    // A library may redefine one of our stand-ins, and the user can do nothing about that.
    let mut is_wanted = false;
    let others = log.lines().filter(|line| !is_usage(line)).filter(|line| {
        if line.contains("warning") && !line.starts_with("Remark") {
            is_wanted = !line.contains("kernelmark-prelude");
        }
        is_wanted
    });
    let warnings = others.collect::<Vec<_>>().join("\n");
    Ok(Inspection { compiler: format!("{maker}, for {}", target.architecture), kernels, warnings })
}

/// With the major and minor number of an NVIDIA card of that architecture.
fn target(architecture: &str) -> Result<(Target, [i32; 2])> {
    let found = pattern(r"^(?:sm_(\d{2,3})[af]?|gfx[0-9a-f]{3,4})$")
        .captures(architecture)
        .ok_or_else(|| {
            Error::invalid(format!("`{architecture}` is not a GPU's architecture"))
                .with_help("write it as in sm_80, sm_90a or gfx90a")
        })?;
    let number = found.get(1).and_then(|number| number.as_str().parse::<i32>().ok());
    let vendor = if number.is_some() { Vendor::Nvidia } else { Vendor::Amd };
    let target = Target { vendor, architecture: architecture.to_owned(), card: String::new() };
    Ok((target, number.map_or([0; 2], |number| [number / 10, number % 10])))
}

fn device_code(recipe: &Recipe, target: &Target, card: [i32; 2]) -> Result<(Binary, String)> {
    const ANY_DRIVER: [i32; 2] = [i32::MAX, 0];
    let mut compiler =
        match (Compiler::find(target.vendor, ANY_DRIVER, card), Nvcc::find(target.vendor)) {
            (Err(_), Ok(nvcc)) if target.vendor == Vendor::Nvidia => {
                return Ok((nvcc.kernels(target, recipe)?, nvcc.name));
            }
            (found, _) => found?,
        };
    let (option, usage) = match target.vendor {
        Vendor::Nvidia => ("--gpu-architecture", NVIDIA_USAGE),
        Vendor::Amd => ("--offload-arch", AMD_USAGE),
    };
    compiler.options.retain(|known| !known.starts_with(option));
    compiler.options.extend([format!("{option}={}", target.architecture), usage.to_owned()]);
    compile(&compiler, target, recipe)
}

/// Each kernel's symbol and what it uses, with this much shared memory added at its launch.
fn usage(log: &str, dynamic_shared: u32) -> Vec<(String, String)> {
    let heading = pattern(r"Compiling entry function '([\w$]+)'|Function Name: ([\w$]+)");
    let describe = |(found, text): (regex_lite::Captures, &str)| {
        let number = |words: &str| {
            let found = pattern(words).captures(text)?;
            found.get(1).or(found.get(2))?.as_str().parse::<usize>().ok()
        };
        let registers = number(r"Used (\d+) registers| VGPRs: (\d+)")?;
        let spills =
            number(r"(\d+) bytes spill stores").or(number(r"VGPRs Spill: (\d+)").map(|it| 4 * it));
        let shared = number(r"(\d+) bytes smem|LDS Size \[bytes/block\]: (\d+)").unwrap_or(0);
        let local = number(r"(\d+) bytes stack frame|ScratchSize \[bytes/lane\]: (\d+)");
        let each =
            |what: &str, size: usize| format!("{} {what} in each thread", count(size, "byte"));
        let facts = [
            Some(count(registers, "register")),
            Some(
                spills
                    .filter(|it| *it > 0)
                    .map_or("no spills".to_owned(), |it| each("spilled", it)),
            ),
            local.filter(|it| *it > 0).map(|it| each("of local memory", it)),
            Some(match shared + dynamic_shared as usize {
                0 => "no shared memory".to_owned(),
                all => format!("{} of shared memory", bytes(all as f64)),
            }),
        ];
        let symbol = found.get(1).or(found.get(2))?.as_str().to_owned();
        Some((symbol, facts.into_iter().flatten().collect::<Vec<_>>().join(", ")))
    };
    heading.captures_iter(log).zip(heading.split(log).skip(1)).filter_map(describe).collect()
}

/// The names in the source, if the host's toolchain can tell them.
fn demangled(symbols: Vec<String>) -> Vec<String> {
    let output = Command::new("c++filt").arg("--no-params").args(&symbols).output();
    let names = output
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    if names.lines().count() == symbols.len() {
        names.lines().map(str::to_owned).collect()
    } else {
        symbols
    }
}
