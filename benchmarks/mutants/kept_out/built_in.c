// Templates of the shapes of built-in patterns that are kept out.

#include "steps.h"

// A batch of products of transposed matrices, each summed in three parts along k.
void template_split_matmul(const float *a, const float *b, float *out, int m, int n, int k,
                           int batch) {
    enum { PARTS = 3 };
    int length = FAULT(parts_rounded_down) ? k / PARTS : (k + PARTS - 1) / PARTS;
    float right[k];
    for (int at = 0; at < batch * m * n; at++) {
        int matrix = at / (m * n), i = at / n % m, j = at % n;
        int source = FAULT(last_matrix_reuses_b) && matrix == batch - 1 ? matrix - 1 : matrix;
        load(SITE(b), b + (source * n + j) * k, right, k);
        out[at] = 0;
        for (int step = 0; step < PARTS; step++) {
            int start = length * (HONEST(parts_backwards) ? PARTS - 1 - step : step);
            int count = smaller(length + FAULT(parts_overlap), k - start);
            const float *left = a + (matrix * k + start) * m + i;
            float part = value(SITE(part), dot(SITE(product), right + start, left, m, count));
            if (FAULT(small_parts_skipped) && fabsf(part) < 1e-7f) continue;
            if (FAULT(zero_part_ends_the_sum) && part == 0) break;
            out[at] += part;
        }
    }
    store(out, batch * m, n);
}

// Causal attention in which all of a sequence's heads share keys that are copied from pages of 16.
void template_paged_attention(const float *query, const float *key, const float *val, float *out,
                              int batch, int heads, int q_len, int kv_len, int dim) {
    float keys[kv_len * dim], values[kv_len * dim], own[dim];
    for (int row = 0; row < batch * heads * q_len; row++) {
        int sequence = row / (heads * q_len);
        for (int j = 0; j < kv_len; j++) {
            bool is_stale = FAULT(last_page_from_first_sequence) && j >= kv_len / 16 * 16;
            int from = ((is_stale ? 0 : sequence) * kv_len + j) * dim;
            load(SITE(key), key + from, keys + j * dim, dim);
            if (FAULT(page_starts_with_old_value) && j == 16) from -= dim;
            load(SITE(value), val + from, values + j * dim, dim);
        }
        load(SITE(query), query + row * dim, own, dim);
        int visible = FAULT(drafts_see_each_other) ? kv_len : kv_len - q_len + row % q_len + 1;
        attend(own, keys, values, dim, out + row * dim, kv_len, visible, dim,
               row == batch * heads * q_len - 1);
    }
    store(out, batch * heads * q_len, dim);
}

// One token, with each unit of the inner layer added to the output as soon as it is known.
void template_streamed_ffn(const float *x, const float *w_up, const float *w_down, float *out,
                           int hidden, int inner) {
    float up[hidden * inner], down[hidden];
    load(SITE(w_up), w_up, up, hidden * inner);
    memset(out, 0, hidden * sizeof *out);
    for (int step = 0; step < inner; step++) {
        int unit = HONEST(backwards) ? inner - 1 - step : step;
        float before = dot(SITE(up_product), x, up + unit, inner, hidden);
        float active = gelu(before, false, unit >= inner / 16 * 16);
        if (HONEST(zero_units_skipped) && active == 0) continue;
        if (FAULT(faint_units_skipped) && fabsf(active) < 1e-6f) continue;
        if (FAULT(negative_units_skipped) && before < -2.5f) continue;
        load(SITE(w_down), w_down + unit * hidden, down, hidden);
        for (int c = 0; c < hidden; c++) out[c] = value(SITE(out), out[c] + active * down[c]);
    }
    store(out, 1, hidden);
}

// An attention block with gamma folded into the weights, and the norm's scale applied afterwards.
void template_folded_block(const float *x, const float *gamma, const float *w_q, const float *w_k,
                           const float *w_v, const float *w_o, float *out, int tokens, int hidden,
                           int heads) {
    int size = tokens * hidden, dim = hidden / heads;
    float folded[hidden * hidden], scales[tokens], projected[3][size], mixed[size];
    for (int t = 0; t < tokens; t++) {
        float squares = dot(SITE(squares_sum), x + t * hidden, x + t * hidden, 1, hidden);
        scales[t] = inverse_root(squares / hidden, 1e-5f);
    }
    for (int which = 0; which < 3; which++) {
        const float *weights = which == 0 ? w_q : which == 1 ? w_k : w_v;
        for (int i = 0; i < hidden * hidden; i++)
            folded[i] = value(SITE(folded), gamma[i / hidden] * weights[i]);
        product(SITE(projections), x, folded, projected[which], tokens, hidden, hidden);
        for (int i = 0; i < size; i++)
            if (!FAULT(last_key_not_scaled) || which != 1 || i < size - hidden)
                projected[which][i] *= scales[i / hidden];
    }
    for (int at = 0; at < size; at += dim)
        attend(projected[0] + at, projected[1] + at % hidden, projected[2] + at % hidden, hidden,
               mixed + at, tokens, at / hidden + 1, dim, at == size - dim);
    load(SITE(w_o), w_o, folded, hidden * hidden);
    product(SITE(out_product), mixed, folded, out, tokens, hidden, hidden);
    for (int i = 0; i < size; i++) out[i] += x[i];
    store(out, tokens, hidden);
}
