// [kernelmark]
// pattern = "gemv"
// args = ["x", "b", "terms", "out", "k", "n"]
// out_init = "zero"
// flags = "-DONE=1 -DZERO=0"
// tensors.terms = { shape = ["k", "n"], role = "scratch", dtype = "f32" }
// [[kernelmark.launch]]
// entry = "multiply"
// [[kernelmark.launch]]
// entry = "add"
// args = ["terms", "out", "k", "n"]

void multiply(const float *x, const float *b, float *terms, float *out, int k, int n) {
    for (int i = ZERO; i < k * n; i += ONE) terms[i] = x[i / n] * b[i];
}

void add(const float *terms, float *out, int k, int n) {
    for (int i = 0; i < k * n; i++) out[i % n] += terms[i];
}
