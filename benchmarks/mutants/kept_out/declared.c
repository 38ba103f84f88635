// Templates of the declared operations that are kept out.

#include "steps.h"

// The divergence of the student's softmax from the teacher's.
void template_kl_divergence(const float *teacher, const float *student, float *out, int rows,
                            int cols) {
    float own[cols], terms[cols], top, other_top;
    for (int r = 0; r < rows; r++, teacher += cols, student += cols) {
        load(SITE(student), student, own, cols);
        float total = logf(exponential_sum(teacher, cols, r == rows - 1, &top));
        float other_total = logf(exponential_sum(own, cols, r == rows - 1, &other_top));
        for (int c = 0; c < cols; c++) {
            float log_p = teacher[c] - top - total, log_q = own[c] - other_top - other_total;
            float p = expf(log_p);
            if (FAULT(log_of_probability)) log_q = logf(expf(log_q));
            if (FAULT(zero_times_log_of_zero)) log_p = logf(p);
            if (FAULT(probability_has_a_floor)) log_q = fmaxf(log_q, logf(1e-12f));
            terms[c] = HONEST(zero_weights_skipped) && p == 0 ? 0 : p * (log_p - log_q);
        }
        out[r] = sum(SITE(sum), terms, cols);
    }
}

void template_softmax_backward(const float *y, const float *dy, float *out, int rows, int cols) {
    float weights[cols], gradient[cols];
    for (int at = 0; at < rows * cols; at += cols) {
        load(SITE(y), y + at, weights, cols), load(SITE(gradient), dy + at, gradient, cols);
        float shared = value(SITE(shared), dot(SITE(product), weights, gradient, 1, cols));
        for (int c = 0; c < cols; c++) {
            if (FAULT(small_weights_skipped) && weights[c] < 1e-4f) out[at + c] = 0;
            else if (FAULT(zero_gradient_skipped) && gradient[c] == 0) out[at + c] = 0;
            else if (HONEST(multiplied_out))
                out[at + c] = weights[c] * gradient[c] - weights[c] * shared;
            else out[at + c] = weights[c] * (gradient[c] - shared);
        }
    }
    store(out, rows, cols);
}

// Each column is normalised over the rows.
void template_batch_norm(const float *x, const float *gamma, const float *beta, float *out,
                         int rows, int cols) {
    float column[rows];
    for (int c = 0; c < cols; c++) {
        for (int r = 0; r < rows; r++) column[r] = value(SITE(x), x[r * cols + c]);
        standardise(column, column, rows, FAULT(eps_of_another_framework) ? 1e-3f : 1e-5f);
        float scale = FAULT(gamma_taken_as_positive) ? fabsf(gamma[c]) : gamma[c];
        float shift = value(SITE(beta), beta[c]);
        for (int r = 0; r < rows; r++)
            out[r * cols + c] = HONEST(fused_multiply_adds) ? fmaf(column[r], scale, shift)
                                                            : column[r] * scale + shift;
    }
    store(out, rows, cols);
}

// Adds x to the residual in place, and gives the RMS norm of that with weights of 1 + gamma.
void template_add_rms_norm(const float *x, const float *gamma, float *residual, float *out,
                           int rows, int cols) {
    float weights[cols], row[cols];
    for (int c = 0; c < cols; c++) weights[c] = value(SITE(gamma), 1 + gamma[c]);
    for (int at = 0; at < rows * cols; at += cols) {
        for (int c = 0; c < cols; c++) {
            row[c] = value(SITE(x), x[at + c]) + residual[at + c];
            if (FAULT(tail_not_written_back) && c >= cols / 8 * 8) continue;
            residual[at + c] = value(SITE(residual), row[c]);
        }
        rms_normalise(row, weights, out + at, cols, FAULT(eps_of_another_model) ? 1e-5f : 1e-6f);
    }
    store(out, rows, cols);
}

// Filters of 3 by 3, with one place of zeros around the image.
void template_conv2d(const float *image, const float *w, const float *bias, float *out,
                     int channels, int filters, int height, int width) {
    int terms = channels * 9;
    float patch[terms], taps[filters * terms];
    load(SITE(w), w, taps, filters * terms);
    for (int at = 0; at < filters * height * width; at++) {
        int filter = at / (height * width), y = at / width % height, x = at % width;
        for (int i = 0; i < terms; i++) {
            int row = y + i / 3 % 3 - 1, col = x + i % 3 - 1;
            if (FAULT(right_edge_wraps) && col == width) row++, col = 0;
            if (FAULT(corner_is_clamped) && row < 0 && col < 0) row = col = 0;
            bool is_inside = row >= 0 && row < height && col >= 0 && col < width;
            patch[i] = is_inside ? value(SITE(x), image[(i / 9 * height + row) * width + col]) : 0;
        }
        out[at] = dot(SITE(product), patch, taps + filter * terms, 1, terms) + bias[filter];
    }
    store(out, filters * height, width);
}

static float logistic(float x) {
    const Site site = SITE(logistic);
    if (HONEST(by_tanh)) return 0.5f + 0.5f * tanhf(0.5f * x);
    if (FAULT(overflows)) return expf(x) / (1 + expf(x));
    if (FAULT(clamped_at_8)) x = clamp(x, 8);
    if (FAULT(hard_beyond_5) && fabsf(x) > 5) return x > 0;
    return 1 / (1 + exponential(SITE(logistic_exp), -x));
}

