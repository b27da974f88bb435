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

/* With `extreme`, every entry of the tables is the greatest. */
static void check_sign_scan(const kernels *k, size_t size, bool extreme) {
    enum { BLOCKS = 2, COUNT = BLOCKS * SIGN_ROWS };
    size_t block_bytes = sign_block_bytes(size), half = size * SIGN_ROWS;
    uint8_t *tables = new_bytes(2 * half, MAX_TABLE_ENTRY),
            *blocks = new_bytes(BLOCKS * block_bytes, 255);
    if (extreme) memset(tables, MAX_TABLE_ENTRY, 2 * half);
    sign_scan s = {tables, size, 1 / (63.0f * (float)size), -1, 0.25f, 0.25f};
    for (size_t row = 0; row < COUNT; row++) {
        uint32_t word =
            row == 5 ? 0x7fc00000 : (uint32_t)(0x3c003f00 + (row % 2 << 31) + 0x10001 * row);
        memcpy(blocks + row / SIGN_ROWS * block_bytes + half + 4 * (row % SIGN_ROWS), &word, 4);
    }
    float got[COUNT];
    uint16_t within[BLOCKS];
    k->scan_signs(&s, blocks, BLOCKS, NULL, got, within);
    for (size_t row = 0; row < COUNT; row++) {
        const uint8_t *block = blocks + row / SIGN_ROWS * block_bytes;
        const uint8_t *word = block + half + 4 * (row % SIGN_ROWS);
        double sum = 0, step = load_f32((uint8_t[]){0, 0, word[0], word[1]});
        for (size_t i = 0; i < size; i++) {
            uint8_t both = block[i * SIGN_ROWS + row % SIGN_ROWS];
            sum += tables[i * 16 + both % 16] + tables[half + i * 16 + (both >> 4)];
        }
        expect_near("scan_signs", size, got[row],
                    0.25 + load_f32(word) - step * (s.scale * sum - 1), 1e-6);
        expect_near("scan_signs' bit", size, within[row / SIGN_ROWS] >> row % SIGN_ROWS & 1,
                    got[row] <= s.limit, 0);
    }
    free(tables - 1);
    free(blocks - 1);
}

static void check_signs_and_tables(const kernels *k) {
    enum { BYTES = 3 * SIGN_UNIT, COUNT = 8 * BYTES, FACTOR = 31 };
    float point[COUNT], centroid[COUNT], widened[COUNT];
    int8_t levels[COUNT];
    uint8_t code[BYTES], tables[2 * BYTES * SIGN_ROWS];
    for (size_t i = 0; i < COUNT; i++) {
        centroid[i] = random_float();
        point[i] = i % 9 ? random_float() : centroid[i];
        levels[i] = (int8_t)(127 * random_float());
    }
    residual_sums got = k->take_signs(point, centroid, COUNT, code);
    k->fill_tables(levels, BYTES, FACTOR, tables);
    double squares = 0, magnitudes = 0, along = 0, agreeing = 0;
    for (size_t i = 0; i < COUNT; i++) {
        double r = (double)point[i] - centroid[i];
        expect_near("take_signs' bit", i, code[i / 8] >> i % 8 & 1, r > 0, 0);
        squares += r * r;
        magnitudes += fabs(r);
        along += r > 0 ? centroid[i] : -centroid[i];
        agreeing += (levels[i] > 0) == (r > 0) ? abs(levels[i]) * FACTOR / 256.0 : 0;
        if (i % 4 != 3) continue;
        size_t is_high = i / 4 % 2, table = is_high * BYTES + i / 8;
        expect_near("fill_tables", i, tables[table * 16 + (code[i / 8] >> 4 * is_high & 15)],
                    agreeing, 0.5);
        agreeing = 0;
    }
    expect_near("take_signs' squares", COUNT, got.squares, squares, 1e-3);
    expect_near("take_signs' magnitudes", COUNT, got.magnitudes, magnitudes, 1e-3);
    expect_near("take_signs' along", COUNT, got.centroid_along, along, 1e-3);
    k->widen_code(code, BYTES - 1, 4, 15, 7.5f, 2, widened);
    for (size_t i = 0; i < BYTES - 1; i++)
        expect_near("widen_code", i, widened[i], 2 * (code[i] >> 4) - 15, 0);
}

static void check_selection(const kernels *k, size_t count, size_t wanted) {
    float values[40 * SIGN_ROWS];
    uint32_t places[40 * SIGN_ROWS];
    for (size_t i = 0; i < count; i++) values[i] = i % 7 ? random_float() : NAN;
    float cut = k->cut(values, count, wanted);
    size_t found = k->select(values, count, cut, places), within = 0, numbers = 0;
    for (size_t i = 0; i < count; i++) {
        numbers += !isnan(values[i]);
        if (values[i] <= cut) expect_near("select", count, places[within++], (double)i, 0);
    }
    expect_near("select's count", count, (double)found, (double)within, 0);
    double least = fmin((double)wanted, (double)numbers);
    expect_near("cut", count, (double)found, 1.25 * least, 0.25 * least);
}

static void check_table(const kernels *k) {
    for (size_t size = SIGN_UNIT; size < 2000; size = 2 * size + SIGN_UNIT) {
        check_sign_scan(k, size, false);
        check_sign_scan(k, size, true);
    }
    check_signs_and_tables(k);
    for (size_t blocks = 1; blocks <= 40; blocks += 3)
        for (size_t wanted = 1; wanted < 900; wanted *= 3)
            check_selection(k, blocks * SIGN_ROWS, wanted);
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
