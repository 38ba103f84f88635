// Stands in for every host header, of which device code needs only these.
#ifndef KERNELMARK_HOST_HEADERS
#define KERNELMARK_HOST_HEADERS
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

namespace std {
using ::int8_t, ::uint8_t, ::int16_t, ::uint16_t, ::int32_t, ::uint32_t, ::int64_t, ::uint64_t, ::size_t;
using ::min, ::max, ::fabs, ::fmin, ::fmax, ::fma, ::sqrt, ::exp, ::log, ::pow, ::sin, ::cos, ::tanh, ::erf;
}  // namespace std
#endif
