/* The x86 features that a library's kernels choose by. GCC's and Clang's runtime libraries have these two symbols, and
 * Zig's has not. The bits are those of `backends/llvm_values.py`. */
#include <cpuid.h>

#define HIDDEN __attribute__((visibility("hidden")))

enum { SSE2 = 4, SSSE3 = 6, SSE4_1 = 7, SSE4_2 = 8, AVX2 = 10 };
enum { AVX512F = 15, AVX512VL = 20, AVX512BW = 21, AVX512DQ = 22, AVX512VBMI = 26 };
enum { FEATURES_WORD = 3 };
enum { AVX_STATE = 0x06, AVX512_STATE = 0xe6 }; /* in XCR0: the registers that the system saves for each thread */

HIDDEN unsigned __cpu_model[4];

static unsigned bit_if(unsigned condition, int bit) {
    return condition ? 1u << bit : 0;
}

static unsigned features(void) {
    unsigned eax, ebx, ecx, edx, saved = 0;
    __cpuid(1, eax, ebx, ecx, edx);
    unsigned found = 1u << SSE2 | bit_if(ecx & bit_SSSE3, SSSE3);
    found |= bit_if(ecx & bit_SSE4_1, SSE4_1) | bit_if(ecx & bit_SSE4_2, SSE4_2);
    if (ecx & bit_OSXSAVE) {
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    }
    if ((saved & AVX_STATE) != AVX_STATE || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
        return found;
    }
    found |= bit_if(ebx & bit_AVX2, AVX2);
    if ((saved & AVX512_STATE) == AVX512_STATE) {
        found |= bit_if(ebx & bit_AVX512F, AVX512F) | bit_if(ebx & bit_AVX512VL, AVX512VL);
        found |= bit_if(ebx & bit_AVX512BW, AVX512BW) | bit_if(ebx & bit_AVX512DQ, AVX512DQ);
        found |= bit_if(ecx & bit_AVX512VBMI, AVX512VBMI);
    }
    return found;
}

/* Threads that race here store the same word. */
HIDDEN int __cpu_indicator_init(void) {
    if (!__cpu_model[FEATURES_WORD]) {
        __cpu_model[FEATURES_WORD] = features();
    }
    return 0;
}
