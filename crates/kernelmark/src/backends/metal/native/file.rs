//! A `.metal` kernel file, compiled and bound.

use kernelmark_core::device::{Binding, Device, Launch};
use kernelmark_core::{Error, ErrorKind, Result};
use objc2_metal::MTLCompileOptions;

use super::Metal;
use super::buffer::MetalBuffer;
use super::dispatch::{Argument, Dispatch, Library};
use super::kernel::PreparedPipelines;
use super::reflection::reflect;
use crate::backends::metal::file::signature::{Given, arguments};
use crate::backends::metal::file::source::Unit;
use crate::files::{Recipe, Runner};

// Metal keeps its own cache.
pub(crate) static RUNNER: Runner = Runner::on_the_device(prepare);

fn prepare<'a>(
    device: &'a dyn Device,
    recipe: &Recipe,
    copies: &[Vec<Binding>],
) -> Result<Box<dyn Launch + 'a>> {
    let (queue, unit) = (&Metal::of(device)?.queue, Unit::new(recipe)?);
    let options = MTLCompileOptions::new();
    #[allow(deprecated, reason = "what replaces it needs macOS 15")]
    options.setFastMathEnabled(unit.is_fast_math);
    let library = Library::compile(queue, &recipe.file.source().name, &unit.text, Some(&options))?;
    let mut calls: Vec<Vec<Dispatch>> = copies.iter().map(|_| Vec::new()).collect();
    for (step, entry) in recipe.steps.iter().zip(&unit.entries) {
        let (pipeline, parameters) = reflect(queue, &library, entry)?;
        let given = arguments(recipe, step, &parameters)?;
        let shape = [step.grid, step.block].map(|sides| sides.map(|side| side as usize));
        let shared = (step.shared_bytes > 0).then_some(step.shared_bytes as usize);
        for (call, copy) in calls.iter_mut().zip(copies) {
            let argument = |given: &Given| match given {
                Given::Tensor(index) => MetalBuffer::argument_of(&copy[*index], queue),
                Given::Bytes(bytes) => Ok(Argument::Inline(bytes.clone())),
            };
            let arguments = given.iter().map(argument).collect::<Result<_>>()?;
            // SAFETY: the arguments suit the kernel's parameters. That it stays within them is for
            // its author to vouch for, and for the guards to test.
            let dispatch = unsafe { pipeline.bind(shape, arguments, shared.as_slice()) };
            // The shape is the header's doing, so it fails the kernel and does not skip the case.
            call.push(dispatch.map_err(|error| {
                match error.kind() {
                    ErrorKind::Unsupported => Error::failed(error.message())
                        .with_help("use less, or rule such values out with `require`"),
                    _ => error,
                }
            })?);
        }
    }
    let detail = format!("fast math {}", if unit.is_fast_math { "on" } else { "off" });
    Ok(Box::new(PreparedPipelines { queue, calls, detail }))
}
