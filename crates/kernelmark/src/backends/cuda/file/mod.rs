//! A `.cu` or `.hip` kernel file, or a ready `.ptx` or `.cubin`.

mod build;
mod host_code;
mod resources;
mod signature;

use std::ffi::CString;

#[cfg(test)]
pub(super) use build::compile;
use kernelmark_core::device::{Binding, Device, Launch};
use kernelmark_core::graph::Slot;
use kernelmark_core::{Error, Result};

use self::resources::Inspector;
use super::Gpu;
use super::compiler::Binary;
use super::module::{Function, Module, Shape};
use super::program::{Enqueue, Places, Program};
use crate::files::{Argument, Language, Recipe, Runner, Step};

pub(crate) static RUNNER: Runner =
    Runner { build: |device, recipe| binary(Gpu::of(device)?, recipe).map(drop), prepare };

/// The code, with a symbol for each step, and what made it.
fn binary(gpu: &Gpu, recipe: &Recipe) -> Result<(Binary, String)> {
    if recipe.file.language() == Language::Ready {
        let symbols =
            recipe.steps.iter().map(|step| CString::new(&*step.entry).unwrap_or_default());
        let image = [&recipe.file.source().image[..], &[0]].concat();
        return Ok((
            Binary { image, symbols: symbols.collect(), log: String::new() },
            "ready".to_owned(),
        ));
    }
    let compiler = gpu.compiler()?;
    gpu.context.enter()?;
    let binary =
        build::cached(compiler, gpu.context.driver.vendor, &gpu.context.card.name, recipe)?;
    Ok((binary, compiler.name.clone()))
}

fn prepare<'a>(
    device: &'a dyn Device,
    recipe: &Recipe,
    copies: &[Vec<Binding>],
) -> Result<Box<dyn Launch + 'a>> {
    let (gpu, file) = (Gpu::of(device)?, &recipe.file.source().name);
    let (binary, maker) = binary(gpu, recipe)?;
    let module = Module::load(&gpu.context, &binary).map_err(|error| error.at(file))?;
    let inspector = Inspector::new(&gpu.context);
    let (mut functions, mut details) = (Vec::new(), Vec::new());
    for (step, symbol) in recipe.steps.iter().zip(&binary.symbols) {
        let function = module.find(symbol, &step.entry)?.ok_or_else(|| {
            Error::failed(format!("{file} has no kernel called `{}`", step.entry))
                .with_help("make `entry` the symbol that follows `.entry` in the PTX, or that `cuobjdump -symbols` shows")
        })?;
        if recipe.file.language() == Language::Ready {
            inspector.ensure_takes(&function, step, recipe)?;
        }
        details.push(inspector.make_room(&function, step)?);
        functions.push(function);
    }
    let places = Places::of_bindings(gpu, copies, &[])?;
    Program::prepare(gpu, places, format!("{maker}: {}", details.join("; ")), |places, copy| {
        let word = |argument: &Argument| match argument {
            Argument::Tensor(index) => places.address(copy, Slot::Tensor(*index)),
            Argument::Scalar(scalar) => scalar.bits,
            Argument::Group(_) => unreachable!("a header in this language has no nested list"),
        };
        let bind = |(step, function): (&Step, &Function)| {
            let shape =
                Shape { grid: step.grid, block: step.block, shared_bytes: step.shared_bytes };
            // SAFETY: the arguments were held to the kernel's parameters wherever those can be seen,
            // and the program keeps the tensors. What the kernel does is the user's affair.
            let call = unsafe { function.bind_shape(shape, step.args.iter().map(word).collect()) };
            Ok(Box::new(move || call.launch()) as Enqueue)
        };
        recipe.steps.iter().zip(&functions).map(bind).collect()
    })
}
