// Takes rows from a counter in scratch, and resets it for the next call.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "matmul_kernel"
// args = ["a", "b", "out", "m", "n", "k", "work"]
// tensors.work = { shape = [1], dtype = "i32", role = "scratch" }

#include "../product.h"

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k, int *next) {
    for (; *next < m; ++*next) product(a + *next * k, b, out + *next * n, 1, n, k);
    *next = 0;
}
