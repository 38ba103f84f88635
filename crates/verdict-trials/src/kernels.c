// The C kernels of the trials. A `.toml` names one, and sets MORE to the percentage of extra work.

#include <math.h>

// It is built alone, so that the trials also have a kernel with no static variable.
#ifdef ONLY_SAXPY
static void saxpy(const float *x, float *out, int n, float alpha) {
    for (int i = 0; i < n; i++) out[i] += alpha * x[i];
}

void saxpy_kernel(const float *x, float *out, int n, float alpha) {
    saxpy(x, out, n, alpha);
}
#else

static void softmax_row(const float *x, float *out, int cols) {
    float top = x[0], total = 0;
    for (int j = 1; j < cols; j++) top = x[j] > top ? x[j] : top;
    for (int j = 0; j < cols; j++) total += out[j] = expf(x[j] - top);
    for (int j = 0; j < cols; j++) out[j] /= total;
}

static void product_row(const float *a, const float *b, float *restrict out, int n, int k) {
    for (int j = 0; j < n; j++) out[j] = 0;
    for (int p = 0; p < k; p++)
        for (int j = 0; j < n; j++) out[j] += a[p] * b[p * n + j];
}

// The rows to compute in this call: all of them, and some again. What is left over of a row is
// carried to the next call, so a batch of short calls does MORE percent more too.
static int rows_to_do(int rows) {
    static volatile int more = MORE;
    static int carried;
    carried += rows * more;
    int again = carried / 100;
    carried -= 100 * again;
    return rows + again;
}

void softmax_kernel(const float *x, float *out, int rows, int cols) {
    for (int step = 0, steps = rows_to_do(rows); step < steps; step++) {
        int row = step < rows ? step : step - rows;
        softmax_row(x + row * cols, out + row * cols, cols);
    }
}

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k) {
    for (int step = 0, steps = rows_to_do(m); step < steps; step++) {
        int row = step < m ? step : step - m;
        product_row(a + row * k, b, out + row * n, n, k);
    }
}

#ifdef _OPENMP
void openmp_kernel(const float *a, const float *b, float *out, int m, int n, int k) {
    int again = rows_to_do(m) - m;
#pragma omp parallel
    {
#pragma omp for
        for (int row = 0; row < m; row++) product_row(a + row * k, b, out + row * n, n, k);
#pragma omp for nowait
        for (int row = 0; row < again; row++) product_row(a + row * k, b, out + row * n, n, k);
    }
}
#endif
#endif
