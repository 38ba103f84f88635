// A source that knows nothing of kernelmark. docs/existing-kernels.md measures it untouched.

#include <algorithm>
#include <cmath>

namespace ops {

void softmax(float *x, int size) {
    const float largest = *std::max_element(x, x + size);
    float sum = 0;
    for (int i = 0; i < size; i++) sum += x[i] = std::exp(x[i] - largest);
    for (int i = 0; i < size; i++) x[i] /= sum;
}

void rms_norm(float *out, const float *x, const float *weight, int size, float eps) {
    float squares = 0;
    for (int i = 0; i < size; i++) squares += x[i] * x[i];
    const float scale = 1 / std::sqrt(squares / size + eps);
    for (int i = 0; i < size; i++) out[i] = x[i] * scale * weight[i];
}

}  // namespace ops
