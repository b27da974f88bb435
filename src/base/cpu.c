#include "base/cpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

atomic_int cpu_chosen_level = -1;

bool cpu_supports(simd_level level) {
#if defined(__x86_64__)
    /* The builtins also check that the system saves the registers. Every such CPU has F16C. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi2");
    if (level == SIMD_AVX2) return avx2;
    /* The processors that have AVX-512 without its last two parts slow their clocks for it. */
    if (level == SIMD_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vpopcntdq");
#elif defined(__aarch64__)
    if (level == SIMD_NEON) return true;
#endif
    return level == SIMD_SCALAR;
}

const char *simd_level_name(simd_level level) {
    static const char *const names[] = {"scalar", "neon", "avx2", "avx512"};
    return names[level];
}

static simd_level choose(void) {
    const char *wanted = getenv("UPWELL_SIMD");
    simd_level best = SIMD_SCALAR;
    for (simd_level level = SIMD_SCALAR; level <= SIMD_AVX512; level++) {
        if (!cpu_supports(level)) continue;
        if (wanted && strcmp(wanted, simd_level_name(level)) == 0) return level;
        best = level;
    }
    return best;
}

simd_level cpu_choose_level(void) {
    simd_level level = choose();
    cpu_force_level(level);
    return level;
}

void cpu_force_level(simd_level level) {
    ASSERT(cpu_supports(level));
    atomic_store_explicit(&cpu_chosen_level, (int)level, memory_order_relaxed);
}
