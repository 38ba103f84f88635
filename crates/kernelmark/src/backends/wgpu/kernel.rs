//! The built-in kernels: a graph lowered to shaders, compiled and bound.

use std::any::Any;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch};
use kernelmark_core::graph::Slot;
use kernelmark_core::{DType, Error, Problem, Result};
use wgpu::Features;

use super::Wgpu;
use super::buffer::GpuBuffer;
use super::gpu::Dispatch;
use super::pipeline::{Pipeline, ensure_within_limits};
use crate::backends::support::bound_graph;
use crate::backends::wgsl::lower::{Lowering, Style, Target};

pub(super) struct BuiltIn {
    name: String,
    style: Style,
    checks_bounds: bool,
    /// By default, wherever the device has them.
    uses_subgroups: Option<bool>,
}

impl BuiltIn {
    pub fn choose(choice: &KernelChoice) -> Result<Self> {
        let style = Style::of(choice, "wgpu")?;
        Ok(Self {
            name: choice.to_string(),
            style,
            checks_bounds: choice.switch("bounds_checks")?.unwrap_or(false),
            uses_subgroups: choice.switch("subgroups")?,
        })
    }

    fn target(&self, device: &Wgpu, dtype: DType) -> Result<Target> {
        let (gpu, adapter) = (&device.gpu, &device.info.adapter);
        if dtype == DType::F16 && !gpu.has(Features::SHADER_F16) {
            return Err(Error::unsupported(format!("{adapter} has no f16 in shaders"))
                .with_help("use dtype=bf16 or f32, which every adapter can run"));
        }
        let has_subgroups = gpu.has(Features::SUBGROUP);
        if self.uses_subgroups == Some(true) && !has_subgroups {
            return Err(Error::unsupported(format!("{adapter} has no subgroups")));
        }
        Ok(Target {
            style: self.style,
            uses_subgroups: self.uses_subgroups.unwrap_or(has_subgroups),
            binding_bytes: gpu.binding_bytes(),
            workgroup_bytes: gpu.limits.max_compute_workgroup_storage_size as usize,
        })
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
        let elsewhere =
            || Error::unsupported(format!("{} needs its tensors on a wgpu device", self.name));
        let device: &Wgpu = (device as &dyn Any).downcast_ref().ok_or_else(elsewhere)?;
        let graph = bound_graph(problem, copies)?;
        let gpu = &device.gpu;
        let Lowering { temporaries, shaders, .. } =
            Lowering::new(graph, self.target(device, graph.dtype())?)?;
        // Before anything is allocated for a case that cannot run.
        shaders.iter().try_for_each(|shader| ensure_within_limits(gpu, shader).map(drop))?;
        let temporaries =
            temporaries.iter().map(|(dtype, len)| gpu.storage(len.saturating_mul(dtype.size())));
        let temporaries = temporaries.collect::<Result<Vec<_>>>()?;
        let pipelines =
            shaders.iter().map(|shader| Pipeline::compile(gpu, shader, self.checks_bounds));
        let pipelines = pipelines.collect::<Result<Vec<_>>>()?;
        let bind = |copy: &Vec<Binding>| {
            let tensors: Vec<_> = copy
                .iter()
                .filter_map(|binding| Some((GpuBuffer::of(binding, gpu)?, binding.offset)))
                .collect();
            if tensors.len() != graph.tensors().len() {
                return Err(elsewhere());
            }
            let find = |slot| match slot {
                Slot::Tensor(index) => tensors[index],
                Slot::Temporary(index) => (&temporaries[index], 0),
            };
            pipelines.iter().map(|pipeline| pipeline.bind(find)).collect()
        };
        let calls = copies.iter().map(bind).collect::<Result<_>>()?;

        let names: Vec<&str> = shaders.iter().map(|shader| shader.name).collect();
        let subgroups =
            if shaders.iter().any(|shader| shader.uses_subgroups) { ", subgroups" } else { "" };
        let checks = if self.checks_bounds { "on" } else { "off" };
        let detail = format!(
            "{:?}, bounds checks {checks}{subgroups}: {}",
            gpu.info.backend,
            names.join(" + ")
        );
        Ok(Box::new(PreparedShaders { device, calls, detail }))
    }
}

pub(super) struct PreparedShaders<'a> {
    pub device: &'a Wgpu,
    /// One call's dispatches, for each copy of the tensors.
    pub calls: Vec<Rc<[Dispatch]>>,
    pub detail: String,
}

impl Launch for PreparedShaders<'_> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        self.device.gpu.launch(&self.calls[copy], calls)
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}
