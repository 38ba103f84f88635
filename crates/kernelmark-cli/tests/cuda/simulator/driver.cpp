// The CUDA driver and the HIP runtime.
//
// Work waits in its stream until the host waits for it, so a missing wait shows. It is then placed
// on the device's clock as if it had started as soon as it was queued and the stream was free.
#include <dlfcn.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include "simulator.h"

std::string setting(const char* key, const char* otherwise) {
    std::istringstream words(getenv("SIMULATOR") ? getenv("SIMULATOR") : "");
    for (std::string word; words >> word;)
        if (word.rfind(key + std::string("="), 0) == 0) return word.substr(strlen(key) + 1);
    return otherwise;
}

long long number(const char* key, long long otherwise) {
    return setting(key).empty() ? otherwise : std::stoll(setting(key));
}

static long long read_ns(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

long long now_ns() { return read_ns(CLOCK_MONOTONIC); }

namespace {
using Work = std::function<long long()>;
using Graph = std::vector<Work>;

struct Stream {
    int device;
    long long clock = 0;
    std::deque<std::pair<long long, Work>> queue;
    Graph* capture = nullptr;
};

// One recording of an event: its stream, and when that reached it.
struct Mark {
    Stream* stream;
    long long reached = -1;
};

struct Function {
    const Entry* entry;
    std::string name;
    int fault, refusal, slow_ns;
    bool is_loaded = false;
    int most_dynamic_shared = 48 << 10;
};

const int INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_CONTEXT = 201, WRONG_CONTEXT = 400;
// An idle gap before each launch that is not part of a graph.
const long long GAP_NS = number("gap_ns", 0);
// What a built-in kernel takes, in place of the processor time that it really took.
const long long KERNEL_NS = number("kernel_ns", 0);
const long long MEMORY = number("memory_mib", 160) << 20;
const std::string CLOCK = setting("clock");
// How the name of a kernel begins that has every other launch dropped without a word.
const std::string LOSSY = setting("lose", "nothing");
// Larger buffers are for eviction and probes, whose contents do not matter.
const size_t LARGEST_FILL = 1 << 20;

// A large fill leaves L2 dirty, and the next kernel pays this for writing it back.
const long long WRITE_BACK_NS = 1000;
bool is_dirty;

int contexts[2] = {0, 1}, references, live_objects, sticky;
thread_local int* current;
Stream default_streams[2] = {{0}, {1}};
std::set<Stream*> streams = {&default_streams[0], &default_streams[1]};
std::map<char*, size_t> allocations;
// The last built-in kernel that ran, with its arguments, unless there has been an upload since.
using Words = std::array<uint64_t, 48>;
std::pair<Function*, Words> last_launch;

// The calls since `simulatorTakeTrace`, a word for each. None are kept before its first use.
bool is_tracing;
std::string calls;
void trace(const char* call) { if (is_tracing) (calls += call) += ' '; }
long long* newest_event;
// The HIP events that write the caches back, as they do by default.
std::set<long long*> fencing;
std::map<long long*, std::shared_ptr<Mark>> marks;
// For the launch that is being made.
Dim3 cluster = {1, 1, 1};

int ready() { return current ? sticky : NO_CONTEXT; }
Stream& stream_of(void* handle) { return handle ? *(Stream*)handle : default_streams[*current]; }

// Runs all of the stream's work, or that up to a mark.
int drain(Stream& stream, const Mark* until = nullptr) {
    if (stream.capture) return 900;
    while (!stream.queue.empty() && !(until && until->reached >= 0)) {
        auto [queued, work] = std::move(stream.queue.front());
        stream.queue.pop_front();
        if (sticky) continue;
        long long began = now_ns();
        stream.clock = std::max(stream.clock, queued);
        long long duration = work();
        stream.clock += duration;
        while (now_ns() < std::max(stream.clock, began + duration)) {}
    }
    return sticky;
}

int drain_all() {
    for (Stream* stream : streams) drain(*stream);
    return ready();
}

long long used_memory() {
    long long used = 0;
    for (auto [address, size] : allocations) used += size;
    return used;
}

size_t pages(size_t size) { return (size + 4095) / 4096 * 4096; }
size_t padded(size_t size) { return (size + 255) / 256 * 256; }

bool is_allocated(char* address, size_t size) {
    auto after = allocations.upper_bound(address);
    return after != allocations.begin() && (--after, address + size <= after->first + after->second);
}

// The number in a setting such as "fault=700@gemm", if it is meant for this kernel.
int planted(const char* key, const std::string& kernel) {
    std::string plan = setting(key);
    bool applies = !plan.empty() && kernel.find(plan.substr(plan.find('@') + 1)) != kernel.npos;
    return applies ? std::stoi(plan) : 0;
}

template <class T> int make(T** to, T* object) { return *to = object, live_objects++, 0; }
template <class T> int destroy(T* object) { return delete object, live_objects--, 0; }
}  // namespace

int enqueue(void* handle, Work work) {
    if (ready()) return ready();
    Stream& stream = stream_of(handle);
    if (stream.device != *current) return WRONG_CONTEXT;
    if (stream.capture) return stream.capture->push_back(work), 0;
    // A full queue blocks the host.
    if (stream.queue.size() == 1024) drain(stream);
    return stream.queue.emplace_back(now_ns(), work), 0;
}

extern "C" {
const char* simulatorTakeTrace() {
    static std::string taken;
    return is_tracing = true, (taken = std::exchange(calls, "")).c_str();
}
int simulatorLiveObjects() { return live_objects + allocations.size() + references; }

int cuGetErrorName(int status, const char** name) {
    static const std::map<int, const char*> names = {{2, "OUT_OF_MEMORY"}, {700, "ILLEGAL_ADDRESS"}};
    return names.count(status) ? (*name = names.at(status), 0) : INVALID_VALUE;
}
const char* hipGetErrorName(int status) { return status == 700 ? "hipErrorIllegalAddress" : "hipError"; }
int cuDriverGetVersion(int* version) { return *version = number("driver", 13000), 0; }
int hipDriverGetVersion(int* version) { return *version = 60342134, 0; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    // Multiprocessors, L2, the architecture, shared memory, and memory pools.
    std::map<int, int> values = {{16, 4}, {38, number("l2_mib", 1) << 20}, {75, number("major", 8)}, {76, 0}, {97, MOST_SHARED}, {115, 0}};
    return values.count(attribute) ? (*value = values[attribute], 0) : INVALID_VALUE;
}
int hipDeviceGetAttribute(int* value, int attribute, int) {
    std::map<int, int> values = {{63, 4}, {19, 1 << 20}, {23, 9}, {61, 0}};
    return values.count(attribute) ? (*value = values[attribute], 0) : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(int** context, int device) {
    return trace("open"), *context = &contexts[device], references++, 0;
}
// The last release resets the context, which alone clears a fault.
int cuDevicePrimaryCtxRelease_v2(int) { return sticky = --references ? sticky : 0, 0; }
int cuCtxGetCurrent(int** context) { return *context = current, 0; }
int cuCtxSetCurrent(int* context) { return trace("enter"), current = context, 0; }
int cuCtxGetDevice(int* device) { return current ? (*device = *current, 0) : NO_CONTEXT; }
int cuStreamGetCtx(Stream* stream, int** context) {
    return (*context = stream ? &contexts[stream->device] : current) ? 0 : NO_CONTEXT;
}
int hipSetDevice(int device) { return trace("enter"), current = &contexts[device], 0; }
int hipGetDevice(int* device) { return *device = current ? *current : 0, 0; }
int hipGetStreamDeviceId(Stream* stream) { return stream ? stream->device : current ? *current : 0; }
int cuGraphUpload(Graph*, void*) { return ready(); }

// For host code: queues a function that takes `ns` on the device's clock.
int simulatorEnqueue(void* stream, void (*function)(void*), void* data, long long ns) {
    return enqueue(stream, [=] { return function(data), ns; });
}
}

BOTH(cuStreamWaitEvent, hipStreamWaitEvent, (void* handle, long long* event, unsigned)) {
    if (ready() || !marks.count(event) || marks[event]->stream == &stream_of(handle)) return ready();
    return enqueue(handle, [mark = marks[event], stream = &stream_of(handle)] {
        drain(*mark->stream, mark.get());
        return stream->clock = std::max(stream->clock, mark->reached), 0;
    });
}

BOTH(cuInit, hipInit, (unsigned)) { return number("devices", 1) ? 0 : 100; }
BOTH(cuDeviceGetCount, hipGetDeviceCount, (int* count)) { return *count = number("devices", 1), 0; }
BOTH(cuDeviceGet, hipDeviceGet, (int* device, int index)) { return *device = index, 0; }
BOTH(cuDeviceGetName, hipDeviceGetName, (char* name, int len, int device)) {
    return snprintf(name, len, "Simulator %d", device), 0;
}
BOTH(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId, (char* id, int len, int device)) {
    return snprintf(id, len, "0000:%02X:00.0", 10 + device), 0;
}

BOTH(cuCtxSynchronize, hipDeviceSynchronize, ()) { return trace("wait_all"), drain_all(); }
BOTH(cuStreamSynchronize, hipStreamSynchronize, (void* stream)) {
    return trace("wait"), current ? drain(stream_of(stream)) : NO_CONTEXT;
}
BOTH(cuStreamCreate, hipStreamCreateWithFlags, (Stream** stream, unsigned)) {
    trace("stream");
    return ready() ? ready() : make(stream, *streams.insert(new Stream{*current}).first);
}
BOTH(cuStreamDestroy_v2, hipStreamDestroy, (Stream* stream)) { return streams.erase(stream), destroy(stream); }

BOTH(cuMemGetInfo_v2, hipMemGetInfo, (size_t* free, size_t* total)) {
    return *free = MEMORY - used_memory(), *total = MEMORY, ready();
}
// Each allocation ends at a page that cannot be touched, and starts out as NaN.
BOTH(cuMemAlloc_v2, hipMalloc, (char** address, size_t size)) {
    trace("allocate");
    if (ready() || size == 0) return ready() ? ready() : INVALID_VALUE;
    if (used_memory() + size > MEMORY) return OUT_OF_MEMORY;
    char* start = (char*)mmap(0, pages(size) + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + pages(size), 4096, PROT_NONE);
    if (size <= LARGEST_FILL) memset(start, 0xff, pages(size));
    return allocations[*address = start + pages(size) - padded(size)] = size, 0;
}
BOTH(cuMemFree_v2, hipFree, (char* address)) {
    trace("free");
    size_t size = allocations.at(address);
    munmap(address + padded(size) - pages(size), pages(size) + 4096);
    return allocations.erase(address), 0;
}
// It takes a nanosecond for each 100 bytes, and twice that while the card is waking up.
BOTH(cuMemsetD8Async, hipMemsetD8Async, (char* address, unsigned char byte, size_t size, void* stream)) {
    static const long long awake = now_ns() + number("waking_ms", 0) * 1000000;
    return !is_allocated(address, size) ? INVALID_VALUE : enqueue(stream, [=] {
        if (size <= LARGEST_FILL) memset(address, byte, size);
        is_dirty |= size > LARGEST_FILL;
        return (long long)size / (now_ns() < awake ? 50 : 100);
    });
}
BOTH(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, (char* to, const void* from, size_t size, void* stream)) {
    trace("upload");
    return !is_allocated(to, size) ? INVALID_VALUE : enqueue(stream, [=] {
        return memcpy(to, from, size), last_launch = {}, 0;
    });
}
BOTH(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, (void* to, char* from, size_t size, void* stream)) {
    trace("download");
    return !is_allocated(from, size) ? INVALID_VALUE : enqueue(stream, [=] { return memcpy(to, from, size), 0; });
}
BOTH(cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, (char* to, char* from, size_t size, void* stream)) {
    return !is_allocated(from, size) ? INVALID_VALUE : enqueue(stream, [=] { return memcpy(to, from, size), 0; });
}
BOTH(cuMemHostAlloc, hipHostMalloc, (std::array<char, 64>** address, size_t size, unsigned)) {
    return size > 64 ? OUT_OF_MEMORY : make(address, new std::array<char, 64>);
}
BOTH(cuMemFreeHost, hipHostFree, (std::array<char, 64>* address)) { return destroy(address); }
BOTH(cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer, (void** mapped, void* address, unsigned)) {
    return *mapped = address, 0;
}

extern "C" int cuEventCreate(long long** event, unsigned) { return make(event, new long long(-1)); }
extern "C" int hipEventCreateWithFlags(long long** event, unsigned flags) {
    const unsigned NO_SYSTEM_FENCE = 0x20000000;
    make(event, new long long(-1));
    return flags & NO_SYSTEM_FENCE ? fencing.erase(*event), 0 : (fencing.insert(*event), 0);
}
BOTH(cuEventDestroy_v2, hipEventDestroy, (long long* event)) { return drain_all(), marks.erase(event), destroy(event); }
BOTH(cuEventRecord, hipEventRecord, (long long* event, void* handle)) {
    if (ready()) return ready();
    trace("mark"), *(newest_event = event) = -1;
    long long ns = fencing.count(event) ? 20 + WRITE_BACK_NS : 20;
    auto mark = marks[event] = std::make_shared<Mark>(Mark{&stream_of(handle)});
    return enqueue(handle, [=] { return *event = mark->reached = mark->stream->clock, ns; });
}
BOTH(cuEventSynchronize, hipEventSynchronize, (long long* event)) {
    return trace(event == newest_event ? "wait_newest" : "wait_older"), *event < 0 ? drain_all() : ready();
}
BOTH(cuEventElapsedTime, hipEventElapsedTime, (float* ms, long long* start, long long* stop)) {
    static int readings;
    if (ready() || *start < 0 || *stop < 0) return ready() ? ready() : 600;
    long long tick = CLOCK == "coarse" ? 65536 : 1, ns = (*stop / tick - *start / tick) * tick;
    if (CLOCK == "zero") ns = 0;
    if (CLOCK == "flaky" && ++readings % 5 == 0) ns = readings % 2 ? -ns : ns + 1000000000000;
    return *ms = ns / 1e6, 0;
}

// An image is the path of a shared library.
BOTH(cuModuleLoadData, hipModuleLoadData, (void** module, const char* image)) {
    if (ready()) return ready();
    trace("load");
    return (*module = dlopen(image, RTLD_NOW)) ? (live_objects++, 0) : 200;
}
BOTH(cuModuleUnload, hipModuleUnload, (void* module)) { return trace("unload"), dlclose(module), live_objects--, 0; }
BOTH(cuModuleGetFunction, hipModuleGetFunction, (Function** function, void* module, const char* name)) {
    auto find = (const Entry* (*)(const char*))dlsym(module, "find_kernel");
    if (!find(name)) return 500;
    return *function = new Function{find(name), name, planted("fault", name), planted("refuse", name),
                                    planted("slow", name)}, 0;
}

BOTH(cuModuleGetGlobal_v2, hipModuleGetGlobal, (void** address, size_t* size, void* module, const char* name)) {
    return (*address = ((void* (*)(const char*, size_t*))dlsym(module, "find_variable"))(name, size)) ? 0 : 500;
}

// The most threads, static shared memory, local memory, registers, and the most dynamic shared.
BOTH(cuFuncGetAttribute, hipFuncGetAttribute, (int* value, int attribute, Function* function)) {
    std::map<int, int> values = {{0, 1024}, {1, 0}, {3, 0}, {4, 32}, {8, function->most_dynamic_shared}};
    return values.count(attribute) ? (*value = values[attribute], 0) : INVALID_VALUE;
}
extern "C" int cuFuncSetAttribute(Function* function, int attribute, int value) {
    return attribute == 8 && value <= MOST_SHARED ? (function->most_dynamic_shared = value, 0) : INVALID_VALUE;
}
extern "C" int cuFuncGetParamInfo(Function* function, size_t index, size_t*, size_t* size) {
    return index < function->entry->count ? (*size = function->entry->sizes[index], 0) : INVALID_VALUE;
}

BOTH(cuLaunchKernel, hipModuleLaunchKernel,
     (Function* function, unsigned blocks, unsigned down, unsigned deep, unsigned x, unsigned y,
      unsigned z, unsigned shared, void* handle, void** arguments, void**)) {
    static const long long healthy_launches = number("healthy_launches", 0);
    static long long launches, lost;
    trace("launch");
    if (ready()) return ready();
    if (!(blocks && down && deep && x && y && z) || x * y * z > 1024) return INVALID_VALUE;
    if (shared > function->most_dynamic_shared) return INVALID_VALUE;
    if (function->name.find(LOSSY) == 0 && ++lost % 2) return 0;
    if (function->refusal) return function->refusal;
    Stream* stream = &stream_of(handle);
    // Loading a kernel on first use waits for the device.
    if (!function->is_loaded && !stream->capture) drain_all();
    function->is_loaded = true;
    Words words = {};
    std::array<int, 24> starts = {};
    for (int i = 0, start = 0; i < function->entry->count; start += (function->entry->sizes[i++] + 7) / 8)
        memcpy(&words[starts[i] = start], arguments[i], function->entry->sizes[i]);
    long long gap = stream->capture ? 0 : GAP_NS;
    return enqueue(handle, [=, cluster = cluster]() mutable -> long long {
        clusterDim = cluster;
        if (function->fault && ++launches > healthy_launches) return sticky = function->fault, 0;
        if (function->name != "hold" && std::exchange(is_dirty, false)) gap += WRITE_BACK_NS;
        // Its reading would take seconds for real.
        if (function->name == "evict") return gap + words[1] * 16 / 100;
        bool is_scripted = KERNEL_NS && function->name.find('<') != std::string::npos;
        long long scripted_ns = gap + (function->slow_ns ? function->slow_ns : KERNEL_NS);
        // Tests of timing make thousands of repeats, which would take minutes to run for real.
        std::pair launch = {function, words};
        bool counts_itself = function->name.find("count<") == 0;
        if (is_scripted && std::exchange(last_launch, launch) == launch && !counts_itself) return scripted_ns;
        void* pointers[24];
        for (int i = 0; i < 24; i++) pointers[i] = &words[starts[i]];
        long long began = read_ns(CLOCK_THREAD_CPUTIME_ID);
        if (!run_grid(*function->entry, pointers, {blocks, down, deep}, {x, y, z})) sticky = 719;
        // It would have been spinning ever since it was queued.
        if (function->name == "hold") return stream->clock = now_ns(), 0;
        return is_scripted ? scripted_ns : gap + read_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    });
}

struct LaunchAttribute {
    int id, padding;
    Dim3 cluster;
};
struct LaunchConfig {
    Dim3 grid, block;
    unsigned shared;
    void* stream;
    LaunchAttribute* attributes;
    unsigned count;
};
extern "C" int cuLaunchKernelEx(const LaunchConfig* config, Function* function, void** arguments, void** extra) {
    auto [grid, block, shared, stream, attributes, count] = *config;
    if (count != 1 || attributes->id != 4 || number("major", 8) < 9) return INVALID_VALUE;
    cluster = attributes->cluster;
    int status = cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, arguments, extra);
    return cluster = {1, 1, 1}, status;
}

BOTH(cuStreamBeginCapture_v2, hipStreamBeginCapture, (Stream* stream, int)) {
    return setting("graphs") == "off" ? 801 : make(&stream->capture, new Graph);
}
BOTH(cuStreamEndCapture, hipStreamEndCapture, (Stream* stream, Graph** graph)) {
    return *graph = stream->capture, stream->capture = nullptr, 0;
}
// Slow, and it waits for the device: inside the clock, or behind a held stream, it would show.
BOTH(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, (Graph** instance, Graph* graph, uint64_t)) {
    return trace("instantiate"), drain_all(), usleep(2000), make(instance, new Graph(*graph));
}
BOTH(cuGraphDestroy, hipGraphDestroy, (Graph* graph)) { return destroy(graph); }
BOTH(cuGraphExecDestroy, hipGraphExecDestroy, (Graph* instance)) { return destroy(instance); }
BOTH(cuGraphLaunch, hipGraphLaunch, (Graph* instance, void* stream)) {
    return trace("replay"), enqueue(stream, [instance] {
        long long duration = 0;
        for (Work& work : *instance) duration += sticky ? 0 : work();
        return duration;
    });
}
