//! Finding adapters, each card once, and opening one.

use kernelmark_core::device::Device;
use kernelmark_core::units::count;
use kernelmark_core::{Error, Result};
use wgpu::{AdapterInfo, Backend, DeviceType, Features};

use super::Wgpu;
use super::errors::{Inbox, finish};
use super::gpu::Gpu;
use crate::backends::Adapter;

const WANTED: Features = Features::TIMESTAMP_QUERY
    .union(Features::SUBGROUP)
    .union(Features::SHADER_F16)
    .union(Features::IMMEDIATES);

pub(super) fn discover() -> Result<Vec<Adapter>> {
    let describe = |adapter: &wgpu::Adapter| {
        let info = adapter.get_info();
        let extras = [
            (Features::TIMESTAMP_QUERY, ", timestamps"),
            (Features::SUBGROUP, ", subgroups"),
            (Features::SHADER_F16, ", f16"),
        ];
        let extras = extras.iter().filter(|extra| adapter.features().contains(extra.0));
        let extras: String = extras.map(|extra| extra.1).collect();
        let driver = format!("{:?} {} {}", info.backend, info.driver, info.driver_info);
        Adapter {
            driver: driver.trim_end().to_owned() + &extras,
            is_software: info.device_type == DeviceType::Cpu,
            bus_id: bus_id(&info),
            name: info.name,
        }
    };
    Ok(adapters()?.iter().map(describe).collect())
}

pub(super) fn open(index: usize) -> Result<Box<dyn Device>> {
    let adapters = adapters()?;
    let adapter = adapters.get(index).ok_or_else(|| {
        Error::unsupported(format!("there is no wgpu:{index}"))
            .with_help(format!("`kernelmark devices` lists {}", count(adapters.len(), "adapter")))
    })?;
    let request = wgpu::DeviceDescriptor {
        label: Some("kernelmark"),
        required_features: adapter.features() & WANTED,
        required_limits: adapter.limits(),
        ..Default::default()
    };
    let (device, queue) = finish(adapter.request_device(&request)).map_err(|error| {
        Error::failed(format!("wgpu cannot open {}", adapter.get_info().name))
            .because(error)
            .with_help("update its driver, or choose another API with WGPU_BACKEND")
    })?;
    let mut gpu = Gpu::new(&device, &queue);
    gpu.inbox = Some(Inbox::of(&device));
    Ok(Box::new(Wgpu::on(gpu)))
}

pub(super) fn bus_id(info: &AdapterInfo) -> Option<String> {
    Some(info.device_pci_bus_id.clone()).filter(|id| !id.is_empty())
}

fn adapters() -> Result<Vec<wgpu::Adapter>> {
    let mut settings = wgpu::InstanceDescriptor::new_without_display_handle();
    // A debug build would otherwise load the validation layers, and time them.
    settings.flags = wgpu::InstanceFlags::empty();
    // Past its budget a driver pages buffers out, and the times would be those of the bus.
    settings.memory_budget_thresholds.for_resource_creation = Some(97);
    let settings = settings.with_env();
    let apis = settings.backends;
    let all = finish(wgpu::Instance::new(settings).enumerate_adapters(apis));
    let infos: Vec<AdapterInfo> = all.iter().map(wgpu::Adapter::get_info).collect();
    if all.is_empty() {
        return Err(
            Error::unsupported("wgpu found no Vulkan, Metal or DX12 adapter").with_help(remedy())
        );
    }
    Ok(distinct(&infos).into_iter().map(|index| all[index].clone()).collect())
}

fn remedy() -> String {
    let narrowing = ["WGPU_BACKEND", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
    match narrowing.iter().find(|name| std::env::var_os(name).is_some()) {
        Some(name) => format!("{name} is set and may hide one; correct it or unset it"),
        None if cfg!(target_os = "linux") => "install the Vulkan loader and the card's driver; on Debian, libvulkan1 and mesa-vulkan-drivers, which also has a software adapter".to_owned(),
        None => "install the card's driver, or in a virtual machine, turn on its GPU support".to_owned(),
    }
}

/// The indices of one adapter for each card, by its best API, with the likeliest card first.
fn distinct(all: &[AdapterInfo]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..all.len()).collect();
    order.sort_by_key(|index| {
        let kind = match all[*index].device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        };
        // Without a newer compiler than Windows ships, DX12 has neither f16 nor subgroups.
        let api =
            [Backend::Metal, Backend::Vulkan].iter().position(|api| *api == all[*index].backend);
        (kind, api.unwrap_or(2))
    });
    let is_same_card = |a: &AdapterInfo, b: &AdapterInfo| match a.backend == b.backend {
        // Two drivers of one API, and not two cards of one model.
        true => bus_id(a).is_some() && bus_id(a) == bus_id(b),
        false => (a.vendor, a.device) == (b.vendor, b.device) || a.name == b.name,
    };
    let mut kept: Vec<usize> = Vec::new();
    for index in order {
        if !kept.iter().any(|earlier| is_same_card(&all[*earlier], &all[index])) {
            kept.push(index);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Vulkan};
    use wgpu::DeviceType::{Cpu, DiscreteGpu, IntegratedGpu};

    use super::{AdapterInfo, distinct};

    #[test]
    fn each_card_is_listed_once_and_software_last() {
        let all = [
            (Cpu, Vulkan, 1, ""),
            (DiscreteGpu, Dx12, 2, "0000:01:00.0"),
            (IntegratedGpu, Dx12, 3, ""),
            (DiscreteGpu, Vulkan, 2, "0000:01:00.0"),
            (DiscreteGpu, Vulkan, 2, "0000:02:00.0"),
            (DiscreteGpu, Vulkan, 2, "0000:02:00.0"),
        ]
        .map(|(kind, api, model, bus)| AdapterInfo {
            name: format!("model {model}"),
            device: model,
            device_pci_bus_id: bus.to_owned(),
            ..AdapterInfo::new(kind, api)
        });
        assert_eq!(distinct(&all), [3, 4, 2, 0]);
    }
}
