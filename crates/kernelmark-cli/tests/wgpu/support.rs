//! Finding a device, and work of a known size.

use std::any::Any;
use std::io::Write;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Instant;

use kernelmark::device::KernelChoice;
use kernelmark::wgpu_31::{Wgpu, wgpu};
use kernelmark::{BenchOptions, BenchResult, Case, Device, Status, ToProblem, check_kernel};

/// Says that a test was skipped, or fails it if `KERNELMARK_REQUIRE` names what it lacks.
pub fn skip(lacking: &str) {
    let required = std::env::var("KERNELMARK_REQUIRE").unwrap_or_default();
    assert!(
        required.split(',').all(|name| name.trim() != lacking),
        "`{lacking}` is required, and missing"
    );
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Not `eprintln!`, which the test harness would swallow.
    std::io::stderr().write_all(format!("skipped {test}: no {lacking}\n").as_bytes()).unwrap();
}

static MACHINE: RwLock<()> = RwLock::new(());

/// Keeps the machine to one test, which times something.
pub fn alone() -> RwLockWriteGuard<'static, ()> {
    MACHINE.write().unwrap_or_else(PoisonError::into_inner)
}

/// Fails unless one of a few measurements lies in `range`. A busy machine spoils some at random,
/// and a fault spoils them all.
#[track_caller]
pub fn assert_settles_in(range: Range<f64>, measure: impl FnMut() -> f64) {
    let mut seen = Vec::new();
    let is_within = std::iter::repeat_with(measure).take(6).any(|value| {
        seen.push(value);
        range.contains(&value)
    });
    assert!(is_within, "none of {seen:?} is in {range:?}");
}

static ADAPTER: LazyLock<Option<wgpu::Adapter>> = LazyLock::new(|| {
    let mut settings = wgpu::InstanceDescriptor::new_without_display_handle();
    settings.flags = wgpu::InstanceFlags::empty();
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let request = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    pollster::block_on(wgpu::Instance::new(settings.with_env()).request_adapter(&request)).ok()
});

/// A device as a user would have it.
pub struct Own {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    _turn: Box<dyn Any>,
}

impl Own {
    /// With timestamps, subgroups and f16, and the adapter's limits.
    pub fn open() -> Option<Self> {
        Self::altered(|_| {})
    }

    pub fn altered(alter: impl FnOnce(&mut wgpu::DeviceDescriptor)) -> Option<Self> {
        Self::request(Box::new(MACHINE.read().unwrap_or_else(PoisonError::into_inner)), alter)
    }

    /// As [`open`](Self::open), with no other test running.
    pub fn alone() -> Option<Self> {
        Self::request(Box::new(alone()), |_| {})
    }

    fn request(
        turn: Box<dyn Any>,
        alter: impl FnOnce(&mut wgpu::DeviceDescriptor),
    ) -> Option<Self> {
        let Some(adapter) = &*ADAPTER else {
            skip("wgpu");
            return None;
        };
        let wanted =
            wgpu::Features::TIMESTAMP_QUERY | wgpu::Features::SUBGROUP | wgpu::Features::SHADER_F16;
        let mut request = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        alter(&mut request);
        let (device, queue) = pollster::block_on(adapter.request_device(&request)).unwrap();
        Some(Self { device, queue, _turn: turn })
    }

    pub fn backend(&self) -> Wgpu {
        Wgpu::new(&self.device, &self.queue)
    }

    pub fn wait(&self) {
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }
}

pub fn case(text: &str) -> Case {
    text.parse().unwrap()
}

/// A few warm samples.
pub fn brief() -> BenchOptions {
    BenchOptions::default().clear_cache(false).warmup_runs(2).runs(7)
}

pub fn check(device: &dyn Device, kernel: &str, pattern: &dyn ToProblem) -> BenchResult {
    let kernel = device.kernel(&KernelChoice::parse(kernel, 1).unwrap()).unwrap();
    check_kernel(pattern, device, kernel.as_ref(), &brief()).unwrap()
}

#[track_caller]
pub fn assert_ok(result: &BenchResult) {
    assert_eq!(
        result.status,
        Status::Ok,
        "{} on {}: {:?}",
        result.kernel,
        result.case,
        result.reason
    );
}

#[track_caller]
pub fn assert_mentions<T: AsRef<str> + std::fmt::Debug>(
    texts: impl IntoIterator<Item = T>,
    words: &str,
) {
    let texts: Vec<T> = texts.into_iter().collect();
    assert!(texts.iter().any(|text| text.as_ref().contains(words)), "no `{words}` in {texts:?}");
}

/// A user's shader, whose time is all arithmetic.
pub struct Spin {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    groups: u32,
}

impl Spin {
    /// One whose dispatch takes at least `ms` on the host's clock.
    pub fn lasting(own: &Own, ms: f64) -> Self {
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
        let mut spin = Self { pipeline, bindings, groups: 1 };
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
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        let width = self.groups.min(1 << 15);
        (0..dispatches).for_each(|_| pass.dispatch_workgroups(width, self.groups / width, 1));
    }
}
