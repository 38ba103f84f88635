#ifdef _WIN32
#define KERNELMARK_EXPORT __declspec(dllexport)
#else
#define KERNELMARK_EXPORT __attribute__((visibility("default")))
#endif

#ifdef _OPENMP
// They have names of their own, so as not to clash with however omp.h declares them.
#define KERNELMARK_QUOTE(kernelmark_text) #kernelmark_text
#define KERNELMARK_SYMBOL(kernelmark_prefix, kernelmark_name) __asm__(KERNELMARK_QUOTE(kernelmark_prefix) kernelmark_name)
extern void kernelmark_set_threads(int) KERNELMARK_SYMBOL(__USER_LABEL_PREFIX__, "omp_set_num_threads");
extern int kernelmark_thread_number(void) KERNELMARK_SYMBOL(__USER_LABEL_PREFIX__, "omp_get_thread_num");
#endif

KERNELMARK_EXPORT void kernelmark_on_threads(
    int kernelmark_threads, void (*kernelmark_visit)(int, void *), void *kernelmark_data) {
#ifdef _OPENMP
    kernelmark_set_threads(kernelmark_threads);
    if (kernelmark_threads > 1) {
#pragma omp parallel
        kernelmark_visit(kernelmark_thread_number(), kernelmark_data);
    }
#endif
    (void)kernelmark_threads, (void)kernelmark_visit, (void)kernelmark_data;
}
