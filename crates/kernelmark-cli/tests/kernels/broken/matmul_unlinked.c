// Calls a function that nothing defines.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "matmul_kernel"
// args = ["a", "b", "out", "m", "n", "k"]

#include "../product.h"

void finish_up(void);

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k) {
    product(a, b, out, m, n, k);
    finish_up();
}
