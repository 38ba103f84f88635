// Rotary embedding in f32, with each token's angles found once.

// [kernelmark]
// pattern = "rope"
// reference = "plain.c"
// entry = "rope"
// args = ["x", "position", "cosines", "sines", "out", "tokens", "heads", "dim"]
// tune.LANES = [1, 4, 8, 16, 64]
// require = "dim % (2 * LANES) == 0"

typedef float lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

void rope(const float *x, const int *position, const float *cosines, const float *sines, float *out,
          int tokens, int heads, int dim) {
    int half = dim / 2 / LANES;
    const lanes *from = (const lanes *)x;
    lanes *to = (lanes *)out;
    for (int token = 0; token < tokens; token++) {
        const lanes *cosine = (const lanes *)cosines + position[token] * half;
        const lanes *sine = (const lanes *)sines + position[token] * half;
        for (int head = 0; head < heads; head++, from += 2 * half, to += 2 * half)
            for (int i = 0; i < half; i++) {
                lanes first = from[i], second = from[half + i];
                to[i] = first * cosine[i] - second * sine[i];
                to[half + i] = second * cosine[i] + first * sine[i];
            }
    }
}
