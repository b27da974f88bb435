/* Which SIMD instructions may run. The library is built for the baseline CPU; wide kernels carry
 * a TARGET_ attribute and are chosen by cpu_level(). The scalar kernel defines the answer. */
#ifndef UPW_BASE_CPU_H
#define UPW_BASE_CPU_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum { SIMD_SCALAR, SIMD_NEON, SIMD_AVX2, SIMD_AVX512 } simd_level;

#if defined(__x86_64__)
#define TARGET_AVX2 __attribute__((target("avx2,fma,f16c,bmi,bmi2,popcnt")))
#define TARGET_AVX512                                                                              \
    __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx512vnni,avx512vpopcntdq,"         \
                          "avx2,fma,f16c,bmi,bmi2,popcnt")))
#else
#define TARGET_AVX2
#define TARGET_AVX512
#endif

bool cpu_supports(simd_level level);
simd_level cpu_choose_level(void);
/* The widest supported level, or the one that UPWELL_SIMD names (scalar, neon, avx2, avx512). */
static inline simd_level cpu_level(void) {
    extern atomic_int cpu_chosen_level; /* Negative until it is chosen. */
    int level = atomic_load_explicit(&cpu_chosen_level, memory_order_relaxed);
    return level < 0 ? cpu_choose_level() : (simd_level)level;
}
/* For tests. The level must be supported. */
void cpu_force_level(simd_level level);
const char *simd_level_name(simd_level level);

static inline bool cpu_has_avx2(void) {
    return cpu_level() >= SIMD_AVX2;
}

#endif
