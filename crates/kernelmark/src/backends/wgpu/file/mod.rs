//! A `.wgsl` kernel file. An argument's position is its binding in group 0.

mod reflect;

use std::any::Any;
use std::num::NonZeroU64;
use std::rc::Rc;

use kernelmark_core::device::{Binding, Device, Launch};
use kernelmark_core::units::bytes;
use kernelmark_core::{Error, Result};
use wgpu::BufferUsages;

use self::reflect::{Entry, Resource, Shader};
use super::Wgpu;
use super::buffer::GpuBuffer;
use super::gpu::{Dispatch, Gpu};
use super::kernel::PreparedShaders;
use super::pipeline::{OVERHANG, buffer_layout};
use crate::files::{Expanded, Inspection, Recipe, Runner, Step, ensure_no_architecture, mask};

// A driver keeps its own cache.
pub(crate) static RUNNER: Runner = Runner { build: |_, _| Ok(()), prepare, inspect };

fn inspect(recipe: &Recipe, architecture: Option<&str>) -> Result<Inspection> {
    ensure_no_architecture(architecture)?;
    let shader = Shader::parse(&recipe.file.source().name, &Expanded::of(recipe)?)?;
    let describe = |step: &Step| {
        let Entry { workgroup_size: [x, y, z], workgroup_bytes, .. } =
            shader.entry(step, recipe)?;
        let shared = bytes(workgroup_bytes as f64);
        Ok((
            step.entry.clone(),
            format!("workgroups of {x} × {y} × {z}, {shared} of workgroup memory"),
        ))
    };
    let kernels = recipe.steps.iter().map(describe).collect::<Result<_>>()?;
    Ok(Inspection { compiler: "naga".to_owned(), kernels, warnings: String::new() })
}

fn elsewhere() -> Error {
    Error::unsupported("a WGSL kernel needs its tensors on a wgpu device")
}

fn prepare<'a>(
    device: &'a dyn Device,
    recipe: &Recipe,
    copies: &[Vec<Binding>],
) -> Result<Box<dyn Launch + 'a>> {
    let device: &Wgpu = (device as &dyn Any).downcast_ref().ok_or_else(elsewhere)?;
    let (gpu, source) = (&device.gpu, recipe.file.source());
    let expanded = Expanded::of(recipe)?;
    let (shader, text) = (Shader::parse(&source.name, &expanded)?, &expanded.text);
    if shader.uses_f16() && !gpu.has(wgpu::Features::SHADER_F16) {
        return Err(Error::unsupported(format!("{} has no f16 in shaders", gpu.info.name)));
    }
    let entries: Vec<Entry> =
        recipe.steps.iter().map(|step| shader.entry(step, recipe)).collect::<Result<_>>()?;
    recipe
        .steps
        .iter()
        .zip(&entries)
        .try_for_each(|(step, entry)| ensure_within_limits(gpu, step, entry))?;
    let module = gpu.guarded(&format!("compiling {}", source.name), || {
        let descriptor = wgpu::ShaderModuleDescriptor {
            label: Some(&source.name),
            source: wgpu::ShaderSource::Wgsl(text.as_str().into()),
        };
        // SAFETY: the checks are off only where the user has vouched for the shader by asking so.
        Ok(unsafe {
            gpu.device.create_shader_module_trusted(
                descriptor,
                wgpu::ShaderRuntimeChecks::all(recipe.checks_bounds),
            )
        })
    })?;
    // A shader that asks for a binding's length must hear the tensor's own.
    let overhang = if mask(text).contains("arrayLength") { 0 } else { OVERHANG };
    let mut calls: Vec<Vec<Dispatch>> = copies.iter().map(|_| Vec::new()).collect();
    for (step, entry) in recipe.steps.iter().zip(&entries) {
        let (layout, pipeline) = pipeline(gpu, &module, step, entry)?;
        for (call, copy) in calls.iter_mut().zip(copies) {
            let tensors = bind(gpu, &layout, entry, copy, overhang)?;
            call.push(Dispatch { pipeline: pipeline.clone(), tensors, grid: step.grid });
        }
    }
    let shared = entries.iter().map(|entry| entry.workgroup_bytes).max().unwrap_or(0);
    let checks = if recipe.checks_bounds { "on" } else { "off" };
    let detail = format!(
        "{:?}, bounds checks {checks}, {} of workgroup memory",
        gpu.info.backend,
        bytes(shared as f64)
    );
    Ok(Box::new(PreparedShaders {
        device,
        calls: calls.into_iter().map(Rc::from).collect(),
        detail,
    }))
}

