//! A loaded kernel's registers, shared memory and parameters, as far as the driver tells.

use std::ffi::c_int;

use kernelmark_core::units::{bytes, count};
use kernelmark_core::{Error, Result};

use super::driver_table;
use crate::backends::cuda::context::Context;
use crate::backends::cuda::ffi::function::{self as c, Attributes, Parameters, SetAttribute};
use crate::backends::cuda::ffi::output;
use crate::backends::cuda::module::Function;
use crate::backends::cuda::vendor::Vendor;
use crate::files::{Argument, Recipe, Step};

pub struct Inspector<'a> {
    context: &'a Context,
    attributes: Option<Attributes>,
    setter: Option<SetAttribute>,
    parameters: Option<Parameters>,
}

impl<'a> Inspector<'a> {
    pub fn new(context: &'a Context) -> Self {
        let is_nvidia = context.driver.vendor == Vendor::Nvidia;
        Self {
            context,
            attributes: driver_table(context, Attributes::load).ok(),
            setter: driver_table(context, SetAttribute::load).ok().filter(|_| is_nvidia),
            parameters: driver_table(context, Parameters::load).ok().filter(|_| is_nvidia),
        }
    }

    fn attribute(&self, function: &Function, attribute: c_int) -> Option<u64> {
        let calls = self.attributes.as_ref()?;
        // SAFETY: the function is live, and it writes one integer.
        output(0, |to| unsafe { (calls.get)(to, attribute, function.handle()) })
            .ok()?
            .try_into()
            .ok()
    }

    fn most_shared_bytes(&self) -> Option<u64> {
        let driver = self.context.driver;
        let attribute =
            if driver.vendor == Vendor::Nvidia { c::CUDA_CARD_SHARED } else { c::HIP_CARD_SHARED };
        self.context.attribute(attribute).ok()?.try_into().ok()
    }

    /// Refuses a launch that is past a limit, asks for the shared memory of one that is not, and
    /// says what the kernel uses.
    pub fn make_room(&self, function: &Function, step: &Step) -> Result<String> {
        let [most_threads, fixed, local, registers] =
            [c::MOST_THREADS, c::STATIC_SHARED, c::LOCAL, c::REGISTERS]
                .map(|attribute| self.attribute(function, attribute));
        let threads =
            step.block.iter().fold(1u64, |threads, side| threads.saturating_mul((*side).into()));
        let shared = fixed.unwrap_or(0) + u64::from(step.shared_bytes);
        let is_nvidia = self.context.driver.vendor == Vendor::Nvidia;
        for (needed, what, most) in [
            (threads, "threads in a block", most_threads),
            (shared, "bytes of shared memory", self.most_shared_bytes()),
            (
                step.grid[1].max(step.grid[2]).into(),
                "blocks along y or z",
                is_nvidia.then_some(65_535),
            ),
        ] {
            if let Some(most) = most.filter(|most| needed > *most) {
                let message = format!(
                    "`{}` needs {needed} {what}, and its limit on this card is {most}",
                    step.entry
                );
                return Err(Error::failed(message)
                    .with_help("use less, or rule such values out with `require`"));
            }
        }
        // Past 48 KiB, NVIDIA's cards give dynamic shared memory only to a kernel that has asked.
        let allowed = self.attribute(function, c::MOST_DYNAMIC_SHARED).unwrap_or(0);
        if let Some(setter) =
            self.setter.as_ref().filter(|_| u64::from(step.shared_bytes) > allowed)
        {
            // SAFETY: the function is live.
            self.context.call("asking for shared memory", |_| unsafe {
                (setter.set)(function.handle(), c::MOST_DYNAMIC_SHARED, step.shared_bytes as c_int)
            })?;
        }
        let mut facts = vec![step.entry.clone()];
        facts.extend(registers.map(|registers| count(registers as usize, "register")));
        facts.extend(fixed.map(|_| format!("{} shared", bytes(shared as f64))));
        facts.extend(
            local.filter(|local| *local > 0).map(|local| format!("{} local", bytes(local as f64))),
        );
        Ok(facts.join(", "))
    }

    /// Holds the arguments to the sizes of a ready kernel's parameters, which is all that is left of
    /// their types.
    pub fn ensure_takes(&self, function: &Function, step: &Step, recipe: &Recipe) -> Result<()> {
        let Some(calls) = &self.parameters else { return Ok(()) };
        let size_at = |index| {
            // SAFETY: the function is live, and it writes two sizes or refuses the index.
            output(0, |to| unsafe { (calls.offset_and_size)(function.handle(), index, &mut 0, to) })
                .ok()
        };
        let sizes: Vec<usize> = (0..1 << 15).map_while(size_at).collect();
        if sizes.len() != step.args.len() {
            let (takes, given) = (count(sizes.len(), "argument"), step.args.len());
            return Err(step.disagreement(&format!("`{}` takes {takes}, and `args` has {given}", step.entry))
                .with_help("list them all; pass \"null\" for the scratch pointers that Triton adds at the end"));
        }
        let fits = |size: usize, argument: &Argument| match argument {
            // A structure's end is padded to its alignment.
            Argument::Group(_) => {
                (2..=7).any(|power| size == argument.layout().1.next_multiple_of(1 << power))
            }
            _ => size.max(4) == argument.size(),
        };
        let unfit =
            sizes.iter().zip(&step.args).position(|(size, argument)| !fits(*size, argument));
        unfit.map_or(Ok(()), |position| {
            Err(recipe.mismatch(
                step,
                position,
                &format!("takes {} there", count(sizes[position], "byte")),
            ))
        })
    }
}
