// cuBLAS, column-major and with its rules on leading dimensions.
#include "simulator.h"

namespace {
struct Handle {
    void* stream;
    bool has_workspace;
    int math;
};

const int F32 = 0, F16 = 2, BF16 = 14, COMPUTE_32F = 68, FAST_TF32 = 77;
const int BAD_ARGUMENT = 7, EXECUTION_FAILED = 13;

float get(const void* data, int type, long long index) {
    if (type == F32) return ((const float*)data)[index];
    if (type == F16) return ((const _Float16*)data)[index];
    return __builtin_bit_cast(float, (uint32_t)((const uint16_t*)data)[index] << 16);
}

void set(void* data, int type, long long index, float value) {
    uint32_t bits = __builtin_bit_cast(uint32_t, value);
    if (type == F32) ((float*)data)[index] = value;
    if (type == F16) ((_Float16*)data)[index] = value;
    if (type == BF16) ((uint16_t*)data)[index] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
}  // namespace

extern "C" {
int cublasCreate_v2(Handle** handle) { return *handle = new Handle{}, 0; }
int cublasDestroy_v2(Handle* handle) { return delete handle, 0; }
int cublasGetVersion_v2(Handle*, int* version) { return *version = 130102, 0; }
const char* cublasGetStatusName(int) { return "CUBLAS_STATUS_SIMULATED"; }
int cublasSetStream_v2(Handle* handle, void* stream) { return *handle = {stream, false, handle->math}, 0; }
int cublasSetWorkspace_v2(Handle* handle, void*, size_t) { return handle->has_workspace = true, 0; }
int cublasSetMathMode(Handle* handle, int math) { return handle->math = math, 0; }

int cublasGemmStridedBatchedEx(Handle* handle, int op_a, int op_b, int m, int n, int k, const float* alpha,
                               const void* a, int type_a, int lda, long long stride_a,
                               const void* b, int type_b, int ldb, long long stride_b, const float* beta,
                               void* c, int type_c, int ldc, long long stride_c, int batch, int compute, int) {
    if (lda < (op_a ? k : m) || ldb < (op_b ? n : k) || ldc < m || *beta != 0) return BAD_ARGUMENT;
    if (!handle->has_workspace || handle->math != 16) return BAD_ARGUMENT;
    if (compute != COMPUTE_32F && compute != FAST_TF32) return BAD_ARGUMENT;
    auto read = [mask = compute == FAST_TF32 ? ~0x1fffu : ~0u](const void* data, int type, long long index) {
        return __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, get(data, type, index)) & mask);
    };
    return enqueue(handle->stream, [=, factor = *alpha] {
        for (long long index = 0; index < (long long)batch * m * n; index++) {
            long long product = index / m / n, row = index % m, col = index / m % n;
            float sum = 0;
            for (int term = 0; term < k; term++)
                sum += read(a, type_a, product * stride_a + (op_a ? term + row * lda : row + term * lda)) *
                       read(b, type_b, product * stride_b + (op_b ? col + term * ldb : term + col * ldb));
            set(c, type_c, product * stride_c + row + col * ldc, factor * sum);
        }
        return 10LL * batch * m * n * k;
    }) ? EXECUTION_FAILED : 0;
}

int cublasGemmEx(Handle* handle, int op_a, int op_b, int m, int n, int k, const float* alpha,
                 const void* a, int type_a, int lda, const void* b, int type_b, int ldb, const float* beta,
                 void* c, int type_c, int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0,
                                      beta, c, type_c, ldc, 0, 1, compute, algorithm);
}

int cublasAxpyEx(Handle* handle, int n, const float* alpha, int type_alpha, const void* x, int type_x, int step_x,
                 void* y, int type_y, int step_y, int execution) {
    if (type_alpha != F32 || execution != F32) return BAD_ARGUMENT;
    return enqueue(handle->stream, [=, factor = *alpha] {
        for (int i = 0; i < n; i++)
            set(y, type_y, i * step_y, factor * get(x, type_x, i * step_x) + get(y, type_y, i * step_y));
        return 10LL * n;
    }) ? EXECUTION_FAILED : 0;
}
}
