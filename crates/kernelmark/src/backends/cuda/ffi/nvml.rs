//! NVIDIA's management library: `nvml.h`. Nothing here changes a setting.

use std::ffi::{c_char, c_int, c_uint};

use super::Handle;

functions! {
    Nvml {
        init() = "nvmlInit_v2";
        shut_down() = "nvmlShutdown";
        card_at(*const c_char, *mut Handle) = "nvmlDeviceGetHandleByPciBusId_v2";
        name(Handle, *mut c_char, c_uint) = "nvmlDeviceGetName";
        milliwatts(Handle, *mut c_uint) = "nvmlDeviceGetPowerUsage";
        megahertz(Handle, c_int, *mut c_uint) = "nvmlDeviceGetClockInfo";
    }
}

// These two are deprecated. With a table each, a driver that drops one loses only that reading.
functions! {
    Temperature {
        celsius(Handle, c_int, *mut c_uint) = "nvmlDeviceGetTemperature";
    }
}

functions! {
    Throttling {
        reasons(Handle, *mut u64) = "nvmlDeviceGetCurrentClocksThrottleReasons";
    }
}

functions! {
    Fields {
        read(Handle, c_int, Handle) = "nvmlDeviceGetFieldValues";
    }
}

/// `nvmlFieldValue_t`, for a field whose value is an unsigned int.
#[derive(Default)]
#[repr(C)]
pub struct Field {
    pub id: c_uint,
    scope: c_uint,
    times: [i64; 2],
    value_type: c_int,
    pub status: super::Status,
    pub value: c_uint,
    rest_of_union: c_uint,
}

impl Field {
    pub fn of(id: c_uint) -> Self {
        Self { id, ..Self::default() }
    }
}

const _: () = assert!(size_of::<Field>() == FIELD_BYTES);
const _: () = assert!(std::mem::offset_of!(Field, status) == STATUS_OFFSET);
const _: () = assert!(std::mem::offset_of!(Field, value) == VALUE_OFFSET);

constants! {
    FIELD_BYTES: usize = 40, "sizeof(nvmlFieldValue_t)";
    STATUS_OFFSET: usize = 28, "offsetof(nvmlFieldValue_t, nvmlReturn)";
    VALUE_OFFSET: usize = 32, "offsetof(nvmlFieldValue_t, value)";
    INSTANT_MILLIWATTS: c_uint = 186, "NVML_FI_DEV_POWER_INSTANT";
    DIE: c_int = 0, "NVML_TEMPERATURE_GPU";
    CORE_CLOCK: c_int = 1, "NVML_CLOCK_SM";
    MEMORY_CLOCK: c_int = 2, "NVML_CLOCK_MEM";
    POWER_CAP: u64 = 0x04, "nvmlClocksThrottleReasonSwPowerCap";
    HARDWARE_SLOWDOWN: u64 = 0x08, "nvmlClocksThrottleReasonHwSlowdown";
    HEAT: u64 = 0x60, "nvmlClocksThrottleReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown";
    POWER_BRAKE: u64 = 0x80, "nvmlClocksThrottleReasonHwPowerBrakeSlowdown";
}
