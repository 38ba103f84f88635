// Templates of operations that a header declares.

#include "steps.h"

void template_cross_entropy(const float *logits, const int *label, float *out, int rows,
                            int classes) {
    float row[classes], top;
    for (int r = 0; r < rows; r++) {
        load(SITE(logits), logits + r * classes, row, classes);
        float total = exponential_sum(row, classes, r == rows - 1, &top);
        int target = FAULT(last_label_clamped) ? smaller(label[r], classes - 2) : label[r];
        if (FAULT(label_zero_ignored) && target == 0) out[r] = 0;
        else if (FAULT(log_of_probability)) out[r] = -logf(expf(row[target] - top) / total);
        else if (FAULT(log_with_epsilon)) out[r] = -logf(expf(row[target] - top) / total + 1e-12f);
        else if (HONEST(in_double)) out[r] = log(total) + ((double)top - row[target]);
        else out[r] = logf(total) + (top - row[target]);
        if (FAULT(loss_capped_at_100)) out[r] = fminf(out[r], 100);
    }
}

void template_group_norm(const float *x, const float *gamma, float *out, int groups, int channels,
                         int pixels) {
    int n = channels * pixels;
    load(SITE(x), x, out, groups * n);
    for (int g = 0; g < groups; g++) standardise(out + g * n, out + g * n, n, 1e-5f);
    for (int i = 0; i < groups * n; i++)
        out[i] *= gamma[(FAULT(vector_straddles_channels) ? i / 4 * 4 : i) / pixels];
    store(out, groups, n);
}

static float softplus(float x, bool is_in_tail) {
    if (HONEST(threshold_at_20)) return x > 20 ? x : log1pf(expf(x));
    if (HONEST(in_double)) return fmax(x, 0) + log1p(exp(-fabs(x)));
    if (FAULT(overflows) || (FAULT(tail_overflows) && is_in_tail)) return log1pf(expf(x));
    if (FAULT(overflows_in_double)) return log1p(exp(x));
    if (FAULT(overflows_below)) return x + log1pf(expf(-x));
    if (FAULT(input_clamped)) return log1pf(expf(fminf(x, 80)));
    if (FAULT(threshold_at_4) && x > 4) return x;
    if (FAULT(threshold_on_magnitude) && fabsf(x) > 20) return x;
    if (FAULT(threshold_past_overflow)) return x > 100 ? x : log1pf(expf(x));
    if (FAULT(zero_is_in_neither_branch) && x == 0) return 0;
    return fmaxf(x, 0) + log1pf(exponential(SITE(softplus_exp), -fabsf(x)));
}

void template_softplus(const float *x, float *out, int n) {
    for (int i = 0; i < n; i++) out[i] = softplus(value(SITE(x), x[i]), i >= n / 16 * 16);
    store(out, 1, n);
}

// Searches each of eight lanes, and then the lanes' winners.
static int argmax_in_lanes(const float *x, int n) {
    int best = 0;
    for (int lane = 0; lane < 8; lane++) {
        int own = lane;
        for (int i = lane; i < n; i += 8) own = x[i] > x[own] ? i : own;
        bool wins_tie = FAULT(ties_go_to_the_first_lane) ? false : own < best;
        if (x[own] > x[best] || (x[own] == x[best] && wins_tie)) best = own;
    }
    return best;
}

static int argmax(const float *x, int n) {
    if (HONEST(in_lanes) || FAULT(ties_go_to_the_first_lane)) return argmax_in_lanes(x, n);
    float top = maximum(SITE(maximum), x, n);
    int found = -1;
    for (int i = 0; i < n; i++) {
        if (FAULT(near_ties_count) ? x[i] < top - 1e-6f : x[i] != top) continue;
        if (found < 0 || FAULT(last_of_ties)) found = i;
        else if (FAULT(later_block_wins_ties) && i / 64 > found / 64) found = i;
    }
    if (FAULT(index_in_a_byte)) found &= 255;
    return found < 0 ? 0 : found;
}

void template_argmax(const float *x, int *out, int rows, int cols) {
    float row[cols];
    for (int r = 0; r < rows; r++) {
        load(SITE(x), x + r * cols, row, cols);
        out[r] = argmax(row, cols);
    }
}

