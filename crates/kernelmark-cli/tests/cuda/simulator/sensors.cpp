// NVML and ROCm SMI. They count cards in the opposite order to the driver.
//
// A card reads 95 °C and throttled for its first 50 ms, which is over before any sample is taken.
// After that it reads 60 °C plus its number, and its power swings between 100 and 250 W.
#include <cstdio>

#include "simulator.h"

namespace {
const int NOT_SUPPORTED = 3;
long long started;
int readings;

bool is_early() { return now_ns() < started + 50000000; }
int celsius(int card) { return is_early() ? 95 : 60 + card; }
int watts() { return ++readings % 2 ? 100 : 250; }
bool is_throttled() {
    std::string when = setting("throttled");
    return is_early() || when == "always" || (when == "sometimes" && readings / 4 % 2);
}
int has(const char* sensor) { return setting("lacks") == sensor ? NOT_SUPPORTED : 0; }
}  // namespace

BOTH(nvmlShutdown, rsmi_shut_down, ()) { return 0; }

extern "C" {
int nvmlInit_v2() { return started = now_ns(), 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, intptr_t* card) {
    unsigned bus;
    return sscanf(id, "0000:%x:00.0", &bus) == 1 ? (*card = bus - 10, 0) : 6;
}
int nvmlDeviceGetName(intptr_t card, char* name, unsigned len) { return snprintf(name, len, "Sensed %d", (int)card), 0; }
int nvmlDeviceGetTemperature(intptr_t card, int, unsigned* to) { return *to = celsius(card), has("temperature"); }
// A mean over the last second.
int nvmlDeviceGetPowerUsage(intptr_t, unsigned* to) { return *to = 175000, has("power"); }
// Only the power of this instant, as words of a nvmlFieldValue_t.
int nvmlDeviceGetFieldValues(intptr_t, int, unsigned* field) {
    field[7] = field[0] == 186 ? has("power") | has("instant") : NOT_SUPPORTED;
    return field[8] = 1000 * watts(), 0;
}
int nvmlDeviceGetClockInfo(intptr_t, int clock, unsigned* to) { return *to = clock == 2 ? 1200 : is_throttled() ? 900 : 1400, 0; }
// Idle and fixed clocks are always reported, and are not throttling.
int nvmlDeviceGetCurrentClocksThrottleReasons(intptr_t, uint64_t* to) { return *to = 3 | (is_throttled() ? 4 : 0), 0; }

int rsmi_init(uint64_t) { return started = now_ns(), 0; }
int rsmi_num_monitor_devices(uint32_t* count) { return *count = 2, 0; }
int rsmi_dev_pci_id_get(uint32_t index, uint64_t* id) { return *id = (11 - index) << 8, 0; }
int rsmi_dev_name_get(uint32_t index, char* name, size_t len) { return snprintf(name, len, "Sensed %d", 1 - index), 0; }
// Only the sensor at the edge.
int rsmi_dev_temp_metric_get(uint32_t index, uint32_t sensor, int, int64_t* to) {
    return *to = 1000 * celsius(1 - index), sensor ? NOT_SUPPORTED : has("temperature");
}
int rsmi_dev_power_get(uint32_t, uint64_t* to, int* kind) { return *to = 1000000 * watts(), *kind = 0, has("power"); }
int rsmi_dev_gpu_metrics_info_get(uint32_t, uint16_t* table) {
    memset(table, 0xff, 2048);
    table[27] = is_throttled() ? 900 : 1400, table[29] = 1200, table[34] = is_throttled() ? 4 : 0, table[35] = 0;
    return 0;
}
}
