#pragma once
#include <cstdint>

namespace blocks {
inline __device__ float sum(const float *values, uint32_t count) {
    float total = 0;
    for (uint32_t i = 0; i < count; i++) total += values[i];
    return total;
}
}  // namespace blocks
