//! Work for the device, and the test's own readings of how long it took.

use std::time::{Duration, Instant};

use kernelmark::wgpu_31::wgpu;

use crate::support::Own;

/// A user's shader, whose time is all arithmetic.
pub struct Spin {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    groups: u32,
}

impl Spin {
    /// One whose dispatch has this many workgroups, which is a power of two.
    pub fn new(own: &Own, groups: u32) -> Self {
        const SHADER: &str = "
            @group(0) @binding(0) var<storage, read_write> data: array<f32, 64>;
            @compute @workgroup_size(64)
            fn main(@builtin(local_invocation_index) thread: u32) {
                var value = data[thread];
                for (var turn = 0; turn < 2000; turn++) { value = fma(value, value, 0.125); }
                if value < 0.0 { data[thread] = value; }
            }";
        let (device, source) = (&own.device, wgpu::ShaderSource::Wgsl(SHADER.into()));
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let data = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 256,
            usage: wgpu::BufferUsages::STORAGE,
            mapped_at_creation: false,
        });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: data.as_entire_binding() }],
        });
        Self { pipeline, bindings, groups }
    }

    /// One whose dispatch takes at least `ms` on the host's clock.
    pub fn lasting(own: &Own, ms: f64) -> Self {
        let mut spin = Self::new(own, 1);
        while (0..5).any(|_| spin.host_ns(own) < ms * 1e6) {
            spin.groups *= 2;
        }
        spin
    }

    /// By the test's own reading of the host's clock, from submission to completion.
    pub fn host_ns(&self, own: &Own) -> f64 {
        let mut encoder = own.device.create_command_encoder(&Default::default());
        self.record(&mut encoder, 1);
        let commands = encoder.finish();
        let start = Instant::now();
        own.queue.submit([commands]);
        own.wait();
        start.elapsed().as_nanos() as f64
    }

    /// One pass.
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder, dispatches: u32) {
        self.dispatch(&mut encoder.begin_compute_pass(&Default::default()), dispatches);
    }

    /// Several passes, with a timestamp at the start of the first and at the end of the last.
    pub fn record_stamped(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        stamps: &Timestamps,
        passes: u32,
        dispatches: u32,
    ) {
        for number in 1..=passes {
            let writes = wgpu::ComputePassTimestampWrites {
                query_set: &stamps.0,
                beginning_of_pass_write_index: (number == 1).then_some(0),
                end_of_pass_write_index: (number == passes).then_some(1),
            };
            let timestamp_writes = (number == 1 || number == passes).then_some(writes);
            let pass = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
            self.dispatch(&mut encoder.begin_compute_pass(&pass), dispatches);
        }
    }

    fn dispatch(&self, pass: &mut wgpu::ComputePass, dispatches: u32) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        let width = self.groups.min(1 << 15);
        (0..dispatches).for_each(|_| pass.dispatch_workgroups(width, self.groups / width, 1));
    }
}

/// A pair of timestamp queries that kernelmark knows nothing of.
pub struct Timestamps(wgpu::QuerySet);

impl Timestamps {
    pub fn new(own: &Own) -> Self {
        let pair =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        Self(own.device.create_query_set(&pair))
    }

    /// The time between the two, as they were last written.
    pub fn span(&self, own: &Own) -> Duration {
        use wgpu::BufferUsages as Usage;
        let usages = [Usage::QUERY_RESOLVE | Usage::COPY_SRC, Usage::COPY_DST | Usage::MAP_READ];
        let [resolved, mapped] = usages.map(|usage| {
            let buffer =
                wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false };
            own.device.create_buffer(&buffer)
        });
        let mut encoder = own.device.create_command_encoder(&Default::default());
        encoder.resolve_query_set(&self.0, 0..2, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &mapped, 0, 16);
        own.queue.submit([encoder.finish()]);
        mapped.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        own.wait();
        let bytes = mapped.get_mapped_range(..).unwrap();
        let [start, end] = [0, 1].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        assert!(start != 0 && start <= end, "the timestamps are {start} and {end}");
        let period_ns = f64::from(own.queue.get_timestamp_period());
        Duration::from_nanos(((end - start) as f64 * period_ns) as u64)
    }
}