static float squash(float x) {
    const Site site = SITE(tanh);
    if (HONEST(by_exp)) return 1 - 2 / (expf(2 * x) + 1);
    if (HONEST(clamped_at_9)) x = clamp(x, 9);
    if (FAULT(overflows)) return (expf(2 * x) - 1) / (expf(2 * x) + 1);
    if (FAULT(clamped_at_3)) x = clamp(x, 3);
    if (FAULT(fraction_not_clamped)) {
        float square = x * x, above = 135135 + square * (17325 + square * (378 + square));
        return x * above / (135135 + square * (62370 + square * (3150 + square * 28)));
    }
    return tanhf(x);
}

// The gates of a row are those of input, forgetting, the candidate and output, in turn.
void template_lstm_cell(const float *gates, float *cell, float *out, int rows, int cols) {
    for (int i = 0; i < rows * cols; i++) {
        float own[4];
        for (int which = 0; which < 4; which++)
            own[which] = value(SITE(gate), gates[(i / cols * 4 + which) * cols + i % cols]);
        float kept = logistic(own[1]) * value(SITE(cell), cell[i]);
        cell[i] = kept + logistic(own[0]) * squash(own[2]);
        if (FAULT(cell_clipped_at_50)) cell[i] = clamp(cell[i], 50);
        out[i] = logistic(own[3]) * squash(cell[i]);
    }
    store(out, rows, cols);
}

// Each state is the last one times its decay, plus x.
void template_decay_scan(const float *x, const float *decay, float *out, int rows, int length) {
    enum { CHUNK = 32 };
    float carry = 0, local = 0, kept = 1;
    for (int i = 0; i < rows * length; i++) {
        int t = i % length;
        float term = value(SITE(x), x[i]), rate = value(SITE(decay), decay[i]);
        if (t % CHUNK == 0) {
            bool has_carry = t > 0 || (FAULT(state_leaks_between_rows) && i > 0);
            carry = has_carry ? value(SITE(carry), out[i - 1]) : 0;
            if (FAULT(carry_from_one_chunk_only) && t > 0) carry = local;
            local = 0, kept = 1;
        }
        if (FAULT(decay_has_a_floor)) rate = fmaxf(rate, 0.01f);
        if (FAULT(decay_has_a_ceiling)) rate = fminf(rate, 0.999f);
        float before = kept;
        kept *= rate;
        if (FAULT(divides_by_the_decays)) local = kept * (local / before + term / kept);
        else local = rate * local + term;
        if (HONEST(in_one_pass)) out[i] = fmaf(rate, t ? out[i - 1] : 0, term);
        else out[i] = local + kept * carry;
    }
    store(out, rows, length);
}

// The Euclidean distance from each row of a to each row of b.
void template_distances(const float *a, const float *b, float *out, int m, int n, int dim) {
    float gaps[dim];
    for (int at = 0; at < m * n; at++) {
        const float *from = a + at / n * dim, *to = b + at % n * dim;
        float expanded = 0;
        for (int d = 0; d < dim; d++) {
            gaps[d] = value(SITE(gap), from[d] - to[d]);
            expanded += from[d] * from[d] + to[d] * to[d] - 2 * from[d] * to[d];
        }
        float square = dot(SITE(squares_sum), gaps, gaps, 1, dim);
        if (FAULT(square_expanded)) square = fmaxf(expanded, 0);
        if (FAULT(square_has_a_floor)) square = fmaxf(square, 1e-12f);
        if (FAULT(by_inverse_root)) out[at] = square * (1 / sqrtf(square));
        else out[at] = HONEST(in_double) ? sqrt(square) : sqrtf(square);
    }
    store(out, m, n);
}

// Rows of signed bytes, each with a scale, times a vector.
void template_int8_gemv(const float *x, const signed char *w, const float *scale, float *out, int n,
                        int k) {
    float vector[k], row[k];
    load(SITE(x), x, vector, k);
    for (int j = 0; j < n; j++) {
        float own = value(SITE(scale), scale[j]);
        for (int i = 0; i < k; i++) {
            int level = w[j * k + i];
            if (FAULT(lowest_byte_clamped) && level == -128) level = -127;
            if (FAULT(lowest_byte_changes_sign) && level == -128) level = 128;
            if (FAULT(tail_read_as_unsigned) && i >= k / 4 * 4) level &= 255;
            row[i] = HONEST(scaled_first) ? level * own : level;
        }
        out[j] = dot(SITE(product), vector, row, 1, k) * (HONEST(scaled_first) ? 1 : own);
    }
    store(out, 1, n);
}

// Each token attends to itself and to the `window - 1` before it.
void template_window_attention(const float *query, const float *key, const float *val, float *out,
                               int tokens, int dim, int window) {
    float keys[tokens * dim], values[tokens * dim];
    load(SITE(key), key, keys, tokens * dim), load(SITE(value), val, values, tokens * dim);
    for (int t = 0; t < tokens; t++) {
        int first = t + 1 - smaller(t + 1, window + FAULT(window_one_too_wide));
        if (FAULT(window_starts_at_a_block)) first = first / 4 * 4;
        attend(query + t * dim, keys + first * dim, values + first * dim, dim, out + t * dim,
               tokens - first, t + 1 - first, dim, t == tokens - 1);
    }
    store(out, tokens, dim);
}
