// Stands in for <limits> and <type_traits>, with the parts that kernels usually take from them.
#ifndef KERNELMARK_HOST_TEMPLATES
#define KERNELMARK_HOST_TEMPLATES
namespace std {
template <class T, T constant> struct integral_constant {
    static constexpr T value = constant;
    constexpr operator T() const { return constant; }
};
template <bool value> using bool_constant = integral_constant<bool, value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <class A, class B> constexpr bool is_same_v = kernelmark_same<A, B>;
template <class A, class B> struct is_same : bool_constant<is_same_v<A, B>> {};
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool test, class T = void> using enable_if_t = typename enable_if<test, T>::type;
template <bool, class Then, class Else> struct conditional { using type = Then; };
template <class Then, class Else> struct conditional<false, Then, Else> { using type = Else; };
template <bool test, class Then, class Else> using conditional_t = typename conditional<test, Then, Else>::type;

#define KERNELMARK_REMOVE(name, pattern)                                                         \
    template <class T> struct name { using type = T; };                                          \
    template <class T> struct name<pattern> { using type = T; };                                 \
    template <class T> using name##_t = typename name<T>::type;
KERNELMARK_REMOVE(remove_const, const T)
KERNELMARK_REMOVE(remove_volatile, volatile T)
KERNELMARK_REMOVE(remove_pointer, T*)
KERNELMARK_REMOVE(remove_reference, T&)
template <class T> struct remove_pointer<T* const> { using type = T; };
template <class T> struct remove_reference<T&&> { using type = T; };
template <class T> struct remove_cv : remove_const<remove_volatile_t<T>> {};
template <class T> using remove_cv_t = typename remove_cv<T>::type;

#define KERNELMARK_ONE_OF(name, ...)                                                             \
    template <class T> constexpr bool name##_v = kernelmark_is_any<remove_cv_t<T>, __VA_ARGS__>; \
    template <class T> struct name : bool_constant<name##_v<T>> {};
template <class T, class... All> constexpr bool kernelmark_is_any = (is_same_v<T, All> || ...);
KERNELMARK_ONE_OF(is_floating_point, float, double)
KERNELMARK_ONE_OF(is_integral, bool, char, signed char, unsigned char, short, unsigned short, int,
                  unsigned, long, unsigned long, long long, unsigned long long)

// For the integers.
template <class T> struct numeric_limits {
    static_assert(is_integral_v<T>, "kernelmark has numeric_limits only for integers, float and double");
    static constexpr T max() { return T(~0ull >> (64 - 8 * sizeof(T) + (T(-1) < T(0)))); }
    static constexpr T min() { return T(-1) < T(0) ? -max() - 1 : 0; }
    static constexpr T lowest() { return min(); }
};
// NVRTC has no constant for an infinity or a NaN.
#define KERNELMARK_LIMITS(T, least, most, step)                                                  \
    template <> struct numeric_limits<T> {                                                       \
        static constexpr T min() { return least; }                                               \
        static constexpr T max() { return most; }                                                \
        static constexpr T lowest() { return -most; }                                            \
        static constexpr T epsilon() { return step; }                                            \
        static T infinity() { return INFINITY; }                                                 \
        static T quiet_NaN() { return NAN; }                                                     \
    };
KERNELMARK_LIMITS(float, FLT_MIN, FLT_MAX, FLT_EPSILON)
KERNELMARK_LIMITS(double, 0x1p-1022, 0x1.fffffffffffffp1023, 0x1p-52)
}  // namespace std
#endif
