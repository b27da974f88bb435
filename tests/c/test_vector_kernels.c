/* Holds each kernel table against the scalar one, and that against plain arithmetic, on odd lengths
 * and unaligned input. It needs only libc, so that scripts/test-neon.sh and scripts/test-avx512.sh
 * can build it for processors that are not at hand. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "index/vector/kernels.h"

enum { ROWS = 5, LONGEST = 65536 };

static uint64_t seed = 1;
static const char *level_name;

static void expect_near(const char *kernel, size_t size, double got, double wanted, double slack) {
    if (fabs(got - wanted) <= slack || got == wanted || (isnan(got) && isnan(wanted))) return;
    printf("%s %s, size %zu: got %.9g, wanted %.9g\n", level_name, kernel, size, got, wanted);
    exit(1);
}

/* Exactly `size` bytes at an odd address, so that a sanitizer sees any overrun. */
static uint8_t *new_unaligned(size_t size) {
    uint8_t *memory = malloc(size + 1);
    if (!memory) exit(2);
    return memory + 1;
}

static float random_float(void) {
    return (float)(random_next(&seed) >> 40) * 0x1p-23f - 1;
}

static uint8_t *new_floats(size_t count) {
    uint8_t *floats = new_unaligned(4 * count);
    for (size_t i = 0; i < count; i++) {
        float value = random_float();
        memcpy(floats + 4 * i, &value, 4);
    }
    return floats;
}

static uint8_t *new_bytes(size_t size, unsigned mask) {
    uint8_t *bytes = new_unaligned(size);
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)(random_next(&seed) & mask);
    return bytes;
}

/* The kernel's result for the row, which must not depend on the rows around it. */
static float run(row_kernel *kernel, const void *query, const uint8_t *row, size_t size) {
    const uint8_t *rows[ROWS] = {row, row, row, row, row};
    float alone, together[ROWS];
    kernel(query, rows, 1, size, &alone);
    kernel(query, rows, ROWS, size, together);
    for (size_t i = 0; i < ROWS; i++) expect_near("batch", size, together[i], alone, 0);
    return alone;
}

static void check_floats(const kernels *k, size_t count) {
    uint8_t *query = new_floats(count), *row = new_floats(count);
    double l2 = 0, dot = 0, squares = 0, slack = 2e-6 * (double)count;
    for (size_t i = 0; i < count; i++) {
        double x = load_f32(query + 4 * i), y = load_f32(row + 4 * i);
        l2 += (x - y) * (x - y);
        dot += x * y;
        squares += y * y;
    }
    expect_near("l2", count, run(k->l2, query, row, 4 * count), l2, slack);
    expect_near("dot", count, run(k->dot, query, row, 4 * count), dot, slack);
    expect_near("cosine", count, run(k->cosine, query, row, 4 * count),
                fmin(fmax(1 - dot / sqrt(squares), 0), 2), 1e-5);
    memset(row, 0, 4 * count);
    expect_near("cosine of zeros", count, run(k->cosine, query, row, 4 * count), NAN, 0);
    free(query - 1);
    free(row - 1);
}

/* A scan's long run of adjacent rows, which a kernel may measure in another order. */
static void check_adjacent_rows(row_kernel *kernel, size_t count) {
    enum { RUN = 67 };
    uint8_t *query = new_floats(count), *block = new_floats(RUN * count);
    const uint8_t *rows[RUN];
    float got[RUN];
    for (size_t i = 0; i < RUN; i++) rows[i] = block + 4 * count * i;
    kernel(query, rows, RUN, 4 * count, got);
    for (size_t i = 0; i < RUN; i++)
        expect_near("adjacent rows", count, got[i], run(kernel, query, rows[i], 4 * count), 0);
    free(query - 1);
    free(block - 1);
}

static void check_hamming(const kernels *k, size_t size) {
    uint8_t *query = new_bytes(size, 255), *row = new_bytes(size, 255);
    int bits = 0;
    for (size_t i = 0; i < 8 * size; i++) bits += (query[i / 8] ^ row[i / 8]) >> i % 8 & 1;
    expect_near("hamming", size, run(k->hamming, query, row, size), bits, 0);
    free(query - 1);
    free(row - 1);
}