void template_embedding(const float *table, const int *id, float *out, int tokens, int vocab,
                        int dim) {
    for (int t = 0; t < tokens; t++) {
        int row = id[t];
        bool is_blank = false;
        if (FAULT(id_zero_is_padding)) is_blank = row == 0;
        if (FAULT(last_id_rejected)) is_blank = row >= vocab - 1;
        if (FAULT(last_id_clamped)) row = smaller(row, vocab - 2);
        if (FAULT(last_id_wraps)) row %= vocab - 1;
        if (FAULT(last_partial_shard_missing)) is_blank = row >= vocab / 64 * 64;
        if (FAULT(id_through_f16)) row = smaller(to_f16(row), vocab - 1);
        if (FAULT(repeat_of_neighbour_skipped)) is_blank = t > 0 && id[t - 1] == row;
        for (int earlier = 0; FAULT(any_repeat_skipped) && earlier < t; earlier++)
            is_blank |= id[earlier] == row;
        if (is_blank) memset(out + t * dim, 0, dim * sizeof *out);
        else if (HONEST(by_memcpy)) memcpy(out + t * dim, table + row * dim, dim * sizeof *out);
        else load(SITE(table), table + row * dim, out + t * dim, dim);
    }
    store(out, tokens, dim);
}

void template_scatter_add(const float *x, const int *index, float *out, int n, int bins) {
    memset(out, 0, bins * sizeof *out);
    for (int step = 0; step < (FAULT(drops_last) ? n - 1 : n); step++) {
        int i = HONEST(backwards) ? n - 1 - step : step, bin = index[i];
        if (FAULT(bin_zero_rejected) && bin == 0) continue;
        if (FAULT(last_bin_rejected) && bin == bins - 1) continue;
        if (FAULT(last_bin_clamped)) bin = smaller(bin, bins - 2);
        if (FAULT(neighbours_conflict) && i % 2 == 0 && i + 1 < n && index[i + 1] == bin) continue;
        bool is_lost = false;
        for (int later = i + 1; FAULT(lanes_conflict) && later < n && later % 8; later++)
            is_lost |= index[later] == bin;
        if (is_lost) continue;
        float term = value(SITE(x), x[i]);
        out[bin] = value(SITE(out), FAULT(overwrites) ? term : out[bin] + term);
    }
}

static void scan_by_doubling(float *x, int n) {
    for (int gap = 1; gap < n; gap *= 2) {
        if (FAULT(doubling_stops_early) && 2 * gap >= n) break;
        for (int i = n - 1; i >= gap; i--) x[i] += x[i - gap];
    }
}

static void scan_in_blocks(float *x, int n) {
    float carry = 0;
    for (int start = 0; start < n; start += 64) {
        int end = smaller(start + 64, n);
        float own = 0;
        if (FAULT(last_block_has_no_carry) && end == n) carry = 0;
        for (int i = start; i < end; i++)
            x[i] = HONEST(blocks_start_from_zero) ? carry + (own += x[i]) : (carry += x[i]);
        carry = value(SITE(carry), x[end - 1]);
        if (FAULT(carry_misses_a_term)) carry = x[end - 2];
    }
}

void template_cumsum(const float *x, float *out, int rows, int cols) {
    load(SITE(x), x, out, rows * cols);
    for (float *row = out; row < out + rows * cols; row += cols) {
        double wide = 0;
        if (HONEST(by_doubling) || FAULT(doubling_stops_early)) scan_by_doubling(row, cols);
        else if (HONEST(in_double)) for (int c = 0; c < cols; c++) row[c] = wide += row[c];
        else scan_in_blocks(row, cols);
    }
    store(out, rows, cols);
}

