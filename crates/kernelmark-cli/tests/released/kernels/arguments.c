// Its result is right only if each kind of argument and expression has the documented value.

// [kernelmark]
// pattern = "saxpy"
// entry = "saxpy"
// args = [
//     "x", "out", "n", "f32:alpha", 8, "null", "threads", "i32:-n / 7", "u32:n % 7",
//     "i64:n << 33", "u64:(n >> 1) + 2 * 3 - 1", "f64:1 / sqrt(16)", "f32:n / 8",
//     "ceil_div(n, 7) + min(n, 3) + max(n, 3)", "n > 1 && n >= 100 && !(n < 1 || n <= 1)",
//     "dtype == 'f32' && dtype != 'f16'", "STEP",
// ]
// tune.STEP = [3, 5]
// tune.KIND = ["float", "double"]
// require = ["n % 2 == 0", "STEP < n"]
// flags = ["-DFLAG=4"]

#include <stdint.h>

#define STEP 99

void saxpy(const float *x, float *out, int n, float alpha, int eight, const float *null,
           int threads, int32_t quotient, uint32_t rest, int64_t large, uint64_t sum, double root,
           float real, int functions, int logic, int words, int step) {
    KIND right = eight == 8 && !null && threads == 1 && quotient == -14 && rest == 2 &&
                 large == 100LL << 33 && sum == 55 && root == 0.25 && real == 12.5f &&
                 functions == 118 && logic == 1 && words == 1 && step == STEP && FLAG == 4;
    for (int i = 0; i < n; i++) out[i] += right * alpha * x[i];
}
