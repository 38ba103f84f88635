// [kernelmark]
// pattern = "negate"
// entry = "negate"
// args = ["x", "out", "n"]
// tensors.x = { shape = ["n"] }
// tensors.out = { shape = ["n"], role = "out" }
// expected = "negate.safetensors"
// tune.PASSES = [1024, 1]

void negate(const float *x, float *out, int n) {
    for (volatile int i = 0; i < (PASSES - 1) * n; i++) {}
    for (int i = 0; i < n; i++) out[i] = -x[i];
}
