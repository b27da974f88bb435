/* Text indexes that are large enough for several windows of a search, and several ranges of a
 * merge. */
#include <stdio.h>

#include "base/hash.h"
#include "index/text/dictionary.h"
#include "support/check.h"
#include "support/texts.h"

enum { ROWS = 90000, ROW_BYTES = 100, PARTS = 5, SEGMENTS = 3 };

static const text_column plain = {"text", {.language = "none"}};
static char texts[ROWS][ROW_BYTES];
static const char *rows[ROWS];

/* Word n is about n times as rare as the first. */
static unsigned random_word(uint64_t *seed) {
    return (unsigned)random_below(seed, UINT64_C(1) << random_below(seed, 13));
}

/* Parts of very different sizes. The second and third share a segment, as do the last two. */
static void index_random_rows(uint64_t *seed, text_part **parts) {
    static const size_t starts[PARTS + 1] = {0, 100, 75000, 76000, 76001, ROWS};
    for (size_t i = 0; i < ROWS; i++) {
        char *to = texts[i];
        *to = 0;
        for (uint64_t n = random_below(seed, 10); n; n--)
            to += sprintf(to, "w%u ", random_word(seed));
        rows[i] = texts[i];
    }
    for (size_t i = 0; i < PARTS; i++)
        OK(texts_index(&plain.options, rows + starts[i], starts[i + 1] - starts[i], &parts[i],
                       &test_err));
}

/* Hides the last rows, kills some, and lets one in `rarity` pass unless that is 1. */
static row_mask random_mask(uint64_t *seed, const text_part_list *list, uint64_t rarity,
                            uint64_t *dead, page_table *dead_pages, uint64_t *passing) {
    row_mask mask = {.dead_stamp = random_next(seed)};
    for (size_t i = 0; i < list->count; i++) mask.rows += text_part_rows(list->parts[i]);
    mask.rows -= (uint32_t)random_below(seed, 70);
    memset(dead, 0, bit_bytes(ROWS));
    memset(passing, 0xff, bit_bytes(ROWS));
    for (uint32_t row = 0; row < mask.rows; row++) {
        if (random_below(seed, 8) == 0) bit_set(dead, row);
        if (bit_get(dead, row) || random_below(seed, rarity)) bit_clear(passing, row);
    }
    mask.dead = page_table_over(dead_pages, dead, mask.rows);
    mask.dead_count = (uint32_t)bits_count(dead, 0, mask.rows);
    if (rarity == 1) return mask;
    mask.passing = passing;
    mask.passing_count = (uint32_t)bits_count(passing, 0, mask.rows);
    return mask;
}

static void check_random_query(uint64_t *seed, const text_segment *segments) {
    static const size_t ks[] = {1, 10, 100, 700};
    char words[600], *to = words;
    for (uint64_t n = 1 + random_below(seed, random_below(seed, 8) ? 6 : 50); n; n--)
        to += sprintf(to, "w%u%s ", random_word(seed), random_below(seed, 9) ? "" : "^3");
    top_hits all = {.k = ks[COUNT_OF(ks) - 1]};
    OK(texts_search(words, &plain, 1, NULL, segments, SEGMENTS, TEXT_EXHAUSTIVE, &all, &test_err));
    for (size_t i = 0; i < COUNT_OF(ks); i++) {
        top_hits top = {.k = ks[i]};
        OK(texts_search(words, &plain, 1, NULL, segments, SEGMENTS, TEXT_PRUNED, &top, &test_err));
        assert_int_equal(top.hits.count, MIN(top.k, all.hits.count));
        if (top.hits.count && memcmp(top.hits.at, all.hits.at, top.hits.count * sizeof(hit)) != 0)
            fail_msg("%s: the pruned top %zu differs", words, top.k);
        mem_free(top.hits.at);
    }
    mem_free(all.hits.at);
}

static void test_or_queries_equal_the_exhaustive_search(void **state) {
    (void)state;
    static const uint64_t rarities[] = {1, 2, 20, 200, 5000};
    static uint64_t dead[SEGMENTS][ROWS / 64 + 1], passing[SEGMENTS][ROWS / 64 + 1];
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    text_part *parts[PARTS];
    index_random_rows(&seed, parts);
    const text_part_list lists[SEGMENTS] = {{parts, 1}, {parts + 1, 2}, {parts + 3, 2}};
    for (size_t round = 0; round < COUNT_OF(rarities) * test_setting("UPWELL_ROUNDS", 1); round++) {
        uint64_t rarity = rarities[round % COUNT_OF(rarities)];
        text_segment segments[SEGMENTS];
        page_table pages[SEGMENTS];
        for (size_t i = 0; i < SEGMENTS; i++)
            segments[i] = (text_segment){
                random_mask(&seed, &lists[i], rarity, dead[i], &pages[i], passing[i]), &lists[i]};
        for (int query = 0; query < 25; query++) check_random_query(&seed, segments);
    }
    for (size_t i = 0; i < PARTS; i++) text_part_unref(parts[i]);
}

