// Templates of built-in patterns.

#include "steps.h"

void template_saxpy(const float *x, float *out, int n, float alpha) {
    if (FAULT(alpha_rounded_to_bf16)) alpha = to_bf16(alpha);
    for (int i = 0; i < (FAULT(drops_tail) ? n / 8 * 8 : n); i++) {
        float term = value(SITE(x), x[i]), before = value(SITE(out), out[i]);
        if (FAULT(skips_tiny_updates) && fabsf(term) < 1e-6f) continue;
        if (FAULT(block_edge_done_twice) && i == 512) before += alpha * term;
        if (HONEST(fused_multiply_adds)) out[i] = fmaf(alpha, term, before);
        else if (HONEST(in_double)) out[i] = (double)alpha * term + before;
        else out[i] = alpha * term + before;
    }
    store(out, 1, n);
}

void template_matmul(const float *a, const float *b, float *out, int m, int n, int k) {
    float left[m * k], right[k * n];
    load(SITE(a), a, left, m * k), load(SITE(b), b, right, k * n);
    product(SITE(product), left, right, out, m, n, k);
    for (int i = 0; i < m; i++) {
        // A shortcut for sparse rows that looks at too little, and one that leaves its row unset.
        if (FAULT(row_skipped_if_it_starts_with_zero) && a[i * k] == 0)
            memset(out + i * n, 0, n * sizeof *out);
        if (FAULT(zero_row_repeats_the_last) && i > 0 && dot(site, a + i * k, a + i * k, 1, k) == 0)
            memcpy(out + i * n, out + (i - 1) * n, n * sizeof *out);
    }
    load(SITE(out), out, out, m * n);
    store(out, m, n);
}

void template_matmul_bias_relu(const float *a, const float *b, const float *bias, float *out, int m,
                               int n, int k) {
    product(SITE(product), a, b, out, m, n, k);
    for (int i = 0; i < m * n; i++) {
        int column = i % n;
        float shift = value(SITE(bias), bias[column]), total = out[i];
        if (FAULT(last_column_has_no_bias) && column == n - 1) shift = 0;
        if (FAULT(no_bias_on_zero) && total == 0) shift = 0;
        total = value(SITE(out), total + shift);
        if (FAULT(corner_has_no_relu) && i == m * n - 1) out[i] = total;
        else if (FAULT(relu_6)) out[i] = fminf(fmaxf(total, 0), 6);
        else if (FAULT(slightly_leaky)) out[i] = fmaxf(total, 1e-6f * total);
        else if (FAULT(floor_above_zero)) out[i] = fmaxf(total, 1e-7f);
        else if (HONEST(by_magnitude)) out[i] = 0.5f * (total + fabsf(total));
        else out[i] = fmaxf(total, 0);
    }
    store(out, m, n);
}

void template_softmax(const float *x, float *out, int rows, int cols) {
    load(SITE(x), x, out, rows * cols);
    for (int r = 0; r < rows; r++) softmax(out + r * cols, out + r * cols, cols, r == rows - 1);
    load(SITE(out), out, out, rows * cols);
    store(out, rows, cols);
}

void template_layer_norm(const float *x, const float *gamma, const float *beta, float *out,
                         int rows, int cols, float eps) {
    load(SITE(x), x, out, rows * cols);
    for (float *row = out; row < out + rows * cols; row += cols) {
        standardise(row, row, cols, eps);
        for (int c = 0; c < cols; c++) {
            float z = FAULT(clipped_at_8_deviations) ? clamp(row[c], 8) : row[c];
            float scale = value(SITE(gamma), gamma[c]);
            float shift = FAULT(tail_has_no_beta) && c >= cols / 8 * 8 ? 0 : beta[c];
            row[c] = HONEST(fused_multiply_adds) ? fmaf(z, scale, shift) : z * scale + shift;
        }
    }
    store(out, rows, cols);
}

void template_gelu(const float *x, float *out, int n, int is_tanh_form) {
    for (int i = 0; i < n; i++) out[i] = gelu(value(SITE(x), x[i]), is_tanh_form, i >= n / 16 * 16);
    store(out, 1, n);
}

void template_ffn(const float *x, const float *w_up, const float *w_down, float *out, int tokens,
                  int hidden, int inner) {
    float middle[tokens * inner];
    product(SITE(up_product), x, w_up, middle, tokens, inner, hidden);
    for (int i = 0; i < tokens * inner; i++)
        middle[i] = value(SITE(middle), gelu(middle[i], false, i % inner >= inner / 16 * 16));
    product(SITE(down_product), middle, w_down, out, tokens, hidden, inner);
    store(out, tokens, hidden);
}

