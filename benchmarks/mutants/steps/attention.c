// One query's attention.

#include "steps.h"

enum { BLOCK = 16 };

// FlashAttention's loop: one pass over blocks of keys, rescaling what has been summed so far.
static void flash(Site site, const float *scores, const float *values, int step, float *out, int n,
                  int dim) {
    float top = FAULT(flash_starts_from_minus_50000) ? -5e4f : -INFINITY, total = 0;
    memset(out, 0, dim * sizeof *out);
    for (int start = 0; start < n; start += BLOCK) {
        int end = smaller(start + BLOCK, n);
        float next = top;
        for (int j = start; j < end; j++) next = fmaxf(next, scores[j]);
        if (HONEST(flash_rescales_lazily) && next - top < 5) next = top;
        if (FAULT(flash_keeps_first_maximum) && start > 0) next = top;
        float rescale = expf(top - next);
        total *= rescale;
        if (FAULT(flash_skips_small_rescales) && rescale > 0.98f) rescale = 1;
        if (FAULT(flash_skips_vanishing_rescales) && rescale == 0) rescale = 1;
        for (int d = 0; d < dim; d++) out[d] *= rescale;
        for (int j = start; j < end; j++) {
            float weight = expf(scores[j] - next);
            total += weight;
            for (int d = 0; d < dim; d++) out[d] += weight * values[j * step + d];
        }
        for (int d = 0; d < dim; d++)
            if (FAULT(flash_sum_saturates)) out[d] = clamp(out[d], 65504);
        top = next;
    }
    if (FAULT(flash_starts_from_minus_50000) && total == 0) total = 1;
    for (int d = 0; d < dim; d++) out[d] /= total;
}

// Flash decoding: two halves of the keys, each with its own maximum, and then a merge.
static void split(Site site, const float *scores, const float *values, int step, float *out, int n,
                  int dim) {
    float tops[2] = {-INFINITY, -INFINITY}, total = 0;
    for (int j = 0; j < n; j++) tops[2 * j >= n] = fmaxf(tops[2 * j >= n], scores[j]);
    float top = fmaxf(tops[0], tops[1]);
    if (FAULT(split_merge_has_no_maximum)) top = 0;
    if (FAULT(split_merge_counts_an_empty_part)) top = fmaxf(top, 0);
    memset(out, 0, dim * sizeof *out);
    for (int j = 0; j < n; j++) {
        float own = tops[2 * j >= n], weight = expf(scores[j] - own) * expf(own - top);
        total += weight;
        for (int d = 0; d < dim; d++) out[d] += weight * values[j * step + d];
    }
    for (int d = 0; d < dim; d++) out[d] /= total;
}

static float score(Site site, const float *query, const float *key, int dim) {
    float scale = 1 / sqrtf(dim), scaled[dim];
    if (FAULT(scale_of_padded_dim)) scale = 1 / sqrtf((dim + 7) / 8 * 8);
    if (HONEST(query_scaled_first)) {
        for (int d = 0; d < dim; d++) scaled[d] = query[d] * scale;
        return dot(SITE(score_sum), scaled, key, 1, dim);
    }
    float result = value(SITE(score), dot(SITE(score_sum), query, key, 1, dim)) * scale;
    return FAULT(soft_cap_left_on) ? 50 * tanhf(result / 50) : result;
}

// The query sees the first `visible` keys. Keys, and values, lie `step` apart.
void attend(const float *query, const float *keys, const float *values, int step, float *out,
            int kv_len, int visible, int dim, bool is_last_row) {
    const Site site = SITE(attention);
    float scores[kv_len], weights[kv_len];
    int n = visible;
    if (visible < kv_len) {
        if (FAULT(mask_one_late_at_block_edge) && visible % BLOCK == 0) n = ++visible;
        if (FAULT(mask_subtracts_100) || FAULT(mask_subtracts_10000) ||
            FAULT(mask_is_minus_10000) || FAULT(mask_is_lowest_f16) ||
            HONEST(mask_is_minus_infinity))
            n = kv_len;
    }
    for (int j = 0; j < n; j++) scores[j] = score(site, query, keys + j * step, dim);
    for (int j = visible; j < n; j++) {
        if (FAULT(mask_subtracts_100)) scores[j] -= 100;
        else if (FAULT(mask_subtracts_10000)) scores[j] -= 1e4f;
        else if (FAULT(mask_is_minus_10000)) scores[j] = -1e4f;
        else scores[j] = FAULT(mask_is_lowest_f16) ? -65504 : -INFINITY;
    }

    if (HONEST(flash) || HONEST(flash_rescales_lazily) || FAULT(flash_starts_from_minus_50000) ||
        FAULT(flash_keeps_first_maximum) || FAULT(flash_skips_small_rescales) ||
        FAULT(flash_skips_vanishing_rescales) || FAULT(flash_sum_saturates)) {
        flash(site, scores, values, step, out, n, dim);
    } else if (HONEST(split) || FAULT(split_merge_has_no_maximum) ||
               FAULT(split_merge_counts_an_empty_part)) {
        split(site, scores, values, step, out, n, dim);
    } else {
        softmax(scores, weights, n, is_last_row);
        load(SITE(weights), weights, weights, n);
        for (int d = 0; d < dim; d++) out[d] = dot(SITE(value_sum), weights, values + d, step, n);
    }
}
