// cp.async, ldmatrix and mma.sync, as the PTX manual describes them. Where it leaves something open,
// they do what a wrong kernel would like least.
#include <cmath>
#include <deque>
#include <vector>

#include "simulator.h"

namespace {
struct Copy {
    void* to;
    const void* from;
    int bytes;
};
// For each thread: its committed groups, oldest first, and the copies that are in none yet.
std::deque<std::vector<Copy>> committed[1024];
std::vector<Copy> uncommitted[1024];

void ensure_aligned(const void* address) {
    if ((uintptr_t)address % 16) __builtin_trap();
}

float element_of(unsigned word, int half, bool is_bf16) {
    unsigned short bits = word >> 16 * half;
    if (is_bf16) return __builtin_bit_cast(float, (unsigned)bits << 16);
    static const std::vector<float> halves = [] {
        std::vector<float> all;
        for (int it = 0; it < 1 << 16; it++) all.push_back(__builtin_bit_cast(_Float16, (unsigned short)it));
        return all;
    }();
    return halves[bits];
}
}  // namespace

// The bytes may land at any time until the wait. So they land at the wait, and are NaN until then.
void copy_async(void* to, const void* from, int bytes) {
    ensure_aligned(to), ensure_aligned(from);
    memset(to, 0xff, 16);
    uncommitted[running].push_back({to, from, bytes});
}

void commit_copies() { committed[running].push_back(std::move(uncommitted[running])), uncommitted[running].clear(); }

void simulated_wait_group(int pending) {
    for (auto& groups = committed[running]; groups.size() > pending; groups.pop_front())
        for (Copy copy : groups.front()) memset(copy.to, 0, 16), memcpy(copy.to, copy.from, copy.bytes);
}

void forget_copies() { committed[running].clear(), uncommitted[running].clear(); }

// Lanes 8i to 8i + 7 give the rows of matrix i. Four lanes in a row share a row of it, two elements each,
// or with .trans a column.
void simulated_ldmatrix(unsigned* to, const void* row, bool transpose) {
    ensure_aligned(row);
    Posting own;
    memcpy(own.words, row, 16);
    const Posting* rows = meet_warp(own);
    int line = running % 32 / 4, first = running % 4 * 2;
    for (int matrix = 0; matrix < 4; matrix++) {
        auto at = [&](int place) {
            int down = transpose ? place : line, across = transpose ? line : place;
            return rows[8 * matrix + down].words[across / 2] >> across % 2 * 16 & 0xffff;
        };
        to[matrix] = at(first) | at(first + 1) << 16;
    }
}

// m16n8k16. With group = lane / 4 and place = lane % 4, the manual puts
//   a_i at row group + 8 * (i / 2 % 2), column 2 * place + i % 2 + 8 * (i / 4),
//   b_i at row 2 * place + i % 2 + 8 * (i / 2), column group, and
//   c_i at row group + 8 * (i / 2), column 2 * place + i % 2.
// It leaves the rounding open. Here it is towards zero, as real cards have been measured to do.
void simulated_mma(float* sums, const unsigned* a, unsigned b0, unsigned b1, bool is_bf16) {
    const Posting* lanes = meet_warp({a[0], a[1], a[2], a[3], b0, b1});
    for (int i = 0; i < 4; i++) {
        int row = running % 32 / 4 + i / 2 * 8, column = running % 4 * 2 + i % 2;
        double sum = sums[i];
        for (int k = 0; k < 16; k++) {
            unsigned of_a = lanes[row % 8 * 4 + k % 8 / 2].words[row / 8 + k / 8 * 2];
            unsigned of_b = lanes[column * 4 + k % 8 / 2].words[4 + k / 8];
            sum += (double)element_of(of_a, k % 2, is_bf16) * element_of(of_b, k % 2, is_bf16);
        }
        float nearest = sum;
        sums[i] = std::isfinite(nearest) && std::fabs(nearest) > std::fabs(sum) ? std::nextafter(nearest, 0.0f) : nearest;
    }
}
