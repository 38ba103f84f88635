//! AMD's management library: `rocm_smi.h`. Nothing here changes a setting.

use std::ffi::{c_char, c_int, c_void};

functions! {
    RocmSmi {
        init(u64) = "rsmi_init";
        shut_down() = "rsmi_shut_down";
        card_count(*mut u32) = "rsmi_num_monitor_devices";
        bus_id(u32, *mut u64) = "rsmi_dev_pci_id_get";
        name(u32, *mut c_char, usize) = "rsmi_dev_name_get";
        millidegrees(u32, u32, c_int, *mut i64) = "rsmi_dev_temp_metric_get";
        metrics(u32, *mut c_void) = "rsmi_dev_gpu_metrics_info_get";
    }
}

functions! {
    /// From ROCm 6 on.
    Power {
        microwatts(u32, *mut u64, *mut c_int) = "rsmi_dev_power_get";
    }
}

constants! {
    EDGE: u32 = 0, "RSMI_TEMP_TYPE_EDGE";
    JUNCTION: u32 = 1, "RSMI_TEMP_TYPE_JUNCTION";
    CURRENT: c_int = 0, "RSMI_TEMP_CURRENT";
    /// Room for the table of metrics, which grows at its end with each release.
    METRICS_ROOM: usize = 65536, "sizeof(rsmi_gpu_metrics_t) <= 65536 / 8 ? 65536 : 0";
    CORE_CLOCK_AT: usize = 54, "offsetof(rsmi_gpu_metrics_t, current_gfxclk)";
    MEMORY_CLOCK_AT: usize = 58, "offsetof(rsmi_gpu_metrics_t, current_uclk)";
    THROTTLE_STATUS_AT: usize = 68, "offsetof(rsmi_gpu_metrics_t, throttle_status)";
}
