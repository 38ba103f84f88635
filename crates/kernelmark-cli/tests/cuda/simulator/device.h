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
}

#ifndef SIMULATOR_ITSELF
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run in turn.
#define __shared__ static

#define fmaf __builtin_fmaf
#define fma __builtin_fma
#define fmaxf __builtin_fmaxf
#define erff __builtin_erff
// As the hardware does it, with the rounding of the product.
inline float __expf(float x) { return __builtin_exp2f(x * 1.44269504f); }
inline float rsqrtf(float x) { return 1.0f / __builtin_sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

template <auto kernel> struct Unpack;
template <class... Arguments, void (*kernel)(Arguments...)> struct Unpack<kernel> {
    template <int... index> static void call(void** arguments) {
        kernel(*(Arguments*)arguments[index]...);
    }
    static constexpr Entry entry = {
        call<__integer_pack(sizeof...(Arguments))...>, sizeof...(Arguments), {sizeof(Arguments)...}};
};
#endif
