//! Finding a device, and what several tests assert.

use std::any::Any;
use std::sync::{LazyLock, PoisonError, RwLock};
use std::time::Duration;

use kernelmark::device::KernelChoice;
use kernelmark::wgpu_31::{Wgpu, wgpu};
use kernelmark::{
    BenchOptions, BenchResult, Case, Device, Measurement, Status, ToProblem, check_kernel,
};

static MACHINE: RwLock<()> = RwLock::new(());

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
        Self::request(Box::new(MACHINE.write().unwrap_or_else(PoisonError::into_inner)), |_| {})
    }

    fn request(
        turn: Box<dyn Any>,
        alter: impl FnOnce(&mut wgpu::DeviceDescriptor),
    ) -> Option<Self> {
        let Some(adapter) = &*ADAPTER else {
            test_support::skip("wgpu", "wgpu found no adapter");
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

#[track_caller]
pub fn assert_by_device(times: &Measurement) {
    let warnings = times.warnings();
    assert!(warnings.iter().all(|warning| !warning.contains("host's clock")), "{warnings:?}");
}

/// Fails unless a reading of the device's clock lies between two spans. The margins allow for
/// clocks that run at slightly different rates, and for a tick of the coarsest known clock.
#[track_caller]
pub fn assert_within(least: Duration, reading_ns: f64, most: Duration) {
    const TICK_NS: f64 = 65_536.0;
    let [least_ns, most_ns] = [least, most].map(|span| span.as_nanos() as f64);
    assert!(
        (0.98 * least_ns - TICK_NS..=1.02 * most_ns + TICK_NS).contains(&reading_ns),
        "{reading_ns} ns is not between {least:?} and {most:?}"
    );
}
