// Calling a host function with the words that kernelmark passes.

template <class KmT, class KmWord> inline KmT kernelmark_read(const KmWord* word) {
    KmT value;
    __builtin_memcpy(&value, word, sizeof value);
    return value;
}

// A structure that lasts for one call, whether the function takes it or a pointer to it.
template <class KmT> struct kernelmark_structure {
    typedef KmT type;
    type kernelmark_value;
    type& kernelmark_get() { return kernelmark_value; }
};
template <class KmT> struct kernelmark_structure<KmT*> {
    typedef typename kernelmark_plain<KmT>::type type;
    type kernelmark_value;
    type* kernelmark_get() { return &kernelmark_value; }
};
template <> struct kernelmark_structure<void*> : kernelmark_structure<int> {};

// The first argument puts the choice off until a template is instantiated, where failing is no error.
template <class KmLater, class KmFunction> kernelmark_signature<KmFunction*> kernelmark_signature_of(KmLater, KmFunction*);
