//! The sensors of an NVIDIA card.

use std::ffi::CString;
use std::ptr::null_mut;

use kernelmark_core::device::GpuPeak;

use super::{Sensors, Started};
use crate::backends::cuda::ffi::nvml::{self as c, Field, Fields, Nvml, Temperature, Throttling};
use crate::backends::cuda::ffi::{LibraryName, output, text};
use crate::backends::cuda::vendor::Vendor;

const LIBRARY: LibraryName = LibraryName {
    vendor: Vendor::Nvidia,
    files: [&["libnvidia-ml.so.1"], &["nvml.dll"]],
    companions: None,
};

/// Idling, and clocks that the user has fixed, are reported the same way and are not throttling.
const REASONS: [(u64, &str); 4] = [
    (c::POWER_CAP, "power cap"),
    (c::HEAT, "heat"),
    (c::POWER_BRAKE, "power brake"),
    (c::HARDWARE_SLOWDOWN, "hardware slowdown"),
];

/// By its place on the bus, since NVML and CUDA count cards in different orders.
pub(super) fn open(bus_id: &str) -> Option<Sensors> {
    let library = LIBRARY.find(Ok).ok()?;
    let (nvml, bus_id) = (Nvml::load(&library).ok()?, CString::new(bus_id).ok()?);
    let (temperature, throttling) =
        (Temperature::load(&library).ok(), Throttling::load(&library).ok());
    let fields = Fields::load(&library).ok();
    // SAFETY: each call writes one value, or no more text than the length given. The card's handle
    // is valid until the library is shut down, which the reader does when it is dropped.
    unsafe {
        let started = output((), |_| (nvml.init)()).map(|()| Started(nvml.shut_down)).ok()?;
        let card = output(null_mut(), |to| (nvml.card_at)(bus_id.as_ptr(), to)).ok()?;
        let name = text(|to, len| (nvml.name)(card, to, len as u32)).ok();
        Some(Box::new(move || {
            let (_keep, mut peak) = (&started, GpuPeak::default());
            let clock = |clock| output(0, |to| (nvml.megahertz)(card, clock, to)).ok();
            let celsius = temperature
                .as_ref()
                .and_then(|t| output(0, |to| (t.celsius)(card, c::DIE, to)).ok());
            let reasons =
                throttling.as_ref().and_then(|t| output(0, |to| (t.reasons)(card, to)).ok());
            peak.name.clone_from(&name);
            peak.temperature_c = celsius.map(f64::from);
            let instant = fields.as_ref().and_then(|fields| {
                let field = output(Field::of(c::INSTANT_MILLIWATTS), |to| {
                    (fields.read)(card, 1, to.cast())
                });
                field.ok().filter(|field| field.status == 0).map(|field| field.value)
            });
            // On most cards this other reading is a mean over a second, which outlasts the samples.
            let milliwatts = instant.or_else(|| output(0, |to| (nvml.milliwatts)(card, to)).ok());
            peak.power_w = milliwatts.map(|mw| f64::from(mw) / 1e3);
            peak.core_clock_mhz = clock(c::CORE_CLOCK).map(|mhz| [mhz.into(); 2]);
            peak.memory_clock_mhz = clock(c::MEMORY_CLOCK).map(|mhz| [mhz.into(); 2]);
            let active = REASONS.iter().filter(|(bits, _)| reasons.unwrap_or(0) & bits != 0);
            peak.throttle_reasons = active.map(|(_, reason)| (*reason).to_owned()).collect();
            peak
        }))
    }
}
