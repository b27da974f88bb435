/* What is worked out on compressed values without decoding them, against decoding them. */
#include "base/cpu.h"
#include "lance/file/fixed_width.h"
#include "lance/file/fsst_search.h"
#include "lance/file/number_select.h"
#include "lance/file/page_cache.h"
#include "support/check.h"

enum { MOST_NUMBERS = 3 * PACKED_BLOCK_VALUES, VERDICTS = 300 };

static slice random_bytes(uint64_t *seed, size_t size, uint8_t mask) {
    uint8_t *data;
    OK(ALLOC(data, size, &test_err));
    for (size_t i = 0; i < size; i++) data[i] = (uint8_t)random_next(seed) & mask;
    return slice_of(data, size);
}

static bool passes(const number_test *t, uint64_t number) {
    if (t->verdicts) return t->verdicts[MIN(number, t->last_verdict)];
    for (size_t i = 0; i < t->ranges.count; i++)
        if (t->ranges.at[i].least <= number && number <= t->ranges.at[i].greatest) return true;
    return false;
}

/* The ends of its ranges are mostly among the numbers. */
static number_test random_test(uint64_t *seed, const bytes *numbers, size_t width) {
    number_test t = {.ranges.count = 1 + random_below(seed, 3)};
    for (size_t i = 0; i < t.ranges.count; i++) {
        uint64_t ends[2];
        for (size_t k = 0; k < 2; k++) {
            size_t at = random_below(seed, numbers->size / width) * width;
            ends[k] = random_below(seed, 6) ? load_unsigned(numbers->data + at, width)
                                            : random_next(seed) >> random_below(seed, 64);
        }
        if (random_below(seed, 3) == 0) ends[0] = ends[1];
        t.ranges.at[i] = (struct number_range){MIN(ends[0], ends[1]), MAX(ends[0], ends[1])};
    }
    return t;
}

static void expect_selections(uint64_t *seed, const codec *c, const slice *buffers, size_t count) {
    size_t width = c->bits / 8;
    simd_level best = cpu_level();
    slice verdicts = random_bytes(seed, VERDICTS, 1);
    bytes numbers = {0};
    OK(fixed_width_decode(c, buffers, count, &numbers, &test_err));
    for (int round = 0; round < 6; round++) {
        uint64_t hits[MOST_NUMBERS / 64];
        number_test t = random_test(seed, &numbers, width);
        if (round < 2) t = (number_test){.verdicts = verdicts.data, .last_verdict = VERDICTS - 1};
        cpu_force_level(round % 2 ? best : SIMD_SCALAR);
        OK(numbers_select(c, buffers, count, &t, hits, &test_err));
        for (size_t i = 0; i < count; i++)
            if (bit_get(hits, i) != passes(&t, load_unsigned(numbers.data + i * width, width)))
                fail_msg("kind %d, %u bits in %u, number %zu", c->kind, c->inner_bits, c->bits, i);
    }
    bytes_free(&numbers);
    mem_free((void *)verdicts.data);
}

static void packed_values_are_read_and_tested_in_place(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (unsigned bits = 8; bits <= 64; bits *= 2) {
        for (unsigned width = 0; width <= bits; width++) {
            slice packed = random_bytes(&seed, 2 * (size_t)width * PACKED_ROW_BYTES, 0xff);
            uint8_t values[PACKED_BLOCK_VALUES * 8];
            unpack_block(packed.data, bits, width, values);
            for (size_t i = 0; i < PACKED_BLOCK_VALUES; i++)
                assert_int_equal(packed_read(packed_place_of(packed.data, bits, width, i)),
                                 load_unsigned(values + i * bits / 8, bits / 8));
            codec c = {CODEC_BIT_PACKED, bits, width};
            expect_selections(&seed, &c, &packed,
                              2 * PACKED_BLOCK_VALUES - random_below(&seed, 99));
            mem_free((void *)packed.data);
        }
    }
}

