// Shares the rows with a thread, and waits for it.
// Try on: matmul:size=96

// [kernelmark]
// pattern = "matmul"
// entry = "matmul_kernel"
// args = ["a", "b", "out", "m", "n", "k"]
// flags = ["-pthread"]

#include <pthread.h>

#include "../product.h"

struct rows { const float *a, *b; float *out; int m, n, k; };

static void *work(void *given) {
    struct rows *job = given;
    product(job->a, job->b, job->out, job->m, job->n, job->k);
    return 0;
}

void matmul_kernel(const float *a, const float *b, float *out, int m, int n, int k) {
    struct rows rest = {a + m / 2 * k, b, out + m / 2 * n, m - m / 2, n, k};
    pthread_t thread;
    pthread_create(&thread, 0, work, &rest);
    product(a, b, out, m / 2, n, k);
    pthread_join(thread, 0);
}