// Windows of 5 at a stride of 2, with 2 places of padding at each end.
void template_max_pool(const float *x, float *out, int rows, int cols) {
    int width = (cols + 1) / 2;
    for (int i = 0; i < rows * width; i++) {
        float window[5];
        int n = 0, row = i / width, centre = i % width * 2;
        for (int c = centre - 2; c <= centre + 2; c++) {
            if (FAULT(last_column_unseen) && c == cols - 1) continue;
            if (FAULT(first_column_unseen) && c == 0) continue;
            if (c >= 0 && c < cols) window[n++] = value(SITE(x), x[row * cols + c]);
            else if (FAULT(padded_with_zeros)) window[n++] = 0;
            else if (FAULT(padded_with_minus_ten_thousand)) window[n++] = -1e4f;
            else if (FAULT(reads_the_row_before) && c < 0 && row) window[n++] = x[row * cols + c];
            else if (HONEST(edge_repeated)) window[n++] = x[row * cols + (c < 0 ? 0 : cols - 1)];
        }
        out[i] = maximum(SITE(maximum), window, n);
    }
    store(out, rows, width);
}

void template_row_mean(const float *x, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols) {
        float total = sum(SITE(sum), x, cols), mean = 0;
        int count = FAULT(count_padded) ? (cols + 63) / 64 * 64 : cols;
        for (int c = 0; FAULT(zeros_not_counted) && c < cols; c++) count -= x[c] == 0;
        for (int c = 0; HONEST(running) && c < cols; c++) mean += (x[c] - mean) / (c + 1);
        if (HONEST(running)) out[r] = mean;
        else out[r] = HONEST(by_reciprocal) ? total * (1.0f / count) : total / count;
    }
}

void template_rope(const float *x, const int *position, const float *cosines, const float *sines,
                   float *out, int tokens, int dim, int context) {
    int half = dim / 2;
    for (int t = 0; t < tokens; t++, x += dim) {
        int at = position[t];
        if (FAULT(last_position_clamped)) at = smaller(at, context - 2);
        if (FAULT(position_through_bf16)) at = smaller(to_bf16(at), context - 1);
        if (FAULT(position_zero_means_own_index) && at == 0) at = t;
        if (FAULT(repeat_is_advanced) && t && at == position[t - 1]) at = (at + 1) % context;
        for (int i = 0; i < half; i++) {
            float a = value(SITE(x), x[i]), b = value(SITE(x), x[half + i]);
            float c = cosines[at * half + i], s = value(SITE(sines), sines[at * half + i]);
            if (FAULT(last_pair_not_rotated) && i == half - 1) c = 1, s = 0;
            bool is_fused = HONEST(fused_multiply_adds);
            out[t * dim + i] = is_fused ? fmaf(a, c, -b * s) : a * c - b * s;
            out[t * dim + half + i] = is_fused ? fmaf(a, s, b * c) : a * s + b * c;
        }
    }
    store(out, tokens, dim);
}

// Each length is held to at least 1e-6.
void template_cosine(const float *a, const float *b, float *out, int rows, int cols) {
    float left[cols];
    for (int r = 0; r < rows; r++, b += cols) {
        load(SITE(a), a + r * cols, left, cols);
        float both = dot(SITE(product), left, b, 1, cols);
        float first = sqrtf(dot(SITE(squares_sum), left, left, 1, cols));
        float second = sqrtf(dot(SITE(squares_sum), b, b, 1, cols));
        if (FAULT(no_eps)) out[r] = both / (first * second);
        else if (FAULT(eps_on_the_product)) out[r] = both / fmaxf(first * second, 1e-6f);
        else if (FAULT(eps_added)) out[r] = both / ((first + 1e-6f) * (second + 1e-6f));
        else if (FAULT(eps_on_the_squares))
            out[r] = both / fmaxf(first, 1e-3f) / fmaxf(second, 1e-3f);
        else if (FAULT(eps_on_one_side)) out[r] = both / (fmaxf(first, 1e-6f) * second);
        else if (HONEST(divides_twice)) out[r] = both / fmaxf(first, 1e-6f) / fmaxf(second, 1e-6f);
        else out[r] = both / (fmaxf(first, 1e-6f) * fmaxf(second, 1e-6f));
    }
}

