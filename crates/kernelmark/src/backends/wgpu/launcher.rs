//! The kernels of `overhead`, launched through this backend or straight on wgpu.

use std::num::NonZeroU64;
use std::rc::Rc;

use kernelmark_core::device::Binding;
use kernelmark_core::launcher::{Launcher, Submitter, Work};
use kernelmark_core::record::Style;
use kernelmark_core::{Error, Result};
use wgpu::{CommandBuffer, Features, PollType, SubmissionIndex};

use super::Wgpu;
use super::buffer::GpuBuffer;
use super::errors::lost;
use super::gpu::{Dispatch, Gpu};

/// The elements that one workgroup of `saxpy.wgsl` covers.
const SAXPY_SPAN: usize = 1024;

fn one_thread(element: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> out: array<{element}>;
@compute @workgroup_size(1) fn main() {{ {body} }}"
    )
}

impl Wgpu {
    fn compile(&self, source: &str, tensors: &[&Binding], groups: usize) -> Result<Dispatch> {
        let entry = |(binding, tensor): (u32, &&'_ Binding)| {
            let buffer = GpuBuffer::of(tensor, &self.gpu)?.clone();
            Some((binding, buffer, tensor.offset as u64, NonZeroU64::new(tensor.bytes as u64)))
        };
        let places: Option<Vec<_>> = (0..).zip(tensors).map(entry).collect();
        let places =
            places.ok_or_else(|| Error::unsupported("the tensors are on another device"))?;
        let entries = places.iter().map(|(binding, buffer, offset, size)| wgpu::BindGroupEntry {
            binding: *binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer,
                offset: *offset,
                size: *size,
            }),
        });
        let device = &self.gpu.device;
        self.gpu.guarded("compiling a probe", || {
            let source = wgpu::ShaderSource::Wgsl(source.into());
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &device
                    .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let tensors = device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &entries.collect::<Vec<_>>(),
            });
            Ok(Dispatch { pipeline, tensors, grid: [groups as u32, 1, 1] })
        })
    }
}

impl Launcher for Wgpu {
    fn submitter(&self, work: Work, style: Style) -> Result<Box<dyn Submitter + '_>> {
        let alone = |element, body: &str, out| self.compile(&one_thread(element, body), &[out], 1);
        let (dispatch, alpha) = match work {
            // A binding that the shader never mentions would be left out of its layout.
            Work::Empty { out } => (alone("u32", "_ = arrayLength(&out);", out)?, None),
            Work::Count { out } => (alone("f32", "out[0] += 1.0;", out)?, None),
            Work::Tag { tag, out } => {
                let body = format!("out[0] = vec2u({}u, {}u);", tag as u32, tag >> 32);
                (alone("vec2u", &body, out)?, None)
            }
            Work::Saxpy { .. } if !self.gpu.has(Features::IMMEDIATES) => {
                let adapter = &self.info.adapter;
                return Err(Error::unsupported(format!("{adapter} has no inline constants")));
            }
            Work::Saxpy { alpha, x, out } => {
                let groups = (out.bytes / 4).div_ceil(SAXPY_SPAN);
                (self.compile(include_str!("saxpy.wgsl"), &[out, x], groups)?, Some(alpha))
            }
        };
        let (gpu, call) = (self.gpu.as_ref(), Rc::from([dispatch]));
        let straight = Straight { gpu, call, alpha, recorded: None, ahead: None };
        match style {
            Style::Checked => Ok(Box::new(Layered(straight))),
            Style::Unchecked => Ok(Box::new(straight)),
            _ => Err(Error::unsupported(format!("wgpu has no {style} style"))),
        }
    }

    fn graph(&self, _: Work, _: u64) -> Result<Box<dyn Submitter + '_>> {
        Err(Error::unsupported("wgpu has no graphs: it submits a command buffer only once"))
    }
}

/// wgpu's own calls, as a program with no layer over it makes them.
struct Straight<'a> {
    gpu: &'a Gpu,
    call: Rc<[Dispatch]>,
    alpha: Option<f32>,
    recorded: Option<CommandBuffer>,
    ahead: Option<SubmissionIndex>,
}

impl Straight<'_> {
    fn poll(&self, submission_index: Option<SubmissionIndex>) -> bool {
        self.gpu.device.poll(PollType::Wait { submission_index, timeout: None }).is_ok()
    }

    fn wait_behind(&mut self, newest: Option<SubmissionIndex>) -> bool {
        std::mem::replace(&mut self.ahead, newest).is_none_or(|last| self.poll(Some(last)))
    }
}

impl Submitter for Straight<'_> {
    fn record(&mut self, launches: u64) -> Result<()> {
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        let (mut pass, dispatch) = (encoder.begin_compute_pass(&Default::default()), &self.call[0]);
        for _ in 0..launches {
            if let Some(alpha) = self.alpha {
                // The pipeline says how much room there is for constants.
                pass.set_pipeline(&dispatch.pipeline);
                pass.set_immediates(0, &alpha.to_le_bytes());
            }
            dispatch.record(&mut pass);
        }
        drop(pass);
        self.recorded = Some(encoder.finish());
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.gpu.queue.submit(self.recorded.take());
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.poll(None);
        Ok(())
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        self.record(1)?;
        let newest = self.gpu.queue.submit(self.recorded.take());
        self.wait_behind(newest);
        Ok(())
    }
}

/// The path that the built-in kernels take.
struct Layered<'a>(Straight<'a>);

const DOING: &str = "launching";

impl Layered<'_> {
    fn send(&mut self, launches: u64) -> Result<SubmissionIndex> {
        self.0.gpu.launch(&self.0.call, launches)?;
        self.0.gpu.flush()
    }
}

impl Submitter for Layered<'_> {
    fn record(&mut self, launches: u64) -> Result<()> {
        let gpu = self.0.gpu;
        if self.0.alpha.is_some() {
            // No built-in kernel has an inline constant, so the backend has no path for one.
            return gpu.guarded(DOING, || self.0.record(launches));
        }
        gpu.launch(&self.0.call, launches)?;
        self.0.recorded = Some(gpu.guarded(DOING, || gpu.encode(|_| Ok(())))?);
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        let (gpu, recorded) = (self.0.gpu, self.0.recorded.take());
        gpu.guarded(DOING, || gpu.queue.submit(recorded).map(drop).ok_or_else(|| lost(DOING)))
    }

    fn wait(&mut self) -> Result<()> {
        self.0.gpu.wait()
    }

    fn dispatch(&mut self, launches: u64) -> Result<()> {
        match self.0.alpha {
            Some(_) => self.record(launches).and_then(|()| self.submit()),
            None => self.send(launches).map(drop),
        }
    }

    fn dispatch_ahead(&mut self) -> Result<()> {
        let newest = self.send(1)?;
        self.0.wait_behind(Some(newest)).then_some(()).ok_or_else(|| lost("running"))
    }
}
