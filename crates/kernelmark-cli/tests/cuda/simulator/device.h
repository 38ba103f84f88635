// CUDA C as C++ for the CPU. It includes no header, since each case compiles it anew.
#pragma once

struct Dim3 {
    unsigned x, y, z;
};

// What the simulator needs of a compiled kernel.
struct Entry {
    void (*run)(void** arguments);
    int count;
    int sizes[24];
};

extern "C" {
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int flip);
long long clock64();
extern char dynamic_shared[];
// The size of the cluster that the kernel was launched with.
extern Dim3 clusterDim;

// What instructions.cpp models.
void copy_async(void* to, const void* from, int bytes);
void commit_copies();
void simulated_wait_group(int pending);
void simulated_ldmatrix(unsigned* to, const void* row, bool transpose);
void simulated_mma(float* sums, const unsigned* a, unsigned b0, unsigned b1, bool is_bf16);
}

#ifndef SIMULATOR_ITSELF
#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run in turn.
#define __shared__ static

#define fmaf __builtin_fmaf
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
#define fmaxf __builtin_fmaxf
#define erff __builtin_erff
#define fminf __builtin_fminf
#define expf __builtin_expf
#define sqrtf __builtin_sqrtf
typedef __SIZE_TYPE__ size_t;
// Threads run in turn.
inline float atomicAdd(float* to, float value) { return (*to += value) - value; }
// Declared only, for a kernel file's `std::` names to refer to.
void min(), max(), fabs(), fmin(), fmax(), sqrt(), exp(), log(), pow(), sin(), cos(), tanh(), erf();
// As the hardware does it, with the rounding of the product.
inline float __expf(float x) { return __builtin_exp2f(x * 1.44269504f); }
inline float rsqrtf(float x) { return 1.0f / __builtin_sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

template <int PENDING> void wait_for_copies() { simulated_wait_group(PENDING); }
template <bool TRANSPOSE> void load_matrices(unsigned (&to)[4], const void* row) { simulated_ldmatrix(to, row, TRANSPOSE); }
template <bool IS_BF16> void mma_16x8x16(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    simulated_mma(sums, a, b0, b1, IS_BF16);
}

template <auto kernel> struct Unpack;
template <class... Arguments, void (*kernel)(Arguments...)> struct Unpack<kernel> {
    template <int... index> static void call(void** arguments) {
        kernel(*(Arguments*)arguments[index]...);
    }
    static constexpr Entry entry = {
        call<__integer_pack(sizeof...(Arguments))...>, sizeof...(Arguments), {sizeof(Arguments)...}};
};
#endif
