// Right values, by way of a workspace that is one element short.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "matmul_kernel"
// args = ["a", "b", "out", "m", "n", "k", "work"]
// tensors.work = { shape = ["m * n - 1"], role = "scratch" }

#include <string.h>

#include "../product.h"

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k, float *work) {
    product(a, b, work, m, n, k);
    memcpy(out, work, 4 * m * n);
}