/* A nonzero `extreme` fills the query with it and the codes with their greatest items. */
static void check_codes(const kernels *k, size_t size, int extreme) {
    uint8_t *query = new_bytes(2 * size, 255);
    uint8_t *four = new_bytes(size, 255), *seven = new_bytes(size, 127);
    for (size_t i = 0; i < 2 * size; i++)
        if (extreme || query[i] == 128) query[i] = (uint8_t)extreme;
    if (extreme) {
        memset(four, 255, size);
        memset(seven, 127, size);
    }
    expect_near("dot4", size, run(k->dot4, query, four, size),
                run(kernels_scalar.dot4, query, four, size), 0);
    expect_near("dot7", size, run(k->dot7, query, seven, size),
                run(kernels_scalar.dot7, query, seven, size), 0);
    if (extreme)
        expect_near("dot4", size, run(k->dot4, query, four, size), 30.0 * extreme * (double)size,
                    64);
    free(query - 1);
    free(four - 1);
    free(seven - 1);
}

static void check_every_half(const kernels *k) {
    enum { STEP = 13 };
    for (unsigned first = 0; first < 65536; first += STEP) {
        uint8_t items[1 + 2 * STEP];
        float got[STEP];
        for (unsigned i = 0; i < STEP; i++) memcpy(items + 1 + 2 * i, &(uint16_t){first + i}, 2);
        k->widen_f16(items + 1, STEP, got);
        for (unsigned i = 0; i < STEP; i++) {
            int half = (uint16_t)(first + i), exponent = half >> 10 & 31, fraction = half & 1023;
            double wanted = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
            if (exponent == 31) wanted = fraction ? NAN : INFINITY;
            expect_near("widen_f16", (size_t)half, got[i], half >> 15 ? -wanted : wanted, 0);
        }
    }
}

static void check_hadamard(const kernels *k, size_t count) {
    float before[513], values[513] = {0}, signs[513] = {0};
    for (size_t i = 1; i <= count; i++) {
        before[i] = values[i] = random_float();
        signs[i] = random_float() < 0 ? -0.5f : 0.5f;
    }
    k->hadamard(values + 1, signs + 1, count);
    for (size_t i = 0; i < count; i++) {
        double wanted = 0;
        for (size_t j = 0; j < count; j++)
            wanted += (__builtin_parityll(i & j) ? -1.0 : 1.0) * signs[j + 1] * before[j + 1];
        expect_near("hadamard", count, values[i + 1], wanted, 1e-4);
    }
}

static void check_quantise(const kernels *k, size_t count, float factor, float shift) {
    float values[300] = {0};
    int8_t levels[300];
    double most = 0, sum = 0;
    for (size_t i = 1; i <= count; i++) values[i] = random_float();
    float got = k->quantise(values + 1, count, factor, shift, levels + 1);
    for (size_t i = 1; i <= count; i++) {
        expect_near("quantise", count, levels[i], values[i] * factor + shift, 0.5001);
        most = fmax(most, fabsf(values[i]));
        sum += values[i] * ((double)levels[i] - shift);
    }
    expect_near("quantise's sum", count, got, sum, 1e-5 * fabs(sum) + 1e-5);
    expect_near("largest", count, k->largest(values + 1, count), most, 0);
}

static void check_table(const kernels *k) {
    for (size_t count = 1; count < 300; count++) {
        check_floats(k, count);
        check_hamming(k, count);
        check_quantise(k, count, 127, 0);
        check_quantise(k, count, 7.99f, 7.5f);
    }
    for (size_t count = 1; count < 140; count += 7) {
        check_adjacent_rows(k->l2, count);
        check_adjacent_rows(k->dot, count);
        check_adjacent_rows(k->cosine, count);
    }
    check_floats(k, LONGEST - 1);
    check_hamming(k, LONGEST - 1);
    for (int extreme = -127; extreme <= 127; extreme += 127) {
        for (size_t blocks = 1; blocks < 20; blocks++) check_codes(k, blocks * CODE_BLOCK, extreme);
        check_codes(k, LONGEST, extreme);
    }
    for (size_t count = 1; count <= 512; count *= 2) check_hadamard(k, count);
    check_every_half(k);
}

/* Checks the supported levels, and the one named by argv[1] whether supported or not. */
int main(int argc, char **argv) {
    for (simd_level level = SIMD_SCALAR; level <= SIMD_AVX512; level++) {
        level_name = simd_level_name(level);
        if (!cpu_supports(level) && !(argc > 1 && strcmp(argv[1], level_name) == 0)) continue;
        check_table(kernels_for(level));
        printf("%s kernels agree\n", level_name);
    }
    return 0;
}
