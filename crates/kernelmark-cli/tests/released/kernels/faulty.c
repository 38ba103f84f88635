// [kernelmark]
// pattern = "saxpy"
// entry = "saxpy"
// args = ["x", "out", "n", "f32:alpha"]
// tune.FAULT = ["NONE", "WRONG", "CRASH", "HANG", "TYPO"]

#include <stdio.h>
#include <unistd.h>

enum { NONE, WRONG, CRASH, HANG };

void saxpy(const float *x, float *out, int n, float alpha) {
    int fault = FAULT;
    if (fault == CRASH) fputs("last words\n", stderr), __builtin_trap();
    if (fault == HANG && n > 64) {
        fclose(fopen("hanging", "w"));
        for (;;) pause();
    }
    for (int i = 0; i < n; i++) out[i] += alpha * x[i] + (fault == WRONG);
}
