// The plain kernels that the declared operations name as their `reference`. Some are in float, as
// users' references often are. The oracle tests them too, and takes nothing from them.

#include <math.h>
#include <string.h>

void reference_cross_entropy(const float *logits, const int *label, float *out, int rows,
                             int classes) {
    for (int r = 0; r < rows; r++, logits += classes) {
        double top = -INFINITY, total = 0;
        for (int c = 0; c < classes; c++) top = fmax(top, logits[c]);
        for (int c = 0; c < classes; c++) total += exp(logits[c] - top);
        out[r] = log(total) + (top - logits[label[r]]);
    }
}

void reference_group_norm(const float *x, const float *gamma, float *out, int groups, int channels,
                          int pixels) {
    int n = channels * pixels;
    for (int g = 0; g < groups; g++, x += n, out += n, gamma += channels) {
        double mean = 0, variance = 0;
        for (int i = 0; i < n; i++) mean += x[i];
        mean /= n;
        for (int i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean) / n;
        for (int i = 0; i < n; i++)
            out[i] = (x[i] - mean) / sqrt(variance + 1e-5) * gamma[i / pixels];
    }
}

void reference_softplus(const float *x, float *out, int n) {
    for (int i = 0; i < n; i++) out[i] = x[i] > 30 ? x[i] : log1p(exp(x[i]));
}

void reference_argmax(const float *x, int *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols) {
        out[r] = 0;
        for (int c = 1; c < cols; c++)
            if (x[c] > x[out[r]]) out[r] = c;
    }
}

void reference_embedding(const float *table, const int *id, float *out, int tokens, int vocab,
                         int dim) {
    (void)vocab;
    for (int i = 0; i < tokens * dim; i++) out[i] = table[id[i / dim] * dim + i % dim];
}

void reference_scatter_add(const float *x, const int *index, float *out, int n, int bins) {
    memset(out, 0, bins * sizeof *out);
    for (int i = 0; i < n; i++) out[index[i]] += x[i];
}

void reference_cumsum(const float *x, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols, out += cols) {
        double total = 0;
        for (int c = 0; c < cols; c++) out[c] = total += x[c];
    }
}

void reference_max_pool(const float *x, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols)
        for (int centre = 0; centre < cols; centre += 2, out++) {
            *out = x[centre];
            for (int c = centre - 2; c <= centre + 2; c++)
                if (c >= 0 && c < cols && x[c] > *out) *out = x[c];
        }
}

void reference_row_mean(const float *x, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols) {
        float total = 0;
        for (int c = 0; c < cols; c++) total += x[c];
        out[r] = total / cols;
    }
}

void reference_rope(const float *x, const int *position, const float *cosines, const float *sines,
                    float *out, int tokens, int dim, int context) {
    (void)context;
    int half = dim / 2;
    for (int t = 0; t < tokens; t++, x += dim, out += dim)
        for (int i = 0; i < half; i++) {
            float c = cosines[position[t] * half + i], s = sines[position[t] * half + i];
            out[i] = x[i] * c - x[half + i] * s;
            out[half + i] = x[i] * s + x[half + i] * c;
        }
}

void reference_cosine(const float *a, const float *b, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, a += cols, b += cols) {
        double both = 0, first = 0, second = 0;
        for (int c = 0; c < cols; c++) {
            both += (double)a[c] * b[c];
            first += (double)a[c] * a[c];
            second += (double)b[c] * b[c];
        }
        out[r] = both / (fmax(sqrt(first), 1e-6) * fmax(sqrt(second), 1e-6));
    }
}

void reference_top_k(const float *x, float *out, int *index, int rows, int cols, int k) {
    for (int r = 0; r < rows; r++, x += cols, out += k, index += k)
        for (int c = 0; c < cols; c++) {
            int place = c < k ? c : k;
            for (; place > 0 && x[c] > out[place - 1]; place--)
                if (place < k) out[place] = out[place - 1], index[place] = index[place - 1];
            if (place < k) out[place] = x[c], index[place] = c;
        }
}

void reference_adam(const float *gradient, const float *first, const float *second, float *out,
                    float *next_second, int n) {
    for (int i = 0; i < n; i++) {
        double g = gradient[i], v = 0.999 * second[i] + 0.001 * g * g;
        next_second[i] = v;
        out[i] = -0.01 * (0.9 * first[i] + 0.1 * g) / (sqrt(v) + 1e-8);
    }
}

void reference_quantize(const float *x, signed char *out, float *scale, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols, out += cols) {
        float largest = 0;
        for (int c = 0; c < cols; c++) largest = fmaxf(largest, fabsf(x[c]));
        scale[r] = largest / 127;
        for (int c = 0; c < cols; c++) out[c] = largest == 0 ? 0 : rint(127.0 * x[c] / largest);
    }
}

void reference_causal_conv(const float *x, const float *w, float *out, int channels, int length,
                           int taps) {
    for (int i = 0; i < channels * length; i++) {
        double total = 0;
        for (int back = 0; back < taps && back <= i % length; back++)
            total += (double)x[i - back] * w[i / length * taps + taps - 1 - back];
        out[i] = total / (1 + exp(-total));
    }
}
