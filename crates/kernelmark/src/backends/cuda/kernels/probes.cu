// The most that a card can do. Each probe stores its result only if it equals a value that it
// never has, which keeps the work without adding traffic. A probe for a unit that the card lacks
// is not defined.

// Independent chains, enough to cover the latency of one instruction.
constexpr int CHAINS = 8;

// Each thread calls `step` 64 times a round.
template <class Value, class Step> INLINE void burn(unsigned* sink, int rounds, Step step) {
    union Chain {
        Value value;
        unsigned words[sizeof(Value) / 4];
    } chains[CHAINS];
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
#pragma unroll
        for (unsigned i = 0; i < sizeof(Value) / 4; i++)
            chains[chain].words[i] = 0x3c003c00u + threadIdx.x + chain;
#pragma unroll 1
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int turn = 0; turn < 64; turn++) step(chains[turn % CHAINS].value);
    unsigned mixed = 0;
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
#pragma unroll
        for (unsigned i = 0; i < sizeof(Value) / 4; i++) mixed ^= chains[chain].words[i];
    if (mixed == 0x12345678u) *sink = mixed;
}

#define PROBE(name) extern "C" __global__ void __launch_bounds__(256) name(unsigned* sink, int rounds)

PROBE(fma_f32) {
    burn<float>(sink, rounds, [](float& x) { x = fmaf(x, 0.5f, 0.25f); });
}
PROBE(fma_f64) {
    burn<double>(sink, rounds, [](double& x) { x = fma(x, 0.5, 0.25); });
}

#ifdef __CUDA_ARCH__
// `factors` is a register of small numbers in every one of these types.
#define MMA(instruction)                                                                         \
    burn<Pack<float, 4>>(sink, rounds, [](Pack<float, 4>& c) {                                   \
        unsigned factors = 0x2c002c00u + threadIdx.x;                                            \
        asm volatile(instruction                                                                 \
                     : "+f"(c.elements[0]), "+f"(c.elements[1]), "+f"(c.elements[2]),            \
                       "+f"(c.elements[3])                                                       \
                     : "r"(factors));                                                            \
    })
#define FULL_OPERANDS " {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
#define PAIRED_FMA(type, half)                                                                   \
    burn<unsigned>(sink, rounds, [](unsigned& x) {                                               \
        asm volatile("fma.rn." type " %0, %0, %1, %1;" : "+r"(x) : "r"(half));                   \
    })

#if __CUDA_ARCH__ >= 530
PROBE(fma_f16x2) { PAIRED_FMA("f16x2", 0x38003800u); }
#endif
#if __CUDA_ARCH__ >= 800
PROBE(fma_bf16x2) { PAIRED_FMA("bf16x2", 0x3f003f00u); }
PROBE(mma_tf32) { MMA("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" FULL_OPERANDS); }
PROBE(mma_f16) { MMA("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" FULL_OPERANDS); }
PROBE(mma_bf16) { MMA("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" FULL_OPERANDS); }
#elif __CUDA_ARCH__ >= 750
PROBE(mma_f16_k8) {
    MMA("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};");
}
#endif
#endif

#ifdef __HIP_DEVICE_COMPILE__
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
// Every element of the factors is `one`.
#define MATRIX(builtin, Factors, one, Sums, ...)                                                 \
    burn<Sums>(sink, rounds, [](Sums& c) {                                                       \
        Factors factors = one;                                                                   \
        c = builtin(factors, factors, c, ##__VA_ARGS__);                                         \
    })
typedef Vector<float, 4> Floats4;
typedef Vector<float, 8> Floats8;
typedef Vector<_Float16, 2> Halves2;
typedef Vector<_Float16, 4> Halves4;
typedef Vector<_Float16, 16> Halves16;
typedef Vector<short, 4> Shorts4;
typedef Vector<short, 16> Shorts16;

PROBE(fma_f16x2) {
    burn<Halves2>(sink, rounds, [](Halves2& x) { x = x * (_Float16)0.75f + (_Float16)0.25f; });
}
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
PROBE(mfma_f32) { MATRIX(__builtin_amdgcn_mfma_f32_16x16x4f32, float, 1.0f, Floats4, 0, 0, 0); }
PROBE(mfma_f16) { MATRIX(__builtin_amdgcn_mfma_f32_16x16x16f16, Halves4, 1, Floats4, 0, 0, 0); }
PROBE(mfma_bf16) {
    MATRIX(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k, Shorts4, 0x3f80, Floats4, 0, 0, 0);
}
#elif defined(__GFX11__)
PROBE(wmma_f16) { MATRIX(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32, Halves16, 1, Floats8); }
PROBE(wmma_bf16) { MATRIX(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32, Shorts16, 0x3f80, Floats8); }
#endif
#endif

// A block of 256 threads moves a chunk of 16 KiB. A grid longer than `chunks` goes round again.
typedef Pack<unsigned, 4> Words;

INLINE usize place_in_chunk(unsigned chunks, int turn) {
    return (usize)(blockIdx.x % chunks) * 1024 + turn * 256 + threadIdx.x;
}

// Past L1, which would otherwise hold a good part of a buffer that is meant for L2.
INLINE Words read_words(const Words* from) {
#ifdef __CUDA_ARCH__
    Words words;
    asm("ld.global.cg.v4.u32 {%0,%1,%2,%3}, [%4];"
        : "=r"(words.elements[0]), "=r"(words.elements[1]), "=r"(words.elements[2]),
          "=r"(words.elements[3])
        : "l"(from));
    return words;
#else
    return *from;
#endif
}

extern "C" __global__ void stream_read(const Words* from, Words* sink, unsigned chunks) {
    unsigned mixed = 0;
#pragma unroll
    for (int turn = 0; turn < 4; turn++) {
        Words words = read_words(from + place_in_chunk(chunks, turn));
#pragma unroll
        for (int i = 0; i < 4; i++) mixed ^= words.elements[i];
    }
    if (mixed == 0x12345678u) sink->elements[0] = mixed;
}

extern "C" __global__ void stream_copy(const Words* from, Words* to, unsigned chunks) {
    Words words[4];
#pragma unroll
    for (int turn = 0; turn < 4; turn++) words[turn] = read_words(from + place_in_chunk(chunks, turn));
#pragma unroll
    for (int turn = 0; turn < 4; turn++) to[place_in_chunk(chunks, turn)] = words[turn];
}
