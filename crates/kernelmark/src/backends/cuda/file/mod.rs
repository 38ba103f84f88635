//! A `.cu` or `.hip` kernel file, a ready `.ptx` or `.cubin`, or a library that launches its own work.

mod build;
mod cluster;
mod constants;
mod host_code;
mod host_launch;
mod inspect;
mod nvcc;
mod resources;

use std::ffi::CString;

use kernelmark_core::device::{Binding, Device, Launch};
use kernelmark_core::graph::Slot;
use kernelmark_core::{Error, Result};

use self::cluster::Cluster;
use self::nvcc::Target;
use self::resources::Inspector;
use super::Gpu;
use super::compiler::Binary;
use super::context::Context;
use super::ffi::Library;
use super::module::{Call, Function, Module, Shape};
use super::program::{Enqueue, Places, PreparedSteps};
use crate::files::{Argument, Cache, Language, Recipe, Runner, Step};

pub(crate) static RUNNER: Runner = Runner { build, prepare, inspect: inspect::inspect };

fn build(device: &dyn Device, recipe: &Recipe) -> Result<()> {
    match recipe.is_host_launched() {
        true => host_launch::build(Gpu::of(device)?, &Cache::open()?, recipe).map(drop),
        false => binary(Gpu::of(device)?, recipe).map(drop),
    }
}

/// Loads one of the tables of `ffi::function`.
fn driver_table<T>(context: &Context, load: fn(&Library) -> Result<T>) -> Result<T> {
    context.driver.vendor.facts().driver.find(|library| load(&library))
}

/// The code, with a symbol for each step and then each constant, and what made it.
fn binary(gpu: &Gpu, recipe: &Recipe) -> Result<(Binary, String)> {
    if recipe.file.language() == Language::Ready {
        let names = recipe
            .steps
            .iter()
            .map(|step| &*step.entry)
            .chain(recipe.constants.iter().map(|it| it.0));
        let symbols = names.map(|name| CString::new(name).unwrap_or_default()).collect();
        let image = [&recipe.file.source().image[..], &[0]].concat();
        return Ok((Binary { image, symbols, log: String::new() }, "ready".to_owned()));
    }
    gpu.context.enter()?;
    build::cached(gpu.compiler()?, &Target::of_card(&gpu.context), recipe)
}

/// The word for one field of an argument.
fn word(field: &Argument, places: &Places, copy: usize, context: &Context) -> u64 {
    match field {
        Argument::Tensor(index) => places.address(copy, Slot::Tensor(*index)),
        Argument::Scalar(scalar) => scalar.bits,
        Argument::Stream => context.stream.expose_provenance() as u64,
        Argument::Group(_) => unreachable!("no field is a group"),
    }
}

/// # Safety
/// The step's arguments are those that the kernel takes, and their tensors outlive the result.
unsafe fn bind(function: &Function, step: &Step, word: impl Fn(&Argument) -> u64) -> Call {
    /// The driver reads a structure's padding too, which its alignment may make this many words.
    const PADDED: usize = 16;
    let (mut words, mut starts) = (Vec::new(), Vec::new());
    for argument in &step.args {
        starts.push(words.len());
        let Argument::Group(fields) = argument else {
            words.push(word(argument));
            continue;
        };
        let (offsets, end) = argument.layout();
        let mut structure = vec![0; end.div_ceil(8).next_multiple_of(PADDED)];
        for (field, offset) in fields.iter().zip(offsets) {
            let bits = word(field) & u64::MAX >> (64 - 8 * field.size());
            structure[offset / 8] |= bits << (8 * (offset % 8));
        }
        words.extend(structure);
    }
    let shape = Shape { grid: step.grid, block: step.block, shared_bytes: step.shared_bytes };
    // SAFETY: the caller vouches for the arguments.
    unsafe { function.bind_shape(shape, words, starts) }
}

fn prepare<'a>(
    device: &'a dyn Device,
    recipe: &Recipe,
    copies: &[Vec<Binding>],
) -> Result<Box<dyn Launch + 'a>> {
    let (gpu, file) = (Gpu::of(device)?, &recipe.file.source().name);
    let places = Places::of_bindings(gpu, copies, &[])?;
    if recipe.is_host_launched() {
        return host_launch::prepare(gpu, recipe, places, copies.len());
    }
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
    let arrays = &binary.symbols[recipe.steps.len()..];
    let staging = constants::copies(&gpu.context, &module, arrays, recipe, &places)?;
    let steps = |places: &Places, copy| {
        let enqueue = |(step, function): (&Step, &Function)| {
            // SAFETY: the arguments were held to the kernel's parameters wherever those can be seen, and
            // the program keeps the tensors. What the kernel does is the user's affair.
            let call =
                unsafe { bind(function, step, |field| word(field, places, copy, &gpu.context)) };
            Ok(match Cluster::of(&gpu.context, function, step)? {
                Some(cluster) => Box::new(move || cluster.launch(&call)) as Enqueue,
                None => Box::new(move || call.launch()),
            })
        };
        recipe.steps.iter().zip(&functions).map(enqueue).collect()
    };
    let detail = format!("{maker}: {}", details.join("; "));
    Ok(Box::new(PreparedSteps::new(gpu, places, detail, steps)?.staged_by(staging)?))
}
