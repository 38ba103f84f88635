// A function's parameters, for the assertions and the call that follow the source. It includes no
// header, since a run-time compiler has none, and a name here must be safe from the user's macros.

template <class KmA, class KmB> constexpr bool kernelmark_same = false;
template <class KmA> constexpr bool kernelmark_same<KmA, KmA> = true;
template <class KmT> constexpr bool kernelmark_is_pointer = false;
template <class KmT> constexpr bool kernelmark_is_pointer<KmT*> = true;
template <bool> struct kernelmark_only_if {};
template <> struct kernelmark_only_if<true> { typedef int type; };

// Without `const` and `&`.
template <class KmT> struct kernelmark_plain { typedef KmT type; };
template <class KmT> struct kernelmark_plain<const KmT> : kernelmark_plain<KmT> {};
template <class KmT> struct kernelmark_plain<KmT&> : kernelmark_plain<KmT> {};

// A pointer, a real, a structure or an integer, by its first letter.
template <class KmT>
constexpr char kernelmark_class = kernelmark_is_pointer<KmT> ? 'p'
                                  : kernelmark_same<KmT, float> || kernelmark_same<KmT, double> ? 'r'
                                  : __is_class(KmT) || __is_union(KmT) ? 's' : 'i';

template <class KmT, class KmElement>
constexpr bool kernelmark_points_to = kernelmark_same<KmT, KmElement*> || kernelmark_same<KmT, const KmElement*>;

// Past the end it is an int; the assertion on the count has failed by then.
template <int KmN, class... KmAll> struct kernelmark_nth { typedef int type; };
template <class KmFirst, class... KmRest> struct kernelmark_nth<0, KmFirst, KmRest...> : kernelmark_plain<KmFirst> {};
template <int KmN, class KmFirst, class... KmRest>
struct kernelmark_nth<KmN, KmFirst, KmRest...> : kernelmark_nth<KmN - 1, KmRest...> {};

template <class KmFunction> struct kernelmark_signature { static constexpr int kernelmark_count = -1; };
template <class KmResult, class... KmAll> struct kernelmark_signature<KmResult (*)(KmAll...)> {
    static constexpr int kernelmark_count = sizeof...(KmAll);
    template <int KmN> using at = typename kernelmark_nth<KmN, KmAll...>::type;
};
template <class KmResult, class... KmAll>
struct kernelmark_signature<KmResult (*)(KmAll...) noexcept> : kernelmark_signature<KmResult (*)(KmAll...)> {};
template <class KmSignature, int KmN> using kernelmark_at = typename KmSignature::template at<KmN>;

// A value for one field of a structure. It turns only into a type of this class and size, where 0
// stands for any. It never turns into a structure, so a list of them reaches into inner ones.
template <char KmClass, int KmSize, class KmValue = int> struct kernelmark_field {
    KmValue kernelmark_value;
    template <class KmT, typename kernelmark_only_if<(KmClass ? kernelmark_class<KmT> == KmClass : kernelmark_class<KmT> != 's') &&
                                                     (KmSize == 0 || KmSize == sizeof(KmT))>::type = 0>
    operator KmT() const { return (KmT)kernelmark_value; }
};

template <class KmVoid, class KmT, class... KmFields> struct kernelmark_takes { static constexpr bool holds = false; };
template <class KmT, class... KmFields> struct kernelmark_takes<decltype(void(KmT{KmFields()...})), KmT, KmFields...> {
    static constexpr bool holds = true;
};
template <class KmT, class... KmFields> constexpr bool kernelmark_has_fields = kernelmark_takes<void, KmT, KmFields...>::holds;