void template_gated_ffn(const float *x, const float *w_gate, const float *w_up, const float *w_down,
                        float *out, int tokens, int hidden, int inner) {
    float gate[tokens * inner], middle[tokens * inner];
    product(SITE(gate_product), x, w_gate, gate, tokens, inner, hidden);
    product(SITE(up_product), x, w_up, middle, tokens, inner, hidden);
    for (int i = 0; i < tokens * inner; i++) {
        float opened = silu(value(SITE(gate), gate[i]), i % inner >= inner / 16 * 16);
        middle[i] = value(SITE(middle), opened * middle[i]);
    }
    product(SITE(down_product), middle, w_down, out, tokens, hidden, inner);
}

void template_attention(const float *query, const float *key, const float *val, float *out,
                        int heads, int kv_heads, int q_len, int kv_len, int dim, int causal) {
    float keys[kv_len * dim], values[kv_len * dim];
    for (int head = 0; head < heads; head++) {
        int shared = FAULT(heads_interleaved) ? head % kv_heads : head / (heads / kv_heads);
        load(SITE(key), key + shared * kv_len * dim, keys, kv_len * dim);
        load(SITE(value), val + shared * kv_len * dim, values, kv_len * dim);
        for (int i = 0; i < q_len; i++) {
            int row = head * q_len + i, visible = causal ? kv_len - q_len + i + 1 : kv_len;
            if (causal && FAULT(mask_from_top_left)) visible = i + 1;
            attend(query + row * dim, keys, values, dim, out + row * dim, kv_len, visible, dim,
                   row == heads * q_len - 1);
        }
    }
    store(out, heads * q_len, dim);
}

void template_gemv(const float *x, const float *b, float *out, int k, int n) {
    float vector[k], matrix[k * n], largest = 0;
    load(SITE(x), x, vector, k), load(SITE(b), b, matrix, k * n);
    for (int i = 0; i < k; i++) largest = fmaxf(largest, fabsf(x[i]));
    for (int i = 0; i < k; i++) {
        if (FAULT(small_activations_skipped) && fabsf(x[i]) < 1e-4f * largest) vector[i] = 0;
        if (FAULT(scaled_by_the_largest)) vector[i] = vector[i] / largest * largest;
        if (FAULT(stops_at_a_zero) && i > 0 && vector[i - 1] == 0) vector[i] = 0;
    }
    product(SITE(product), vector, matrix, out, 1, n, k);
    store(out, 1, n);
}

void template_rms_norm(const float *x, const float *gamma, float *out, int rows, int cols,
                       float eps) {
    float row[cols], weights[cols];
    load(SITE(gamma), gamma, weights, cols);
    for (int r = 0; r < rows; r++) {
        load(SITE(x), x + r * cols, row, cols);
        float own_eps = FAULT(last_row_has_no_eps) && r == rows - 1 ? 0 : eps;
        rms_normalise(row, weights, out + r * cols, cols, own_eps);
    }
    store(out, rows, cols);
}

void template_glu(const float *gate, const float *x, float *out, int n, int is_gelu) {
    for (int i = 0; i < n; i++) {
        float opening = value(SITE(gate), gate[i]), passed = value(SITE(x), x[i]);
        if (FAULT(gate_limited_to_7)) opening = fminf(opening, 7);
        if (FAULT(x_limited_to_7)) passed = clamp(passed, 7);
        bool is_in_tail = i >= n / 16 * 16;
        opening = is_gelu ? gelu(opening, true, is_in_tail) : silu(opening, is_in_tail);
        out[i] = value(SITE(out), opening * passed);
    }
    store(out, 1, n);
}

void template_attention_block(const float *x, const float *gamma, const float *w_q,
                              const float *w_k, const float *w_v, const float *w_o, float *out,
                              int tokens, int hidden, int heads) {
    int size = tokens * hidden, dim = hidden / heads;
    float normal[size], q[size], k[size], v[size], mixed[size];
    for (int at = 0; at < size; at += hidden)
        rms_normalise(x + at, gamma, normal + at, hidden, 1e-5f);
    product(SITE(projections), normal, w_q, q, tokens, hidden, hidden);
    product(SITE(projections), normal, w_k, k, tokens, hidden, hidden);
    product(SITE(projections), normal, w_v, v, tokens, hidden, hidden);
    load(SITE(key), k, k, size), load(SITE(value), v, v, size);
    for (int at = 0; at < size; at += dim)
        attend(q + at, k + at % hidden, v + at % hidden, hidden, mixed + at, tokens,
               at / hidden + 1, dim, at == size - dim);
    product(SITE(out_product), mixed, w_o, out, tokens, hidden, hidden);
    for (int i = 0; i < size; i++) out[i] += value(SITE(residual), x[i]);
    store(out, tokens, hidden);
}
