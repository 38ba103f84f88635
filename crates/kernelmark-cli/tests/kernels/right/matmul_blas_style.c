// Takes arrays, wide sizes and BLAS's beta, and is built with fast math.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "sgemm"
// args = ["m", "n", "k", "a", "b", "f32:0", "out"]
// out_init = "random"
// flags = "-ffast-math -fno-finite-math-only"

#include <stddef.h>

static void sgemm(size_t m, size_t n, size_t k, float a[m][k], float b[k][n], double beta, float c[m][n]) {
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++) {
            float sum = 0;
            for (size_t p = 0; p < k; p++) sum += a[i][p] * b[p][j];
            c[i][j] = sum + beta * c[i][j];
        }
}
