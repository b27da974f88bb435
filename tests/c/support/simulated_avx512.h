/* Included ahead of the AVX-512 kernels by scripts/test-avx512.sh, so that they run on AVX2. */
#ifndef UPW_TESTS_SIMULATED_AVX512_H
#define UPW_TESTS_SIMULATED_AVX512_H

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "base/cpu.h"

#undef TARGET_AVX512
#define TARGET_AVX512 TARGET_AVX2

/* SIMDe 0.7 lacks these four. */
static inline simde__m512i masked_load(uint64_t mask, const void *from) {
    uint8_t lanes[64] = {0};
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1) lanes[i] = ((const uint8_t *)from)[i];
    return simde_mm512_loadu_si512(lanes);
}

static inline float sum_float_lanes(simde__m512 v) {
    float lanes[16], sum = 0;
    simde_mm512_storeu_ps(lanes, v);
    for (int i = 0; i < 16; i++) sum += lanes[i];
    return sum;
}

static inline int32_t sum_int_lanes(simde__m512i v) {
    int32_t lanes[16], sum = 0;
    simde_mm512_storeu_si512(lanes, v);
    for (int i = 0; i < 16; i++) sum += lanes[i];
    return sum;
}

static inline simde__m512 ints_to_floats(simde__m512i v) {
    int32_t lanes[16];
    float converted[16];
    simde_mm512_storeu_si512(lanes, v);
    for (int i = 0; i < 16; i++) converted[i] = (float)lanes[i];
    return simde_mm512_loadu_ps(converted);
}

#undef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps ints_to_floats
#undef _mm512_maskz_loadu_epi8
#undef _mm512_reduce_add_ps
#undef _mm512_reduce_add_epi32
#define _mm512_maskz_loadu_epi8 masked_load
#define _mm512_reduce_add_ps sum_float_lanes
#define _mm512_reduce_add_epi32 sum_int_lanes

/* Its alias for this one takes the wrong number of arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#endif
