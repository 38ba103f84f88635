// What a file that was written for nvcc or hipcc takes for granted.
typedef unsigned int uint;
typedef unsigned short ushort;
#ifndef INFINITY
#ifdef __CUDACC_RTC__
#define INFINITY __int_as_float(0x7f800000)
#else
#define INFINITY __builtin_huge_valf()
#endif
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fc00000)
#endif
#ifndef FLT_MAX
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-07f
#endif
#ifndef INT_MAX
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#define M_LOG2E 1.44269504088896340736
#define M_LN2 0.693147180559945309417
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.707106781186547524401
#define M_2_SQRTPI 1.12837916709551257390
#endif
#ifndef assert
#define assert(condition) ((void)0)
#endif