static void runs_are_found_and_tested(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (unsigned round = 0; round < 32; round++) {
        codec c = {CODEC_RUNS, 8u << round % 4, 8};
        size_t runs = 1 + random_below(&seed, 2500), count = 0;
        slice buffers[] = {random_bytes(&seed, runs * c.bits / 8, 0x81),
                           random_bytes(&seed, runs, round % 3 ? 3 : 0xff)};
        for (size_t run = 0; run < runs; count += buffers[1].data[run++])
            for (size_t i = count; i < MIN(count + buffers[1].data[run], MOST_NUMBERS); i++)
                assert_int_equal(find_run(buffers[1], 1, i), run);
        assert_int_equal(find_run(buffers[1], 1, count), SIZE_MAX);
        if (count) expect_selections(&seed, &c, buffers, MIN(count, MOST_NUMBERS));
        if (count < MOST_NUMBERS)
            FAILS(numbers_select(&c, buffers, count + 1, &(number_test){0},
                                 (uint64_t[MOST_NUMBERS / 64]){0}, &test_err),
                  UPW_CORRUPT, "too short");
        expect_selections(&seed, &(codec){CODEC_FLAT, c.bits}, buffers, runs);
        for (size_t i = 0; i < 2; i++) mem_free((void *)buffers[i].data);
    }
}

/* So few letters that near matches abound. */
static uint8_t random_letter(uint64_t *seed, unsigned letters) {
    return (uint8_t)('a' + random_below(seed, letters));
}

static void a_search_of_codes_finds_the_first_match(void **state) {
    (void)state;
    enum { CODES = 700 };
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    size_t exact_matches = 0;
    simd_level best = cpu_level();
    for (unsigned round = 0; round < 3000; round++) {
        unsigned letters = 2 + round % 7;
        bool has_literals = round % 2;
        fsst_table t = {0};
        for (size_t code = 0; code < FSST_ESCAPE; code++) {
            t.sizes[code] = (uint8_t)(1 + random_below(&seed, 1 + random_below(&seed, 8)));
            for (size_t i = 0; i < t.sizes[code]; i++)
                t.symbols[code] |= (uint64_t)random_letter(&seed, letters) << 8 * i;
        }
        uint8_t codes[CODES], text[CODES * FSST_SYMBOL_BYTES], alone[sizeof text];
        for (size_t i = 0; i < CODES; i++) {
            codes[i] = (uint8_t)random_below(&seed, FSST_ESCAPE);
            if (!has_literals || i + 1 == CODES || random_below(&seed, 30)) continue;
            codes[i++] = FSST_ESCAPE;
            codes[i] = random_below(&seed, 4) ? random_letter(&seed, 26) : FSST_ESCAPE;
        }
        uint32_t positions[CODES + 1];
        fsst_decode(&t, slice_of(codes, CODES), text, positions);
        size_t size = positions[CODES];
        assert_int_equal(fsst_decode_one(&t, slice_of(codes, CODES), alone), size);
        assert_memory_equal(alone, text, size);

        slice sought = slice_of(text + random_below(&seed, size - 12), 1 + random_below(&seed, 12));
        size_t end = (size_t)((uint8_t *)memmem(text, size, sought.data, sought.size) - text);
        size_t last_code = 0;
        while (positions[last_code + 1] < end + sought.size) last_code++;
        fsst_search search;
        fsst_search_init(&search, &t, sought);
        cpu_force_level(round % 3 ? best : SIMD_SCALAR);
        size_t found = fsst_search_run(&search, slice_of(codes, CODES));
        bool is_exact = !has_literals && sought.size <= 8;
        assert_in_range(found, is_exact ? last_code : 0, last_code);
        exact_matches += is_exact && last_code > 32;
    }
    assert_true(exact_matches > 20);
}

static void pins_count_against_the_cache(void **state) {
    (void)state;
    enum { CAPACITY = 1 << 20 };
    page_cache *cache;
    buffer *large;
    OK(page_cache_new(CAPACITY, &cache, &test_err));
    OK(buffer_new(CAPACITY - CAPACITY / 8, &large, &test_err));
    page_cache_keep(cache, (cache_key){0}, (cached){.plain = large});
    assert_true(page_cache_pin(cache, CAPACITY / 5));
    assert_null(page_cache_find(cache, (cache_key){0}).plain);
    assert_false(page_cache_pin(cache, CAPACITY / 5));
    page_cache_unpin(cache, CAPACITY / 5);
    assert_true(page_cache_pin(cache, CAPACITY / 5));
    buffer_unref(large);
    page_cache_unref(cache);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_values_are_read_and_tested_in_place),
        cmocka_unit_test(runs_are_found_and_tested),
        cmocka_unit_test(a_search_of_codes_finds_the_first_match),
        cmocka_unit_test(pins_count_against_the_cache),
    };
    return RUN_TESTS(tests, argc, argv);
}
