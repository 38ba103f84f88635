// Keeps its stream busy until the host sets flags[0], so that what is queued behind it runs with
// no gaps. It gives up after about a tenth of a second and says so in flags[1]: the host may be
// waiting for this very stream.
extern "C" __global__ void hold(volatile unsigned* flags) {
#ifdef __HIP_DEVICE_COMPILE__
    // The cycle counter of some AMD cards wraps within a millisecond. This one runs at 100 MHz.
    auto now = [] { return (long long)wall_clock64(); };
    const long long patience = 10000000;
#else
    auto now = [] { return (long long)clock64(); };
    const long long patience = 200000000;
#endif
    for (long long start = now(); !flags[0];) {
        if (now() - start > patience) {
            flags[1] = 1;
            return;
        }
    }
}
