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

constants! {
    DIE: c_int = 0, "NVML_TEMPERATURE_GPU";
    CORE_CLOCK: c_int = 1, "NVML_CLOCK_SM";
    MEMORY_CLOCK: c_int = 2, "NVML_CLOCK_MEM";
    POWER_CAP: u64 = 0x04, "nvmlClocksThrottleReasonSwPowerCap";
    HARDWARE_SLOWDOWN: u64 = 0x08, "nvmlClocksThrottleReasonHwSlowdown";
    HEAT: u64 = 0x60, "nvmlClocksThrottleReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown";
    POWER_BRAKE: u64 = 0x80, "nvmlClocksThrottleReasonHwPowerBrakeSlowdown";
}
