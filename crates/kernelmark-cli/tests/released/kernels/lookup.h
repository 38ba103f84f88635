#include <stdint.h>

void lookup(const float *table, const int64_t *ids, const int8_t *signs, int32_t *counts,
            float *out, float *total, float *copy, int n, float gain) {
#ifdef PASSES
    for (volatile int i = 0; i < (PASSES - 1) * n; i++) {}
#endif
    for (int i = 0; i < n; i++) out[i] = gain * table[ids[i]], counts[i] = signs[i] + 1;
    *total += 1;
}
