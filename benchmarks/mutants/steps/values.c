// Choosing a variant, and what can happen to a value as it is loaded, kept or stored.

#include "steps.h"

int chosen_site, chosen_change;
bool (*reached)[CHANGES];

void choose_variant(int at, int change) { chosen_site = at, chosen_change = change; }
void mark_changes_in(bool (*table)[CHANGES]) { reached = table; }

// Rounds to the nearest number of so many significant bits.
static float to_bits(float x, int bits) {
    int exponent;
    float fraction = frexpf(x, &exponent);
    return ldexpf(rintf(ldexpf(fraction, bits)), exponent - bits);
}

float to_bf16(float x) { return to_bits(x, 8); }

float to_f16(float x) {
    if (fabsf(x) >= 65520) return x * INFINITY;
    return fabsf(x) < 0x1p-14f ? rintf(x * 0x1p24f) * 0x1p-24f : to_bits(x, 11);
}

float value(Site site, float x) {
    if (is_unchanged(site)) return x;
    if (FAULT(rounded_to_bf16)) return to_bf16(x);
    if (FAULT(rounded_to_f16)) return to_f16(x);
    if (FAULT(saturates_as_fp8)) return clamp(x, 448);
    if (FAULT(saturates_as_f16)) return clamp(x, 65504);
    if (FAULT(flushed_as_f16)) return fabsf(x) < 0x1p-14f ? 0 : x;
    return x;
}

void load(Site site, const float *from, float *to, int n) {
    for (int i = 0; i < n; i++) to[i] = value(site, from[i]);
}

// Faults in writing out results that were computed correctly.
void store(float *out, int rows, int cols) {
    const Site site = SITE(store);
    float *middle = out + rows / 2 * cols + cols / 2, *last = out + rows * cols - 1;
    if (FAULT(last_repeats_its_neighbour)) last[0] = last[-1];
    if (FAULT(one_element_is_one_percent_off)) *middle *= 1.01f;
    if (FAULT(one_vector_rounded_to_bf16))
        for (int i = 0; i < 8 && middle + i <= last; i++) middle[i] = to_bf16(middle[i]);
}
