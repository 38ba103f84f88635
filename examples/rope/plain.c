// Rotary embedding, written to be read: the reference for the other files here.

// [kernelmark]
// pattern = "rope"
// entry = "rope"
// args = ["x", "position", "cosines", "sines", "out", "tokens", "heads", "dim"]
// tensors.x = { shape = ["tokens", "heads", "dim"] }
// tensors.position = { shape = ["tokens"], dtype = "i32", range = [0, "context - 1"] }
// tensors.cosines = { shape = ["context", "dim / 2"] }
// tensors.sines = { shape = ["context", "dim / 2"] }
// tensors.out = { shape = ["tokens", "heads", "dim"], role = "out" }
// defaults = { context = 512 }
// flops = "3 * tokens * heads * dim"
// bytes = "4 * tokens * (2 * heads * dim + dim + 1)"
// require = "dim % 2 == 0"

void rope(const float *x, const int *position, const float *cosines, const float *sines, float *out,
          int tokens, int heads, int dim) {
    int half = dim / 2;
    for (int row = 0; row < tokens * heads; row++)
        for (int i = 0; i < half; i++) {
            int angle = position[row / heads] * half + i;
            double first = x[row * dim + i], second = x[row * dim + half + i];
            out[row * dim + i] = first * cosines[angle] - second * sines[angle];
            out[row * dim + half + i] = second * cosines[angle] + first * sines[angle];
        }
}
