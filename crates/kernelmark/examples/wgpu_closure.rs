//! Times a shader on a wgpu device of your own, then asks whether a larger workgroup is faster.
//!
//! `cargo run --release -p kernelmark --features wgpu-31 --example wgpu_closure`

use kernelmark::wgpu_31::{do_bench, do_bench_paired, wgpu};
use kernelmark::{BenchOptions, CompareOptions};

const ELEMENTS: u32 = 1 << 20;
const SHADER: &str = "
    override THREADS: u32;
    @group(0) @binding(0) var<storage, read_write> data: array<f32>;

    @compute @workgroup_size(THREADS)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        data[id.x] = 0.5 * data[id.x] + 1.0;
    }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() & wgpu::Features::TIMESTAMP_QUERY,
        ..Default::default()
    }))?;
    // One buffer for both shaders, so that its place in memory favours neither.
    let data = device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4 * u64::from(ELEMENTS),
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    });
    let [narrow, wide] = [32, 256].map(|threads| recorder(&device, &data, threads));

    let cold = do_bench(&device, &queue, &narrow, &BenchOptions::default())?;
    println!("{}, cold: {cold}", adapter.get_info().name);
    cold.warnings().iter().for_each(|warning| println!("  warning: {warning}"));

    let warm = CompareOptions::default().clear_cache(false);
    println!(
        "32 threads against 256, warm: {}",
        do_bench_paired(&device, &queue, &narrow, &wide, &warm)?
    );
    Ok(())
}

/// Compiles and binds now, and returns what records one call.
fn recorder(
    device: &wgpu::Device,
    data: &wgpu::Buffer,
    threads: u32,
) -> impl Fn(&mut wgpu::CommandEncoder) {
    let source = wgpu::ShaderSource::Wgsl(SHADER.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[("THREADS", threads.into())],
            ..Default::default()
        },
        cache: None,
    });
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: data.as_entire_binding() }],
    });
    move |encoder| {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(ELEMENTS / threads, 1, 1);
    }
}
