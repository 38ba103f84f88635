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

// Defines a function under both vendors' names.
#define BOTH(nvidia, amd, parameters)                                                            \
    extern "C" int amd parameters __attribute__((alias(#nvidia)));                               \
    extern "C" int nvidia parameters
