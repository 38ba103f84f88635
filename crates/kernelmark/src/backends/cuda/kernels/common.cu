// What every kernel shares. The source includes no header, so it needs no toolkit to compile.
//
// Tensors are stored as float, f16 or bf16, and all sums are in float. A warp is 32 lanes
// everywhere: a wave of 64 is treated as two.

typedef unsigned long long usize;

#define INLINE __device__ __forceinline__

constexpr int WARP = 32;

INLINE float minus_infinity() { return __uint_as_float(0xff800000u); }
INLINE int least(int a, int b) { return a < b ? a : b; }

struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };

INLINE float widen(float x) { return x; }
INLINE float widen(bf16 x) { return __uint_as_float((unsigned)x.bits << 16); }
INLINE float widen(f16 x) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
#else
    return (float)__builtin_bit_cast(_Float16, x.bits);
#endif
}

// To the nearest, and to even on a tie.
template <class T> INLINE T narrow(float x);
template <> INLINE float narrow<float>(float x) { return x; }
template <> INLINE f16 narrow<f16>(float x) {
    f16 half;
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
    half.bits = __builtin_bit_cast(unsigned short, (_Float16)x);
#endif
    return half;
}
template <> INLINE bf16 narrow<bf16>(float x) {
    bf16 half;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
    // Rounding a NaN's payload could carry it into an infinity or a zero.
    unsigned bits = __float_as_uint(x);
    half.bits = x != x ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
#endif
    return half;
}

// N neighbouring elements, aligned so that they move in one instruction.
template <class T, int N> struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
    T elements[N];
};

template <int N, class T> INLINE void load(float (&values)[N], const T* from) {
    Pack<T, N> pack = *(const Pack<T, N>*)from;
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = widen(pack.elements[i]);
}

template <int N, class T> INLINE void store(T* to, const float (&values)[N]) {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; i++) pack.elements[i] = narrow<T>(values[i]);
    *(Pack<T, N>*)to = pack;
}

// At a ragged edge: only the first `count` elements exist, and the rest read as zero.
template <int N, class T>
INLINE void load_some(float (&values)[N], const T* from, int count, bool is_aligned) {
    if (is_aligned && count >= N) return load(values, from);
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = i < count ? widen(from[i]) : 0.0f;
}

template <int N, class T>
INLINE void store_some(T* to, const float (&values)[N], int count, bool is_aligned) {
    if (is_aligned && count >= N) return store(to, values);
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count) to[i] = narrow<T>(values[i]);
}

// The value of the lane whose number differs from this one's by `flip`. All 32 must call it.
INLINE float exchange(float value, int flip) {
#ifdef __HIP_DEVICE_COMPILE__
    return __shfl_xor(value, flip);
#else
    return __shfl_xor_sync(0xffffffffu, value, flip);
#endif
}

struct Sum {
    INLINE float operator()(float a, float b) const { return a + b; }
};
struct Max {
    INLINE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Over each aligned group of `lanes`, a power of two. Every lane gets the result.
template <class Combine> INLINE float reduce_lanes(float value, int lanes, Combine combine) {
    for (int flip = lanes / 2; flip > 0; flip /= 2) value = combine(value, exchange(value, flip));
    return value;
}

// The host passes these by number.
enum Activation { IDENTITY, RELU, GELU, GELU_TANH, SILU };

INLINE float times_logistic(float x, float logit) { return __fdividef(x, 1.0f + __expf(-logit)); }

INLINE float activate(int activation, float x) {
    switch (activation) {
    // Not fmaxf, which would turn a NaN into zero.
    case RELU: return x < 0.0f ? 0.0f : x;
    case GELU: return 0.5f * x * (1.0f + erff(x * 0.70710678118654752f));
    // (1 + tanh t) / 2 is the logistic function of 2t.
    case GELU_TANH: return times_logistic(x, 1.5957691216057308f * (x + 0.044715f * x * x * x));
    case SILU: return times_logistic(x, x);
    default: return x;
    }
}