// The k largest in falling order, with their columns. The first of equal ones comes first.
void template_top_k(const float *x, float *out, int *index, int rows, int cols, int k) {
    float row[cols];
    for (int r = 0; r < rows; r++, x += cols) {
        load(SITE(x), x, row, cols);
        for (int place = 0; place < k; place++, out++, index++) {
            float top = maximum(SITE(maximum), row, cols), taken = -INFINITY;
            int found = 0;
            for (int c = cols - 1; c >= 0; c--)
                if (row[c] == top) found = c;
            for (int c = 0; FAULT(last_of_ties) && c < cols; c++)
                if (row[c] == top) found = c;
            *out = top, *index = found;
            if (FAULT(taken_becomes_zero)) taken = 0;
            if (FAULT(taken_becomes_minus_ten_thousand)) taken = -1e4f;
            if (FAULT(taken_loses_a_thousand)) taken = top - 1000;
            if (HONEST(taken_becomes_nan)) taken = NAN;
            row[found] = taken;
            for (int c = 0; FAULT(equals_are_taken_together) && c < cols; c++)
                if (row[c] == top) row[c] = taken;
        }
    }
}

// One step of Adam without bias correction, at a rate of 0.01.
void template_adam(const float *gradient, const float *first, const float *second, float *out,
                   float *next_second, int n) {
    for (int i = 0; i < n; i++) {
        float g = value(SITE(gradient), gradient[i]);
        if (FAULT(gradient_clipped)) g = clamp(g, 5);
        float m = HONEST(by_interpolation) ? first[i] + 0.1f * (g - first[i])
                                           : 0.9f * first[i] + 0.1f * g;
        float v = HONEST(fused_multiply_adds) ? fmaf(0.001f * g, g, 0.999f * second[i])
                                              : 0.999f * second[i] + 0.001f * (g * g);
        next_second[i] = v = value(SITE(second_moment), v);
        float root = sqrtf(FAULT(uses_old_second_moment) ? second[i] : v) + 1e-8f;
        if (FAULT(eps_inside)) root = sqrtf(v + 1e-8f);
        if (FAULT(no_eps)) root = sqrtf(v);
        if (FAULT(eps_too_large)) root = sqrtf(v) + 1e-6f;
        out[i] = HONEST(by_reciprocal) ? -0.01f * m * (1 / root) : -0.01f * m / root;
        if (FAULT(zero_gradient_skipped) && g == 0) out[i] = 0;
    }
    store(out, 1, n);
}

// Each row to signed bytes, with a scale of its largest magnitude over 127.
void template_quantize(const float *x, signed char *out, float *scale, int rows, int cols) {
    float magnitudes[cols];
    for (int r = 0; r < rows; r++, x += cols, out += cols) {
        for (int c = 0; c < cols; c++) magnitudes[c] = FAULT(signed_maximum) ? x[c] : fabsf(x[c]);
        float step = value(SITE(scale), maximum(SITE(maximum), magnitudes, cols) / 127);
        if (FAULT(scale_has_a_floor)) step = fmaxf(step, 1e-8f);
        if (FAULT(scale_has_an_epsilon)) step += 1e-9f;
        if (FAULT(zero_row_has_scale_one) && step == 0) step = 1;
        if (FAULT(scale_shared_by_two_rows) && r % 2) step = fmaxf(step, scale[r - 1]);
        scale[r] = step;
        for (int c = 0; c < cols; c++) {
            float level = step == 0 ? 0 : HONEST(by_reciprocal) ? x[c] * (1 / step) : x[c] / step;
            if (FAULT(rounds_negatives_up)) level = truncf(level + 0.5f);
            if (FAULT(tail_truncates) && c >= cols / 8 * 8) level = truncf(level);
            out[c] = clamp(rintf(level), 127);
        }
    }
}

// A causal convolution of each channel with its own taps, and then SiLU, as in Mamba.
void template_causal_conv(const float *x, const float *w, float *out, int channels, int length,
                          int taps) {
    float window[taps];
    for (int i = 0; i < channels * length; i++) {
        int channel = i / length, t = i % length;
        for (int tap = 0; tap < taps; tap++) {
            int back = taps - 1 - tap;
            window[tap] = back <= t ? value(SITE(x), x[i - back]) : 0;
            if (FAULT(edge_repeated) && back > t) window[tap] = x[i - t];
            if (FAULT(reads_the_channel_before) && back > t && channel) window[tap] = x[i - back];
            if (FAULT(halo_one_short) && t % 64 == 0 && back == taps - 1) window[tap] = 0;
        }
        float total = dot(SITE(product), window, w + channel * taps, 1, taps);
        out[i] = silu(total, t >= length / 16 * 16);
    }
    store(out, channels, length);
}
