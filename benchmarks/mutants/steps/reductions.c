// Sums, maxima and matrix products.

#include "steps.h"

enum { LANES = 8, BLOCK = 32 };

static float running(const float *terms, int n, int step) {
    float total = 0;
    for (int i = 0; i < n; i += step) total += terms[i];
    return total;
}

static float pairwise(const float *terms, int n) {
    if (n <= 2) return running(terms, n, 1);
    return pairwise(terms, n / 2) + pairwise(terms + n / 2, n - n / 2);
}

static float in_lanes(const float *terms, int n, int lanes_kept) {
    float total = 0;
    for (int lane = 0; lane < lanes_kept; lane++) total += running(terms + lane, n - lane, LANES);
    return total;
}

static float compensated(const float *terms, int n) {
    float total = 0, lost = 0;
    for (int i = 0; i < n; i++) {
        float term = terms[i] - lost, next = total + term;
        lost = next - total - term;
        total = next;
    }
    return total;
}

float sum(Site site, const float *terms, int n) {
    if (is_unchanged(site)) return running(terms, n, 1);
    float total = 0;
    if (HONEST(pairwise)) return pairwise(terms, n);
    if (HONEST(in_lanes)) return in_lanes(terms, n, LANES);
    if (HONEST(compensated)) return compensated(terms, n);
    if (HONEST(backwards)) {
        while (n--) total += terms[n];
        return total;
    }
    if (HONEST(in_blocks)) {
        for (int i = 0; i < n; i += BLOCK) total += running(terms + i, smaller(BLOCK, n - i), 1);
        return total;
    }
    if (HONEST(in_double)) {
        double wide = 0;
        for (int i = 0; i < n; i++) wide += terms[i];
        return wide;
    }

    if (FAULT(drops_first)) return running(terms + 1, n - 1, 1);
    if (FAULT(drops_last)) return running(terms, n - 1, 1);
    if (FAULT(drops_tail) && n > LANES) return running(terms, n / LANES * LANES, 1);
    if (FAULT(counts_block_edge_twice) && n > BLOCK) total = terms[BLOCK];
    if (FAULT(starts_from_an_epsilon)) total = 1e-6f;
    for (int i = 0; i < n; i++) {
        if (FAULT(drops_tiny_terms) && fabsf(terms[i]) < 1e-8f) continue;
        if (FAULT(in_fixed_point)) total += rintf(terms[i] * 0x1p24f) * 0x1p-24f;
        else total += terms[i];
        if (FAULT(accumulates_in_f16)) total = to_f16(total);
        if (FAULT(partial_sums_in_bf16) && i % BLOCK == BLOCK - 1) total = to_bf16(total);
        if (FAULT(sum_saturates_as_f16)) total = clamp(total, 65504);
    }
    return total;
}

float dot(Site site, const float *a, const float *b, int b_step, int n) {
    float terms[n], total = 0;
    if (HONEST(fused_multiply_adds)) {
        for (int i = 0; i < n; i++) total = fmaf(a[i], b[i * b_step], total);
        return total;
    }
    for (int i = 0; i < n; i++) terms[i] = a[i] * b[i * b_step];
    return sum(site, terms, n);
}

// An atomic maximum on a float's bits, which orders negative numbers backwards.
static float larger_as_integer(float a, float b) {
    int32_t a_bits, b_bits;
    memcpy(&a_bits, &a, sizeof a), memcpy(&b_bits, &b, sizeof b);
    return a_bits > b_bits ? a : b;
}

float maximum(Site site, const float *x, int n) {
    float top = -INFINITY;
    if (HONEST(from_lowest_float)) top = -FLT_MAX;
    if (HONEST(from_last_element)) top = x[n - 1];
    if (FAULT(from_zero)) top = 0;
    if (FAULT(from_minus_ten_thousand)) top = -1e4f;
    if (FAULT(from_lowest_f16)) top = -65504;
    if (FAULT(from_minus_a_billion)) top = -1e9f;
    if (FAULT(compares_bits)) {
        top = x[0];
        for (int i = 1; i < n; i++) top = larger_as_integer(top, x[i]);
        return top;
    }
    for (int i = 0; i < n; i++) {
        if (FAULT(skips_first) && i == 0 && n > 1) continue;
        if (FAULT(skips_last) && i == n - 1 && n > 1) continue;
        if (FAULT(skips_tail) && i >= n / LANES * LANES && n > LANES) continue;
        if (FAULT(skips_end_of_block) && i % BLOCK == BLOCK - 1) continue;
        if (FAULT(skips_start_of_block) && i % BLOCK == 0 && i > 0) continue;
        if (FAULT(loses_a_lane) && i % LANES == 5) continue;
        if (FAULT(of_first_block_only) && i >= BLOCK) break;
        top = fmaxf(top, FAULT(of_magnitudes) ? fabsf(x[i]) : x[i]);
    }
    return FAULT(kept_in_f16) ? to_f16(top) : top;
}

void product(Site site, const float *a, const float *b, float *out, int m, int n, int k) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            bool is_in_tile = i / 4 == m / 8 && j / 4 == n / 8;
            bool is_corner = i == m - 1 && j == n - 1;
            int depth = k;
            if (FAULT(one_tile_drops_a_term) && is_in_tile) depth--;
            if (FAULT(corner_drops_a_term) && is_corner) depth--;
            float total = dot(site, a + i * k, b + j, n, depth);
            if (FAULT(edge_columns_saturate) && j >= n / LANES * LANES) total = clamp(total, 65504);
            out[i * n + j] = total;
        }
}
