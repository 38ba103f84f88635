//! The sensors of an AMD card.

use kernelmark_core::device::GpuPeak;

use super::{Sensors, Started};
use crate::backends::cuda::ffi::rocm_smi::{self as c, Power, RocmSmi};
use crate::backends::cuda::ffi::{LibraryName, output, text};
use crate::backends::cuda::vendor::Vendor;

const LIBRARY: LibraryName = LibraryName {
    vendor: Vendor::Amd,
    files: [&["librocm_smi64.so.1", "librocm_smi64.so.7", "librocm_smi64.so.6"], &[]],
    companions: None,
};

/// By its place on the bus, since HIP_VISIBLE_DEVICES renumbers cards for HIP alone.
pub(super) fn open(bus_id: &str) -> Option<Sensors> {
    let library = LIBRARY.find(Ok).ok()?;
    let (smi, power) = (RocmSmi::load(&library).ok()?, Power::load(&library).ok());
    // SAFETY: each call writes one value, no more text than the length given, or a table of metrics
    // that is several times smaller than its room.
    unsafe {
        let started = output((), |_| (smi.init)(0)).map(|()| Started(smi.shut_down)).ok()?;
        let is_there = |card: &u32| {
            output(0, |to| (smi.bus_id)(*card, to))
                .is_ok_and(|id| spell(id).eq_ignore_ascii_case(bus_id))
        };
        let card = (0..output(0, |to| (smi.card_count)(to)).ok()?).find(is_there)?;
        let name = text(|to, len| (smi.name)(card, to, len as usize)).ok();
        Some(Box::new(move || {
            let (_keep, mut peak) = (&started, GpuPeak::default());
            let sensor =
                |sensor| output(0, |to| (smi.millidegrees)(card, sensor, c::CURRENT, to)).ok();
            let microwatts =
                power.as_ref().and_then(|p| output(0, |to| (p.microwatts)(card, to, &mut 0)).ok());
            peak.name.clone_from(&name);
            peak.temperature_c =
                sensor(c::JUNCTION).or_else(|| sensor(c::EDGE)).map(|t| t as f64 / 1e3);
            peak.power_w = microwatts.map(|microwatts| microwatts as f64 / 1e6);
            let mut table = vec![0u64; c::METRICS_ROOM / 8];
            if (smi.metrics)(card, table.as_mut_ptr().cast()) == 0 {
                let clock = |at| field(&table, at, 16).map(|mhz| [mhz as f64; 2]);
                peak.core_clock_mhz = clock(c::CORE_CLOCK_AT);
                peak.memory_clock_mhz = clock(c::MEMORY_CLOCK_AT);
                // What each bit means differs from one chip to the next.
                let status = field(&table, c::THROTTLE_STATUS_AT, 32);
                peak.throttle_reasons.extend(status.map(|bits| format!("status {bits:#x}")));
            }
            peak
        }))
    }
}

/// As HIP spells a bus id.
fn spell(id: u64) -> String {
    format!("{:04x}:{:02x}:{:02x}.{:x}", id >> 32, id >> 8 & 0xff, id >> 3 & 0x1f, id & 7)
}

/// The field at byte `at`, unless it is zero, or all ones for a card that lacks it.
fn field(table: &[u64], at: usize, bits: u32) -> Option<u64> {
    let ones = (1 << bits) - 1;
    Some(table[at / 8] >> (8 * (at % 8)) & ones).filter(|value| ![0, ones].contains(value))
}
