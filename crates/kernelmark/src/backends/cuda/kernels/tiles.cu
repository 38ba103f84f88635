// The product of two tiles by a block of 256 threads, for GEMM and for attention.
//
// A tile is SIDE lines by k. It passes through shared memory in slabs of 1,024 elements, stored
// with the lines side by side whichever way they lie in global memory. Each thread keeps a square
// of sums in registers, made of 4 × 4 patches that are 64 apart.

template <int SIDE> struct alignas(16) Slab {
    static constexpr int DEPTH = 1024 / SIDE;
    // The padding spreads a transposing store over the banks.
    float at[DEPTH][SIDE + 4];
};

// Moves one slab after another, four elements for each thread. ALONG_K says that neighbouring
// terms of a sum are neighbours in memory; otherwise neighbouring lines are.
template <class T, int SIDE, bool ALONG_K> struct Loader {
    static constexpr int DEPTH = Slab<SIDE>::DEPTH;
    const T* next;
    int pitch, lines_left;
    // Held as words, since taking halves apart would wait for the load that is meant to overlap.
    union Held {
        Pack<unsigned, sizeof(T)> words;
        Pack<T, 4> pack;
    } held;

    INLINE static int line() { return ALONG_K ? threadIdx.x / (DEPTH / 4) : threadIdx.x % (SIDE / 4) * 4; }
    INLINE static int depth() { return ALONG_K ? threadIdx.x % (DEPTH / 4) * 4 : threadIdx.x / (SIDE / 4); }

    // The tile starts at line `first` of a matrix that has `lines`.
    INLINE Loader(const T* matrix, int pitch, int first, int lines)
        : pitch(pitch), lines_left(lines - first - line()) {
        next = matrix + (ALONG_K ? (usize)(first + line()) * pitch + depth()
                                 : (usize)depth() * pitch + first + line());
    }

    // Whatever lies past the last line, or past the `k_left` terms that remain, is zero.
    INLINE void fetch(int k_left) {
        int count = ALONG_K ? (lines_left > 0 ? k_left - depth() : 0)
                            : (depth() < k_left ? lines_left : 0);
        if (count >= 4 && pitch % 4 == 0) {
            held.words = *(const Pack<unsigned, sizeof(T)>*)next;
        } else {
            Held edge = {};
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (i < count) edge.pack.elements[i] = next[i];
            held.words = edge.words;
        }
        next += ALONG_K ? DEPTH : (usize)DEPTH * pitch;
    }

    INLINE void deposit(Slab<SIDE>& slab) const {
        float values[4];
#pragma unroll
        for (int i = 0; i < 4; i++) values[i] = widen(held.pack.elements[i]);
        if (!ALONG_K) return store(&slab.at[depth()][line()], values);
#pragma unroll
        for (int i = 0; i < 4; i++) slab.at[depth() + i][line()] = values[i];
    }
};

// `row` and `col` are the corner of the thread's first patch.
template <int SIDE>
INLINE void accumulate(float (&sums)[SIDE / 16][SIDE / 16], const Slab<SIDE>& a,
                       const Slab<SIDE>& b, int row, int col) {
#pragma unroll
    for (int depth = 0; depth < Slab<SIDE>::DEPTH; depth++) {
        float of_a[SIDE / 64][4], of_b[SIDE / 64][4];
#pragma unroll
        for (int patch = 0; patch < SIDE / 64; patch++) {
            load(of_a[patch], &a.at[depth][row + 64 * patch]);
            load(of_b[patch], &b.at[depth][col + 64 * patch]);
        }
#pragma unroll
        for (int i = 0; i < SIDE / 16; i++)
#pragma unroll
            for (int j = 0; j < SIDE / 16; j++)
                sums[i][j] = fmaf(of_a[i / 4][i % 4], of_b[j / 4][j % 4], sums[i][j]);
    }
}

// Double-buffered: while one pair of slabs is multiplied, the next is on its way from global
// memory, and one barrier a step is enough. The slabs are free again on return.
template <int SIDE, class A, class B>
INLINE void multiply_tiles(float (&sums)[SIDE / 16][SIDE / 16], Slab<SIDE> (&slabs)[4], A a, B b,
                           int k, int row, int col) {
    constexpr int DEPTH = Slab<SIDE>::DEPTH;
    a.fetch(k), b.fetch(k);
    a.deposit(slabs[0]), b.deposit(slabs[1]);
    __syncthreads();
#pragma unroll 1
    for (int k_left = k - DEPTH, now = 0; k_left > -DEPTH; k_left -= DEPTH, now ^= 2) {
        if (k_left > 0) a.fetch(k_left), b.fetch(k_left);
        accumulate<SIDE>(sums, slabs[now], slabs[now + 1], row, col);
        if (k_left > 0) a.deposit(slabs[now ^ 2]), b.deposit(slabs[(now ^ 2) + 1]);
        __syncthreads();
    }
}
