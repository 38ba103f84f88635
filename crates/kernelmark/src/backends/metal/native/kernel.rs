//! The built-in kernels: the same shaders as wgpu's, translated, compiled and bound.

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch};
use kernelmark_core::graph::Slot;
use kernelmark_core::{Error, Problem, Result};
use objc2_metal::MTLDevice;

use super::Metal;
use super::buffer::MetalBuffer;
use super::dispatch::{Dispatch, Translated};
use super::queue::Queue;
use crate::backends::support::bound_graph;
use crate::backends::wgsl::lower::{Lowering, Style, Target};

/// Within this, no shader's arithmetic on indices overflows 32 bits.
const BINDING_BYTES: usize = 1 << 31;

pub struct BuiltIn {
    name: String,
    style: Style,
    /// By default, wherever the device has them.
    uses_subgroups: Option<bool>,
}

impl BuiltIn {
    pub fn choose(choice: &KernelChoice) -> Result<Self> {
        let style = Style::of(choice, "metal")?;
        if choice.switch("bounds_checks")? == Some(true) {
            return Err(Error::unsupported("the Metal backend adds no bounds checks")
                .with_help("MTL_SHADER_VALIDATION=1 turns on Metal's own"));
        }
        Ok(Self { name: choice.to_string(), style, uses_subgroups: choice.switch("subgroups")? })
    }
}

impl Kernel for BuiltIn {
    fn name(&self) -> &str {
        &self.name
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let (metal, graph) = (Metal::of(device)?, bound_graph(problem, copies)?);
        let (queue, has_subgroups) = (&metal.queue, metal.has_subgroups());
        if self.uses_subgroups == Some(true) && !has_subgroups {
            return Err(Error::unsupported(format!("{} has no subgroups", metal.info.adapter)));
        }
        let target = Target {
            style: self.style,
            uses_subgroups: self.uses_subgroups.unwrap_or(has_subgroups),
            binding_bytes: BINDING_BYTES,
            workgroup_bytes: queue.device.maxThreadgroupMemoryLength(),
        };
        let Lowering { temporaries, shaders, .. } = Lowering::new(graph, target)?;
        shaders.iter().try_for_each(|shader| shader.ensure_binds_within(BINDING_BYTES))?;
        let temporaries = temporaries.iter().map(|(dtype, len)| {
            Ok(MetalBuffer::new(queue, len.saturating_mul(dtype.size()))?.argument())
        });
        let temporaries = temporaries.collect::<Result<Vec<_>>>()?;
        let pipelines = shaders.iter().map(|shader| Translated::compile(queue, shader));
        let pipelines = pipelines.collect::<Result<Vec<_>>>()?;
        let bind = |copy: &Vec<Binding>| {
            if copy.len() != graph.tensors().len() {
                return Err(Error::invalid(format!("the bindings are not {}'s", problem.name())));
            }
            let tensors = copy.iter().map(|binding| MetalBuffer::argument_of(binding, queue));
            let tensors = tensors.collect::<Result<Vec<_>>>()?;
            let find = |slot| match slot {
                Slot::Tensor(index) => tensors[index].clone(),
                Slot::Temporary(index) => temporaries[index].clone(),
            };
            pipelines.iter().map(|pipeline| pipeline.bind(find)).collect()
        };
        let calls = copies.iter().map(bind).collect::<Result<_>>()?;
        let names: Vec<&str> = shaders.iter().map(|shader| shader.name).collect();
        let detail = format!("translated from WGSL: {}", names.join(" + "));
        Ok(Box::new(PreparedPipelines { queue, calls, detail }))
    }
}

pub struct PreparedPipelines<'a> {
    pub queue: &'a Queue,
    /// One call's dispatches, for each copy of the tensors.
    pub calls: Vec<Vec<Dispatch>>,
    pub detail: String,
}

impl Launch for PreparedPipelines<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        self.queue.launch(&self.calls[copy], calls)
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}
