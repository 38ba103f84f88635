// A monotonic clock that tests control. It is preloaded, and takes the place of the C library's.
// Each thread has its own, which follows real time until that thread says otherwise.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

// The cost that has been declared since the last reading.
static __thread long long spent_ns;
// If not zero, what each reading costs, in place of real time.
static __thread long long tick_ns;
static __thread long long last_reading_ns, ahead_of_real_time_ns;

void scripted_clock_spend(long long ns) { spent_ns += ns; }
void scripted_clock_tick(long long ns) { tick_ns = ns; }

// Code that is compiled with -fsanitize-coverage=trace-pc calls this in every basic block.
void __sanitizer_cov_trace_pc(void) { spent_ns += 2; }

int clock_gettime(clockid_t clock, struct timespec *time) {
    static __thread int (*real_clock)(clockid_t, struct timespec *);
    if (!real_clock) real_clock = dlsym(RTLD_NEXT, "clock_gettime");
    int status = real_clock(clock, time);
    if (status != 0 || clock != CLOCK_MONOTONIC) return status;

    long long real_ns = time->tv_sec * 1000000000LL + time->tv_nsec;
    if (last_reading_ns && (spent_ns || tick_ns))
        ahead_of_real_time_ns = last_reading_ns + spent_ns + tick_ns - real_ns;
    spent_ns = 0;
    last_reading_ns = real_ns + ahead_of_real_time_ns;
    time->tv_sec = last_reading_ns / 1000000000;
    time->tv_nsec = last_reading_ns % 1000000000;
    return 0;
}
