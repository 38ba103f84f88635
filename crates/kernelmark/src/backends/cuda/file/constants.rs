//! Filling a kernel's `__constant__` arrays from the case's tensors.

use std::ffi::CString;
use std::rc::Rc;

use kernelmark_core::graph::Slot;
use kernelmark_core::{Error, Result};

use super::driver_table;
use crate::backends::cuda::context::Context;
use crate::backends::cuda::ffi::function::Variables;
use crate::backends::cuda::ffi::output;
use crate::backends::cuda::module::Module;
use crate::backends::cuda::program::{Enqueue, Places};
use crate::files::Recipe;

/// A copy for each of the recipe's constants, whose `symbols` these are. They are valid while the
/// module is loaded and the places are kept.
pub fn copies(
    context: &Rc<Context>,
    module: &Module,
    symbols: &[CString],
    recipe: &Recipe,
    places: &Places,
) -> Result<Vec<Enqueue>> {
    let copy = |(symbol, (array, tensor)): (&CString, &(&str, usize))| {
        let (calls, spec, mut room) =
            (driver_table(context, Variables::load)?, &recipe.tensors[*tensor], 0);
        context.enter()?;
        // SAFETY: the module is live, and it writes an address and a size.
        let to = output(0, |to| unsafe {
            (calls.address_and_size)(to, &mut room, module.handle(), symbol.as_ptr())
        });
        let to = to.map_err(|_| {
            Error::failed(format!("{} has no array called `{array}`", recipe.file.source().name))
                .with_help("name a __constant__ or __device__ array under `constants`")
        })?;
        let bytes = spec.bytes();
        if bytes > room {
            return Err(Error::unsupported(format!(
                "`{}` has {bytes} bytes, and `{array}` holds {room}",
                spec.name
            ))
            .with_help("use smaller sizes, or a larger array"));
        }
        // Every copy of the tensors has the same contents.
        let (from, context) = (places.address(0, Slot::Tensor(*tensor)), Rc::clone(context));
        Ok(Box::new(move || {
            // SAFETY: both ranges hold `bytes`.
            context.call("filling a constant array", |_| unsafe {
                (calls.copy)(to, from, bytes, context.stream)
            })
        }) as Enqueue)
    };
    symbols.iter().zip(&recipe.constants).map(copy).collect()
}
