//! Finding devices and their ceilings.

use std::time::{Duration, Instant};

use kernelmark_core::Result;
use kernelmark_core::device::{Cache, Device, PeakRate, Workload};
use kernelmark_core::record::Peak;

use super::{Program, Request, Settings, Worker};
use crate::backends::{self, Adapter, BACKENDS, DeviceChoice};

/// Each backend with its adapters, or why it has none.
pub type Inventory = Vec<(&'static str, Result<Vec<Adapter>>)>;

/// Asks a new worker about each backend, since a broken driver can crash whoever loads it.
pub fn inventory(program: &Program, timeout: Duration) -> Inventory {
    BACKENDS
        .iter()
        .map(|backend| (backend.name, discover(program, backend.name, timeout)))
        .collect()
}

/// [`inventory`] without the CPU, so that a build with no other backend starts no worker.
pub(super) fn gpu_inventory(program: &Program, timeout: Duration) -> Inventory {
    let gpus = BACKENDS.iter().filter(|backend| backend.name != "cpu");
    gpus.map(|backend| (backend.name, discover(program, backend.name, timeout))).collect()
}

fn discover(program: &Program, backend: &str, timeout: Duration) -> Result<Vec<Adapter>> {
    backends::driver(backend)?;
    Worker::start(program, timeout)?.ask(&Request::Discover { backend: backend.to_owned() })
}

/// The processor or card that a device is on this machine.
pub fn adapter_name(program: &Program, device: &DeviceChoice, timeout: Duration) -> Result<String> {
    let adapter = discover(program, &device.backend, timeout)?.into_iter().nth(device.index);
    adapter.map(|adapter| adapter.name).ok_or_else(|| {
        kernelmark_core::Error::unsupported(format!("there is no {device}"))
            .with_help("see `kernelmark devices`")
    })
}

pub(super) fn adapters(inventory: &Inventory) -> Vec<(DeviceChoice, &Adapter)> {
    let of_backends = inventory.iter().flat_map(|(backend, adapters)| {
        let choice = |index| DeviceChoice { backend: (*backend).to_owned(), index };
        adapters.iter().flatten().enumerate().map(move |(index, adapter)| (choice(index), adapter))
    });
    of_backends.collect()
}

/// Each card once: wgpu gives way to the card's own backend, and MLX to either.
pub(super) fn distinct_adapters(inventory: &Inventory) -> Vec<(DeviceChoice, &Adapter)> {
    let mut all = adapters(inventory);
    for portable in ["mlx", "wgpu"] {
        let others = all.iter().filter(|(choice, _)| choice.backend != portable);
        let mut unmatched: Vec<&Adapter> = others.map(|found| found.1).collect();
        // One for one, since cards with no bus id may have the same name.
        all.retain(|(choice, adapter)| {
            let is_twin = |own: &&Adapter| choice.backend == portable && is_same_card(own, adapter);
            unmatched.iter().position(is_twin).map(|twin| unmatched.remove(twin)).is_none()
        });
    }
    all
}

fn is_same_card(own: &Adapter, portable: &Adapter) -> bool {
    match (&own.bus_id, &portable.bus_id) {
        (Some(own), Some(portable)) => own.eq_ignore_ascii_case(portable),
        // Mesa puts its driver after the name, in brackets.
        _ => portable.name.split(" (").next() == Some(&own.name),
    }
}

/// The devices that the user named, or else the CPU and every hardware GPU, each once.
pub fn choose_devices(settings: &Settings, program: &Program) -> Vec<DeviceChoice> {
    if !settings.devices.is_empty() && !settings.all_devices {
        return settings.devices.clone();
    }
    let inventory = inventory(program, settings.timeout);
    let found =
        if settings.all_devices { adapters(&inventory) } else { distinct_adapters(&inventory) };
    let wanted = found.into_iter().filter(|found| settings.all_devices || !found.1.is_software);
    let mut devices: Vec<_> = wanted.map(|found| found.0).collect();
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
        let tries = (0..3).map(|_| device.ceiling(&work)).collect::<Result<Vec<_>>>()?;
        Ok(tries.into_iter().flatten().reduce(|mut best, next| {
            (best.flops_per_s, best.bytes_per_s) =
                (best.flops_per_s.max(next.flops_per_s), best.bytes_per_s.max(next.bytes_per_s));
            best
        }))
    };
    peak.ceilings = workloads.filter_map(|work| best(work).transpose()).collect::<Result<_>>()?;
    peak.rates = device.peak_rates()?;
    if !device.info().shares_host_memory {
        peak.rates.extend(transfer_rates(device.as_ref())?);
    }
    Ok(peak)
}

/// Through the same calls as end-to-end timing, from and to ordinary memory of the host.
fn transfer_rates(device: &dyn Device) -> Result<[PeakRate; 2]> {
    const SIZE: usize = 64 << 20;
    let (buffer, mut bytes) = (device.allocate(SIZE)?, vec![1; SIZE]);
    let best = |transfer: &mut dyn FnMut() -> Result<()>| {
        (0..5).try_fold(0.0, |best: f64, _| {
            let start = Instant::now();
            transfer().and_then(|()| device.synchronize())?;
            Ok(best.max(SIZE as f64 / start.elapsed().as_secs_f64()))
        })
    };
    Ok([
        PeakRate::traffic("upload", best(&mut || buffer.write(0, &bytes))?),
        PeakRate::traffic("readback", best(&mut || buffer.read(0, &mut bytes))?),
    ])
}

#[cfg(test)]
mod tests {
    use super::{Adapter, Inventory, distinct_adapters};

    fn adapter((name, bus_id): &(&str, Option<&str>)) -> Adapter {
        Adapter {
            name: (*name).to_owned(),
            driver: String::new(),
            is_software: false,
            bus_id: bus_id.map(str::to_owned),
        }
    }

    fn names(inventory: &Inventory) -> Vec<String> {
        distinct_adapters(inventory).iter().map(|found| found.0.to_string()).collect()
    }

    fn chosen(wgpu: &[(&str, Option<&str>)], cuda: &[(&str, Option<&str>)]) -> Vec<String> {
        let backends = [("wgpu", wgpu), ("cuda", cuda)];
        names(&backends.map(|(name, cards)| (name, Ok(cards.iter().map(adapter).collect()))).into())
    }

    #[test]
    fn a_card_that_two_backends_reach_is_chosen_once() {
        let (first, second) = (("A", Some("0000:0a:00.0")), ("A", Some("0000:0b:00.0")));
        assert_eq!(chosen(&[first, second], &[("A", Some("0000:0B:00.0"))]), ["wgpu", "cuda"]);
        assert_eq!(chosen(&[("A (RADV)", None), ("A", None)], &[first]), ["wgpu:1", "cuda"]);
        assert_eq!(chosen(&[("A100", None)], &[first]), ["wgpu", "cuda"]);
    }

    #[test]
    fn a_mac_is_reached_by_metal_alone() {
        let chip = || Ok(vec![adapter(&("Apple M2", None))]);
        let inventory = vec![("wgpu", chip()), ("metal", chip()), ("mlx", chip())];
        assert_eq!(names(&inventory), ["metal"]);
    }
}
