//! Finding devices and their ceilings.

use std::time::Duration;

use kernelmark_core::Result;
use kernelmark_core::device::{Cache, Workload};
use kernelmark_core::record::Peak;

use super::{Program, Request, Settings, Worker};
use crate::backends::{self, Adapter, BACKENDS, DeviceChoice};

/// Each backend with its adapters, or why it has none.
pub type Inventory = Vec<(&'static str, Result<Vec<Adapter>>)>;

/// Asks a new worker about each backend, since a broken driver can crash whoever loads it.
pub fn inventory(program: &Program, timeout: Duration) -> Inventory {
    let discover = |backend: &str| {
        backends::driver(backend)?;
        Worker::start(program, timeout)?.ask(&Request::Discover { backend: backend.to_owned() })
    };
    BACKENDS.iter().map(|backend| (backend.name, discover(backend.name))).collect()
}

/// The devices that the user named, or else the CPU and every hardware GPU.
pub fn choose_devices(settings: &Settings, program: &Program) -> Vec<DeviceChoice> {
    if !settings.devices.is_empty() && !settings.all_devices {
        return settings.devices.clone();
    }
    let mut devices = Vec::new();
    for (backend, adapters) in inventory(program, settings.timeout) {
        let wanted = adapters
            .into_iter()
            .flatten()
            .enumerate()
            .filter(|(_, adapter)| settings.all_devices || !adapter.is_software);
        devices
            .extend(wanted.map(|(index, _)| DeviceChoice { backend: backend.to_owned(), index }));
    }
    let named: Vec<_> =
        settings.devices.iter().filter(|named| !devices.contains(named)).cloned().collect();
    devices.extend(named);
    if devices.is_empty() { vec![DeviceChoice::cpu()] } else { devices }
}

/// The ceilings for data that half fills each cache, and for data that fits none.
pub(super) fn peak(choice: &DeviceChoice, threads: usize) -> Result<Peak> {
    let device = choice.open()?;
    let caches = &device.info().caches;
    let is_private = |level: usize| level + 1 < caches.len();
    let sizes = caches
        .iter()
        .enumerate()
        .map(|(level, size)| size / 2 * if is_private(level) { threads as u64 } else { 1 });
    let workloads = sizes
        .map(|size| Workload::new(threads, size, Cache::Warm))
        .chain([Workload::new(threads, u64::MAX, Cache::Cold)]);
    let mut peak = Peak::default();
    (peak.device, peak.adapter, peak.threads) =
        (choice.backend.clone(), device.info().adapter.clone(), threads);
    // The best of several, since a neighbour can only ever slow a probe down.
    let best = |work| {
        (0..3).filter_map(|_| device.ceiling(&work)).reduce(|mut best, next| {
            (best.flops_per_s, best.bytes_per_s) =
                (best.flops_per_s.max(next.flops_per_s), best.bytes_per_s.max(next.bytes_per_s));
            best
        })
    };
    peak.ceilings = workloads.filter_map(best).collect();
    Ok(peak)
}