/* A table whose last rows do not rise would let a window take more blocks than it has room for. */
static void test_a_damaged_table_of_blocks(void **state) {
    (void)state;
    for (size_t i = 0; i < ROWS; i++) rows[i] = i % 2 ? "a b" : "a";
    text_part *part, *damaged;
    OK(texts_index(&plain.options, rows, ROWS, &part, &test_err));
    posting_list list;
    OK(part_list_of(part, text_part_term_at(part, 0), &list, &test_err));
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    size_t noticed = 0;
    for (int round = 0; round < 100; round++) {
        uint8_t *copy = mem_dup(part->stored.data, part->stored.size);
        uint8_t *table = copy + (list.data - part->stored.data);
        for (int i = 0; i < 1 + round / 4; i++)
            store_u32(table + 4 * random_below(&seed, 100), random_below(&seed, 2) ? ROWS : 0);
        OK(text_part_open(NULL, slice_of(copy, part->stored.size), &damaged, &test_err));
        top_hits top = {.k = 10};
        upw_status rc = texts_search(round % 2 ? "a" : "a b", &plain, 1, NULL,
                                     &(text_segment){{ROWS}, &(text_part_list){&damaged, 1}}, 1,
                                     TEXT_PRUNED, &top, &test_err);
        assert_true(rc == UPW_OK || rc == UPW_CORRUPT);
        noticed += rc == UPW_CORRUPT;
        mem_free(top.hits.at);
        text_part_unref(damaged);
        mem_free(copy);
    }
    assert_true(noticed > 0);
    text_part_unref(part);
}

enum { MERGED_PARTS = 5, PART_ROWS = 7000, MERGED_ROWS = MERGED_PARTS * PART_ROWS };

/* Common words, and long ones of which some differ only at their ends. */
static void index_long_words(uint64_t *seed, text_merge_input *inputs) {
    for (size_t i = 0; i < MERGED_ROWS; i++) {
        int width = random_below(seed, 3) ? 80 : 12 + (int)random_below(seed, 6);
        sprintf(texts[i], "w%u %c%0*u w%u", random_word(seed), 'a' + (int)random_below(seed, 26),
                width, (unsigned)random_below(seed, 2000), random_word(seed));
        rows[i] = random_below(seed, 30) ? texts[i] : NULL;
    }
    for (size_t i = 0; i < MERGED_PARTS; i++) {
        text_part *part;
        OK(texts_index(&plain.options, rows + i * PART_ROWS, PART_ROWS, &part, &test_err));
        inputs[i] = (text_merge_input){part, NULL, i * PART_ROWS};
    }
}

static void test_threads_merge_the_bytes_of_a_build(void **state) {
    (void)state;
    static uint64_t drop[MERGED_ROWS / 64 + 1];
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    text_merge_input inputs[MERGED_PARTS];
    index_long_words(&seed, inputs);
    size_t kept = 0;
    for (size_t i = 0; i < MERGED_ROWS; i++) {
        size_t part = i / PART_ROWS;
        if (part % 2) inputs[part].drop = drop;
        if (part % 2 && random_below(&seed, 3) == 0)
            bit_set(drop, i);
        else
            rows[kept++] = rows[i];
    }
    text_part *built, *merged;
    OK(texts_index(&plain.options, rows, kept, &built, &test_err));
    for (unsigned threads = 1; threads <= 3; threads++) {
        OK(text_part_merge(inputs, MERGED_PARTS, &(build_control){threads}, &merged, &test_err));
        assert_true(slice_equal(text_part_bytes(merged), text_part_bytes(built)));
        text_part_unref(merged);
    }
    text_part_unref(built);
    for (size_t i = 0; i < MERGED_PARTS; i++) text_part_unref(inputs[i].part);
}

static void test_threads_notice_terms_out_of_order(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    text_merge_input inputs[MERGED_PARTS];
    index_long_words(&seed, inputs);
    for (size_t round = 0; round < (size_t)4 * MERGED_PARTS; round++) {
        const text_part *part = inputs[round % MERGED_PARTS].part;
        /* The middle term is where ranges start, and where the search for their starts begins. */
        size_t terms = part->header.terms, at = round % 2 ? terms / 2 : random_below(&seed, terms);
        term_page page = dictionary_page_at(part, (uint32_t)at);
        size_t own = at - page.terms_before;
        uint8_t *offset = (uint8_t *)page.offsets + own * 4;
        uint32_t intact = load_u32(offset);
        size_t other = (own + 2 + random_below(&seed, page.terms - 3)) % page.terms;
        store_u32(offset, load_u32(page.offsets + other * 4));
        text_part *merged;
        FAILS(text_part_merge(inputs, MERGED_PARTS, &(build_control){2}, &merged, &test_err),
              UPW_CORRUPT, "order of terms");
        store_u32(offset, intact);
    }
    for (size_t i = 0; i < MERGED_PARTS; i++) text_part_unref(inputs[i].part);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_or_queries_equal_the_exhaustive_search),
        cmocka_unit_test(test_a_damaged_table_of_blocks),
        cmocka_unit_test(test_threads_merge_the_bytes_of_a_build),
        cmocka_unit_test(test_threads_notice_terms_out_of_order),
    };
    return RUN_TESTS(tests, argc, argv);
}
