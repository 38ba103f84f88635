// [kernelmark]
// pattern = "saxpy"
// entry = "saxpy"
// args = ["x", "out", "n", "f32:alpha"]
// tune.PASSES = [64, 1, 2, 0]
// require = "PASSES != 2"

_Static_assert(PASSES > 0, "no pass");

void saxpy(const float *x, float *out, int n, float alpha) {
    for (int pass = 1; pass < PASSES; pass++)
        for (volatile int i = 0; i < n; i++) {}
    for (int i = 0; i < n; i++) out[i] += alpha * x[i];
}
