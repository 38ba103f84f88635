// Tiles of 16-bit numbers on their way to NVIDIA's matrix units, from sm_80 on.
//
// A fragment is a 16 × 16 square that a warp holds in four registers a lane. In register r, lane l has
// two neighbouring terms, from term 8·(r / 2) + 2·(l % 4), of line 8·(r % 2) + l / 4. A line is a row of
// the first operand, or a column of the second.
#ifndef __HIP__

typedef Pack<unsigned, 4> Fragment;

#ifdef __CUDA_ARCH__
INLINE unsigned shared_address(const void* pointer) { return (unsigned)__cvta_generic_to_shared(pointer); }

// Starts to copy 16 bytes, of which only the first `bytes` are read. The rest are zeros.
INLINE void copy_async(void* to, const void* from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes)
                 : "memory");
}
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for all of this thread's groups of copies but the newest PENDING.
template <int PENDING> INLINE void wait_for_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

// Lanes 8i to 8i + 7 give the rows of the 8 × 8 matrix that goes to register i.
template <bool TRANSPOSE> INLINE void load_matrices(unsigned (&to)[4], const void* row) {
#define LDMATRIX(how)                                                                           \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];"         \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory")
    if (TRANSPOSE) LDMATRIX(".trans"); else LDMATRIX("");
}

template <bool IS_BF16> INLINE void mma_16x8x16(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MMA_SYNC(type)                                                                          \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                          \
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                 \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                            \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if (IS_BF16) MMA_SYNC("bf16"); else MMA_SYNC("f16");
}
#endif

template <class T> constexpr bool IS_BFLOAT = false;
template <> constexpr bool IS_BFLOAT<bf16> = true;

// Adds the product of two fragments to two 16 × 8 halves. In a half, lane l has columns 2·(l % 4) and the
// next, of row l / 4 and then of the row 8 below it.
template <class T> INLINE void multiply_fragments(float (&sums)[2][4], const Fragment& a, const Fragment& b) {
    mma_16x8x16<IS_BFLOAT<T>>(sums[0], a.elements, b.elements[0], b.elements[2]);
    mma_16x8x16<IS_BFLOAT<T>>(sums[1], a.elements, b.elements[1], b.elements[3]);
}

// LINES lines of DEPTH terms in shared memory, which lie as they do in global memory. ALONG_K says that
// neighbouring terms are neighbours there; otherwise neighbouring lines are.
template <class T, int LINES, int DEPTH, bool ALONG_K> struct alignas(16) Tile {
    static constexpr int ROWS = ALONG_K ? LINES : DEPTH, CHUNKS = (ALONG_K ? DEPTH : LINES) / 8;
    T chunks[ROWS][CHUNKS][8];

    // The chunks of each row are shuffled, so that eight rows of one column meet in no bank.
    INLINE T* chunk(int row, int column) {
        return chunks[row][column ^ (CHUNKS >= 8 ? row % 8 : row / 2 % 4)];
    }

    // A block of 128 threads starts to copy the tile whose corner is `from`. Whatever lies past the
    // `lines` and `terms` that are left is zero. Rows are `pitch` apart, and hold whole chunks.
    INLINE void fetch(const T* from, int pitch, int lines, int terms) {
        int rows = ALONG_K ? lines : terms, columns = ALONG_K ? terms : lines;
        int column = threadIdx.x % CHUNKS;
#pragma unroll
        for (int turn = 0; turn < ROWS * CHUNKS / 128; turn++) {
            int row = threadIdx.x / CHUNKS + turn * (128 / CHUNKS);
            bool exists = row < rows && 8 * column < columns;
            copy_async(chunk(row, column), exists ? from + (usize)row * pitch + 8 * column : from, exists ? 16 : 0);
        }
    }

    INLINE Fragment fragment(int line, int term) {
        int lane = threadIdx.x % WARP;
        line += lane / 8 % 2 * 8, term += lane / 16 * 8;
        Fragment held;
        load_matrices<!ALONG_K>(held.elements, ALONG_K ? chunk(line + lane % 8, term / 8) : chunk(term + lane % 8, line / 8));
        return held;
    }
};
#endif
