// A matrix product with a register tile and a blocked sum: 126 configurations to tune.

// [kernelmark]
// pattern = "matmul"
// entry = "matmul"
// args = ["a", "b", "out", "m", "n", "k"]
// tune.ROWS = [1, 2, 3, 4, 6, 8, 12]
// tune.VECTORS = [1, 2, 3]
// tune.LANES = [4, 8]
// tune.DEPTH = [16, 64, 256]
// require = ["m % ROWS == 0", "n % (VECTORS * LANES) == 0", "batch == 1 && !ta && !tb"]

typedef float lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

static void tile(const float *a, const float *b, float *out, int n, int k, int first, int end) {
    lanes sums[ROWS][VECTORS] = {0};
    for (int p = first; p < end; p++)
        for (int r = 0; r < ROWS; r++)
            for (int v = 0; v < VECTORS; v++) sums[r][v] += a[r * k + p] * ((const lanes *)(b + p * n))[v];
    for (int r = 0; r < ROWS; r++)
        for (int v = 0; v < VECTORS; v++) {
            lanes *to = (lanes *)(out + r * n) + v;
            if (first > 0) sums[r][v] += *to;
            *to = sums[r][v];
        }
}

void matmul(const float *a, const float *b, float *out, int m, int n, int k) {
    for (int first = 0; first < k; first += DEPTH)
        for (int i = 0; i < m; i += ROWS)
            for (int j = 0; j < n; j += VECTORS * LANES)
                tile(a + i * k, b + j, out + i * n + j, n, k, first, first + DEPTH < k ? first + DEPTH : k);
}