fn ensure_within_limits(gpu: &Gpu, step: &Step, entry: &Entry) -> Result<()> {
    let (limits, [x, y, z]) = (&gpu.limits, entry.workgroup_size.map(u64::from));
    let longest = step.grid.into_iter().max().unwrap_or(1).into();
    for (needed, what, most, limit) in [
        (
            x.saturating_mul(y).saturating_mul(z),
            "invocations in a workgroup",
            limits.max_compute_invocations_per_workgroup,
            "max_compute_invocations_per_workgroup",
        ),
        (
            x,
            "invocations along x",
            limits.max_compute_workgroup_size_x,
            "max_compute_workgroup_size_x",
        ),
        (
            y,
            "invocations along y",
            limits.max_compute_workgroup_size_y,
            "max_compute_workgroup_size_y",
        ),
        (
            z,
            "invocations along z",
            limits.max_compute_workgroup_size_z,
            "max_compute_workgroup_size_z",
        ),
        (
            entry.workgroup_bytes,
            "bytes of workgroup memory",
            limits.max_compute_workgroup_storage_size,
            "max_compute_workgroup_storage_size",
        ),
        (
            longest,
            "workgroups along one side",
            limits.max_compute_workgroups_per_dimension,
            "max_compute_workgroups_per_dimension",
        ),
    ] {
        if needed > most.into() {
            let message = format!(
                "`{}` needs {needed} {what}, and this device's limit is {most} ({limit})",
                step.entry
            );
            return Err(Error::failed(message)
                .with_help("use less, or rule such values out with `require`"));
        }
    }
    Ok(())
}

fn pipeline(
    gpu: &Gpu,
    module: &wgpu::ShaderModule,
    step: &Step,
    entry: &Entry,
) -> Result<(wgpu::BindGroupLayout, wgpu::ComputePipeline)> {
    let (device, label) = (&gpu.device, Some(step.entry.as_str()));
    let entries: Vec<_> =
        entry.bindings.iter().map(|(binding, kind, _)| buffer_layout(*binding, *kind)).collect();
    gpu.guarded(&format!("compiling `{}`", step.entry), || {
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let groups = wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&groups)),
            module,
            entry_point: label,
            compilation_options: Default::default(),
            cache: None,
        });
        Ok((layout, pipeline))
    })
}

fn bind(
    gpu: &Rc<Gpu>,
    layout: &wgpu::BindGroupLayout,
    entry: &Entry,
    copy: &[Binding],
    overhang: usize,
) -> Result<wgpu::BindGroup> {
    let place = |resource: &Resource| match resource {
        Resource::Tensor(index) => {
            let (binding, most) = (&copy[*index], gpu.binding_bytes());
            if binding.bytes > most {
                let (needed, most) = (bytes(binding.bytes as f64), bytes(most as f64));
                let message =
                    format!("it needs a binding of {needed}, and this device allows {most}");
                return Err(Error::unsupported(message).with_help("use smaller sizes"));
            }
            let buffer = GpuBuffer::of(binding, gpu).ok_or_else(elsewhere)?;
            let room = (buffer.size() as usize - binding.offset).min(most);
            Ok((
                buffer.clone(),
                binding.offset,
                room.min(binding.bytes.next_multiple_of(4) + overhang),
            ))
        }
        Resource::Scalars(contents) => {
            let buffer = gpu.buffer(
                contents.len(),
                BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST,
            )?;
            gpu.write(&buffer, 0, contents).map(|()| (buffer, 0, contents.len()))
        }
    };
    let places: Vec<_> =
        entry.bindings.iter().map(|binding| place(&binding.2)).collect::<Result<_>>()?;
    let entries =
        entry.bindings.iter().zip(&places).map(|((binding, ..), (buffer, offset, size))| {
            let span = wgpu::BufferBinding {
                buffer,
                offset: *offset as u64,
                size: NonZeroU64::new(*size as u64),
            };
            wgpu::BindGroupEntry {
                binding: *binding,
                resource: wgpu::BindingResource::Buffer(span),
            }
        });
    let group =
        wgpu::BindGroupDescriptor { label: None, layout, entries: &entries.collect::<Vec<_>>() };
    gpu.guarded("binding the arguments", || Ok(gpu.device.create_bind_group(&group)))
}
