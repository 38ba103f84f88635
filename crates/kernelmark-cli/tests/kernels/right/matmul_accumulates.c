// Adds into out, which it asks to find zeroed.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "matmul_kernel"
// args = ["a", "b", "out", "m", "n", "k"]
// out_init = "zero"

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k) {
    for (int i = 0; i < m * n; i++)
        for (int p = 0; p < k; p++) out[i] += a[i / n * k + p] * b[p * n + i % n];
}
