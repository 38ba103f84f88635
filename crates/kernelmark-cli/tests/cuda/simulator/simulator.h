// A stand-in for NVIDIA's and AMD's libraries that runs kernels on the CPU. Its times serve the
// tests of timing, and say nothing of any GPU.
//
// The variable SIMULATOR holds its settings, as in "devices=2 clock=coarse".
#pragma once
#define SIMULATOR_ITSELF

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>

#include "device.h"

// Bytes of shared memory for one block, as on an A100.
const int MOST_SHARED = 163 << 10;

std::string setting(const char* key, const char* otherwise = "");
long long number(const char* key, long long otherwise);
long long now_ns();

// Queues work on a stream. It returns its duration on the device's clock, in nanoseconds.
int enqueue(void* stream, std::function<long long()> work);

// Runs every thread of a grid. Returns false if the lanes of a warp disagreed about a shuffle.
bool run_grid(const Entry& entry, void** arguments, Dim3 grid, Dim3 block);

// What a lane shows the rest of its warp.
struct Posting {
    unsigned words[6];
};
// Waits for all 32 lanes of the running thread's warp, and returns what each posted.
const Posting* meet_warp(Posting own);
// The running thread's number in its block.
extern int running;
// Drops the copies that the running thread started and never waited for.
void forget_copies();

// Defines a function under both vendors' names.
#define BOTH(nvidia, amd, parameters)                                                            \
    extern "C" int amd parameters __attribute__((alias(#nvidia)));                               \
    extern "C" int nvidia parameters
