//! Compiling a shader within the device's limits, and binding it.

use std::num::NonZeroU64;

use kernelmark_core::graph::Slot;
use kernelmark_core::{Error, Result};

use super::gpu::{Dispatch, Gpu};
use crate::backends::wgsl::shader::Shader;

/// A binding runs on this far into the guard after its tensor, where an overrun can be seen. At
/// the binding's end, wgpu or the driver would hide it.
pub(super) const OVERHANG: usize = 256;

pub(super) struct Pipeline<'a> {
    gpu: &'a Gpu,
    shader: &'a Shader,
    layout: wgpu::BindGroupLayout,
    raw: wgpu::ComputePipeline,
    grid: [u32; 2],
}

/// Skips a shader that the device cannot launch. Returns its grid.
pub(super) fn ensure_within_limits(gpu: &Gpu, shader: &Shader) -> Result<[u32; 2]> {
    let (limits, name) = (&gpu.limits, shader.name);
    let beyond = |needs: String, most: String| {
        Error::unsupported(format!("{name} needs {needs}, and this device allows {most}"))
    };
    shader.ensure_binds_within(gpu.binding_bytes())?;
    let most_threads =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    for (needed, most, what) in [
        (shader.threads, most_threads, "threads in a workgroup"),
        (shader.operands.len(), limits.max_storage_buffers_per_shader_stage, "storage buffers"),
    ] {
        if needed > most as usize {
            return Err(beyond(format!("{needed} {what}"), most.to_string())
                .with_help("request at least wgpu's default limits"));
        }
    }
    let side = limits.max_compute_workgroups_per_dimension as usize;
    let height = shader.groups.div_ceil(side.max(1));
    if height > side {
        let needs = format!("{} workgroups", shader.groups);
        return Err(beyond(needs, format!("{side} by {side}")).with_help("use smaller sizes"));
    }
    Ok([shader.groups.div_ceil(height) as u32, height as u32])
}

pub(super) fn buffer_layout(
    binding: u32,
    ty: wgpu::BufferBindingType,
) -> wgpu::BindGroupLayoutEntry {
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
}

impl<'a> Pipeline<'a> {
    pub fn compile(gpu: &'a Gpu, shader: &'a Shader, checks_bounds: bool) -> Result<Self> {
        let (grid, device, label) =
            (ensure_within_limits(gpu, shader)?, &gpu.device, Some(shader.name));
        let entry = |(binding, is_written): (u32, bool)| {
            buffer_layout(binding, wgpu::BufferBindingType::Storage { read_only: !is_written })
        };
        let entries: Vec<_> = (0..)
            .zip(shader.operands.iter().map(|operand| operand.0.is_written))
            .map(entry)
            .collect();
        gpu.guarded(&format!("compiling {}", shader.name), || {
            let source = wgpu::ShaderSource::Wgsl(shader.source(grid[0]).into());
            // SAFETY: the source is this crate's own. Its loops are counted, its divisors are sizes
            // of at least 1, and its indices stay within the places that `bind` binds in full.
            let module = unsafe {
                device.create_shader_module_trusted(
                    wgpu::ShaderModuleDescriptor { label, source },
                    wgpu::ShaderRuntimeChecks::all(checks_bounds),
                )
            };
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let groups = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: 0,
            });
            let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&groups),
                module: &module,
                entry_point: None,
                // Every shader writes its workgroup memory before reading it.
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            });
            Ok(Self { gpu, shader, layout, raw, grid })
        })
    }

    /// `find` gives the buffer that holds a slot, and the slot's first byte.
    pub fn bind<'b>(&self, find: impl Fn(Slot) -> (&'b wgpu::Buffer, usize)) -> Result<Dispatch> {
        let entries = (0..).zip(&self.shader.operands).map(|(binding, (_, place))| {
            let (buffer, first_byte) = find(place.slot);
            let offset = (first_byte + place.start * place.dtype.size()) as u64;
            let needed = place.bytes().next_multiple_of(4);
            let room = buffer.size().saturating_sub(offset).min(self.gpu.binding_bytes() as u64);
            // Never less than is needed, so that wgpu refuses a buffer that is too short.
            let size = NonZeroU64::new(room.clamp(needed as u64, (needed + OVERHANG) as u64));
            let resource =
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size });
            wgpu::BindGroupEntry { binding, resource }
        });
        let entries: Vec<_> = entries.collect();
        let group = wgpu::BindGroupDescriptor {
            label: Some(self.shader.name),
            layout: &self.layout,
            entries: &entries,
        };
        self.gpu.guarded(&format!("binding {}", self.shader.name), || {
            let tensors = self.gpu.device.create_bind_group(&group);
            Ok(Dispatch {
                pipeline: self.raw.clone(),
                tensors,
                grid: [self.grid[0], self.grid[1], 1],
            })
        })
    }
}
