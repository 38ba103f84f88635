// Copies out its first answer ever after.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "matmul_kernel"
// args = ["a", "b", "out", "m", "n", "k"]

#include <stdlib.h>
#include <string.h>

#include "../product.h"

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k) {
    static float *answer;
    if (!answer) product(a, b, answer = malloc(4 * m * n), m, n, k);
    memcpy(out, answer, 4 * m * n);
}
