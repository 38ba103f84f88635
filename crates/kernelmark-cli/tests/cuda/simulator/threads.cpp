// A block's threads, as fibers. Each warp runs as far ahead of the others as barriers allow, and
// the order flips from block to block, so a missing barrier gives a wrong result.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>

#include "simulator.h"

Dim3 threadIdx, blockIdx, blockDim, gridDim, clusterDim;
int running;
alignas(16) char dynamic_shared[MOST_SHARED];

namespace {
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

// swapcontext makes a system call, so it only starts each fiber.
struct Fiber {
    jmp_buf place;
    bool exists;
    State state;
} fibers[1024];
Posting posted[1024], visible[1024];
jmp_buf scheduler;
const Entry* kernel;
void** kernel_arguments;

__attribute__((noinline)) void yield(State state) {
    fibers[running].state = state;
    if (!_setjmp(fibers[running].place)) _longjmp(scheduler, 1);
}

void serve() {
    for (;; yield(DONE)) kernel->run(kernel_arguments), forget_copies();
}

__attribute__((noinline)) void resume(int thread) {
    running = thread;
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    if (_setjmp(scheduler)) return;
    if (fibers[thread].exists) _longjmp(fibers[thread].place, 1);
    const int STACK = 33 * 1000;
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(STACK), 0, STACK};
    makecontext(&start, serve, 0);
    fibers[thread].exists = true;
    setcontext(&start);
}

bool run_warp(int first, int end) {
    for (;;) {
        int shuffling = 0;
        for (int lane = first; lane < end; lane++) {
            if (fibers[lane].state == READY) resume(lane);
            shuffling += fibers[lane].state == AT_SHUFFLE;
        }
        if (shuffling != 32) return shuffling == 0;
        for (int lane = first; lane < end; lane++)
            visible[lane] = posted[lane], fibers[lane].state = READY;
    }
}

bool run_block(int threads, bool backwards) {
    int warps = (threads + 31) / 32;
    for (int thread = 0; thread < threads; thread++) fibers[thread].state = READY;
    for (bool waiting = true; waiting;) {
        for (int turn = 0; turn < warps; turn++) {
            int first = 32 * (backwards ? warps - 1 - turn : turn);
            if (!run_warp(first, std::min(first + 32, threads))) return false;
        }
        waiting = false;
        for (int thread = 0; thread < threads; thread++)
            if (fibers[thread].state == AT_BARRIER) fibers[thread].state = READY, waiting = true;
    }
    return true;
}
}  // namespace

void __syncthreads() { yield(AT_BARRIER); }

const Posting* meet_warp(Posting own) {
    posted[running] = own;
    yield(AT_SHUFFLE);
    return visible + running / 32 * 32;
}

float __shfl_xor_sync(unsigned mask, float value, int flip) {
    if (mask != ~0u || flip >= 32) abort();
    const Posting* lanes = meet_warp({__builtin_bit_cast(unsigned, value)});
    return __builtin_bit_cast(float, lanes[running % 32 ^ flip].words[0]);
}

long long clock64() { return 2 * now_ns(); }

bool run_grid(const Entry& entry, void** arguments, Dim3 grid, Dim3 block) {
    static bool backwards;
    kernel = &entry, kernel_arguments = arguments, gridDim = grid, blockDim = block;
    for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++)
                if (!run_block(block.x * block.y * block.z, backwards = !backwards)) return false;
    return true;
}
