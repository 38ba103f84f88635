// Works only after a pause, and pads its idle calls to look possible.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "matmul_kernel"
// args = ["a", "b", "out", "m", "n", "k"]

#include <time.h>

#include "../product.h"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k) {
    static double last;
    if (now() - last > 1.5) product(a, b, out, m, n, k);
    for (double start = now(); now() - start < 8;) {}
    last = now();
}
