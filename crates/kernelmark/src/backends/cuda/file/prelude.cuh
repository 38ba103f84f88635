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

// A kernel's parameters, for the assertions that follow the source.
template <class A, class B> constexpr bool kernelmark_same = false;
template <class A> constexpr bool kernelmark_same<A, A> = true;
template <class T> constexpr bool kernelmark_is_pointer = false;
template <class T> constexpr bool kernelmark_is_pointer<T*> = true;

template <class T> __device__ constexpr char kernelmark_class() {
    bool is_real = kernelmark_same<T, float> || kernelmark_same<T, double>;
    return kernelmark_is_pointer<T> ? 'p' : is_real ? 'r' : __is_class(T) || __is_union(T) ? 's' : 'i';
}

template <class T, class Element> __device__ constexpr bool kernelmark_points_to() {
    return kernelmark_same<T, Element*> || kernelmark_same<T, const Element*>;
}

// Past the end it is an int; the assertion on the count has failed by then.
template <int N, class... All> struct kernelmark_nth { typedef int type; };
template <class First, class... Rest> struct kernelmark_nth<0, First, Rest...> { typedef First type; };
template <int N, class First, class... Rest>
struct kernelmark_nth<N, First, Rest...> : kernelmark_nth<N - 1, Rest...> {};

template <class Kernel> struct kernelmark_signature;
template <class... All> struct kernelmark_signature<void (*)(All...)> {
    static constexpr int kernelmark_count = sizeof...(All);
    template <int N> using kernelmark_at = typename kernelmark_nth<N, All...>::type;
};
template <class... All>
struct kernelmark_signature<void (*)(All...) noexcept> : kernelmark_signature<void (*)(All...)> {};
