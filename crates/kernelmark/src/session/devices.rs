//! Finding the devices of this machine.

use std::time::Duration;

use kernelmark_core::Result;

use super::{Request, Settings};
use crate::backends::{self, Adapter, BACKENDS, DeviceChoice};
use crate::worker::{Worker, WorkerCommand};

/// Each backend with its adapters, or why it has none.
pub type Inventory = Vec<(&'static str, Result<Vec<Adapter>>)>;

/// Asks a new worker about each backend, since a broken driver can crash whoever loads it.
pub fn inventory(program: &WorkerCommand, timeout: Duration) -> Inventory {
    BACKENDS
        .iter()
        .map(|backend| (backend.name, discover(program, backend.name, timeout)))
        .collect()
}

/// [`inventory`] without the CPU, so that a build with no other backend starts no worker.
pub(super) fn gpu_inventory(program: &WorkerCommand, timeout: Duration) -> Inventory {
    let gpus = BACKENDS.iter().filter(|backend| !backend.is_host);
    gpus.map(|backend| (backend.name, discover(program, backend.name, timeout))).collect()
}

fn discover(program: &WorkerCommand, backend: &str, timeout: Duration) -> Result<Vec<Adapter>> {
    backends::driver(backend)?;
    Worker::start(program, timeout)?.ask(&Request::Discover { backend: backend.to_owned() })
}

/// The processor or card that a device is on this machine.
pub fn adapter_name(
    program: &WorkerCommand,
    device: &DeviceChoice,
    timeout: Duration,
) -> Result<String> {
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

/// Each card once, by the backend that reaches it most directly.
pub(super) fn distinct_adapters(inventory: &Inventory) -> Vec<(DeviceChoice, &Adapter)> {
    let mut all = adapters(inventory);
    let mut indirect: Vec<_> = BACKENDS.iter().filter(|backend| backend.indirection > 0).collect();
    indirect.sort_by_key(|backend| std::cmp::Reverse(backend.indirection));
    for portable in indirect.iter().map(|backend| backend.name) {
        let others = all.iter().filter(|(choice, _)| choice.backend != portable);
        let mut unmatched: Vec<&Adapter> = others.map(|found| found.1).collect();
        // Each adapter is matched at most once, since cards with no bus id may share a name.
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
pub fn choose_devices(settings: &Settings, program: &WorkerCommand) -> Vec<DeviceChoice> {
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
    if devices.is_empty() { vec![DeviceChoice::host()] } else { devices }
}

/// Each library that can serve as a kernel, with its version or why it cannot be loaded.
pub fn libraries(
    program: &WorkerCommand,
    timeout: Duration,
) -> Result<Vec<(String, Result<String>)>> {
    Worker::start(program, timeout)?.ask(&Request::Peers)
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
