// The plain kernels that the kept-out operations name as their `reference`.

#include <math.h>

// Sets `top` to the maximum, and gives the logarithm of the sum of exp(x - top).
static double log_total(const float *x, int n, double *top) {
    double total = 0;
    *top = -INFINITY;
    for (int i = 0; i < n; i++) *top = fmax(*top, x[i]);
    for (int i = 0; i < n; i++) total += exp(x[i] - *top);
    return log(total);
}

void reference_kl_divergence(const float *teacher, const float *student, float *out, int rows,
                             int cols) {
    for (int r = 0; r < rows; r++, teacher += cols, student += cols) {
        double top, other_top, total = 0;
        double own = log_total(teacher, cols, &top), other = log_total(student, cols, &other_top);
        for (int c = 0; c < cols; c++) {
            double log_p = teacher[c] - top - own;
            total += exp(log_p) * (log_p - (student[c] - other_top - other));
        }
        out[r] = total;
    }
}

void reference_softmax_backward(const float *y, const float *dy, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, y += cols, dy += cols, out += cols) {
        float shared = 0;
        for (int c = 0; c < cols; c++) shared += y[c] * dy[c];
        for (int c = 0; c < cols; c++) out[c] = y[c] * (dy[c] - shared);
    }
}

void reference_batch_norm(const float *x, const float *gamma, const float *beta, float *out,
                          int rows, int cols) {
    for (int c = 0; c < cols; c++) {
        double mean = 0, variance = 0;
        for (int i = c; i < rows * cols; i += cols) mean += x[i];
        mean /= rows;
        for (int i = c; i < rows * cols; i += cols)
            variance += (x[i] - mean) * (x[i] - mean) / rows;
        for (int i = c; i < rows * cols; i += cols)
            out[i] = (x[i] - mean) / sqrt(variance + 1e-5) * gamma[c] + beta[c];
    }
}

void reference_add_rms_norm(const float *x, const float *gamma, float *residual, float *out,
                            int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols, residual += cols, out += cols) {
        double squares = 0;
        for (int c = 0; c < cols; c++) {
            residual[c] += x[c];
            squares += (double)residual[c] * residual[c];
        }
        for (int c = 0; c < cols; c++)
            out[c] = residual[c] / sqrt(squares / cols + 1e-6) * (1.0 + gamma[c]);
    }
}

void reference_conv2d(const float *image, const float *w, const float *bias, float *out,
                      int channels, int filters, int height, int width) {
    for (int at = 0; at < filters * height * width; at++) {
        int filter = at / (height * width), y = at / width % height, x = at % width;
        const float *tap = w + filter * channels * 9;
        double total = bias[filter];
        for (int c = 0; c < channels; c++)
            for (int row = y - 1; row <= y + 1; row++)
                for (int col = x - 1; col <= x + 1; col++, tap++)
                    if (row >= 0 && row < height && col >= 0 && col < width)
                        total += (double)*tap * image[(c * height + row) * width + col];
        out[at] = total;
    }
}

void reference_lstm_cell(const float *gates, float *cell, float *out, int rows, int cols) {
    for (int r = 0; r < rows; r++, gates += 4 * cols, cell += cols, out += cols)
        for (int c = 0; c < cols; c++) {
            double next = cell[c] / (1 + exp(-gates[cols + c])) +
                          tanh(gates[2 * cols + c]) / (1 + exp(-gates[c]));
            cell[c] = next;
            out[c] = tanh(next) / (1 + exp(-gates[3 * cols + c]));
        }
}

void reference_decay_scan(const float *x, const float *decay, float *out, int rows, int length) {
    for (int i = 0; i < rows * length; i++)
        out[i] = x[i] + (i % length ? decay[i] * out[i - 1] : 0);
}

void reference_distances(const float *a, const float *b, float *out, int m, int n, int dim) {
    for (int at = 0; at < m * n; at++) {
        double square = 0;
        for (int d = 0; d < dim; d++) {
            double gap = (double)a[at / n * dim + d] - b[at % n * dim + d];
            square += gap * gap;
        }
        out[at] = sqrt(square);
    }
}

void reference_int8_gemv(const float *x, const signed char *w, const float *scale, float *out,
                         int n, int k) {
    for (int j = 0; j < n; j++) {
        double total = 0;
        for (int i = 0; i < k; i++) total += (double)x[i] * w[j * k + i];
        out[j] = total * scale[j];
    }
}

void reference_window_attention(const float *query, const float *key, const float *val, float *out,
                                int tokens, int dim, int window) {
    for (int t = 0; t < tokens; t++) {
        int first = t < window ? 0 : t + 1 - window;
        double scores[tokens], top = -INFINITY, total = 0;
        for (int j = first; j <= t; j++) {
            scores[j] = 0;
            for (int d = 0; d < dim; d++)
                scores[j] += (double)query[t * dim + d] * key[j * dim + d];
            top = fmax(top, scores[j] /= sqrt(dim));
        }
        for (int j = first; j <= t; j++) total += scores[j] = exp(scores[j] - top);
        for (int d = 0; d < dim; d++) {
            double mixed = 0;
            for (int j = first; j <= t; j++) mixed += scores[j] * val[j * dim + d];
            out[t * dim + d] = mixed / total;
        }
    }
}
