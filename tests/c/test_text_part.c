/* Building, storing and opening parts, with damage and failed allocations. */
#include <stdio.h>

#include "base/cpu.h"
#include "base/interrupt.h"
#include "index/text/dictionary.h"
#include "index/text/packing.h"
#include "support/check.h"
#include "support/texts.h"

static const text_options defaults;

static size_t count_hits(text_part *part, const char *words, uint32_t *best_row) {
    top_hits top = {.k = SIZE_MAX};
    text_segment segment = {{text_part_rows(part)}, &(text_part_list){&part, 1}};
    OK(texts_search(words, &(text_column){"text"}, 1, NULL, &segment, 1, TEXT_PRUNED, &top,
                    &test_err));
    if (top.hits.count) *best_row = top.hits.at[0].row;
    mem_free(top.hits.at);
    return top.hits.count;
}

static void check_only_hit(text_part *part, const char *words, uint32_t wanted) {
    uint32_t row = UINT32_MAX;
    assert_int_equal(count_hits(part, words, &row), 1);
    assert_int_equal(row, wanted);
}

static text_part *random_part(size_t rows) {
    test_texts texts;
    text_part *part;
    OK(texts_init_random(&texts, rows, 1, &test_err));
    OK(text_part_build(&defaults, texts.column, 0, rows, NULL, &part, &test_err));
    texts_free(&texts);
    return part;
}

static void check_packing(unsigned width, size_t count, uint64_t *seed) {
    uint32_t values[PACKED_BLOCK], plain[PACKED_BLOCK + PACKED_SPILL], sums[COUNT_OF(plain)];
    for (size_t i = 0; i < count; i++)
        values[i] = (uint32_t)random_below(seed, UINT64_C(1) << width);
    uint8_t *packed = mem_zalloc(packed_size(count, width) + PACKED_PADDING, 1);
    assert_true(packed_width(values, count) <= width);
    assert_int_equal(packed_write(packed, width, values, count) - packed,
                     packed_size(count, width));
    packed_read(packed, width, count, 1, plain);
    uint64_t sum = UINT32_MAX - 1000,
             last = packed_read_sums(packed, width, count, (uint32_t)sum, sums);
    for (size_t i = 0; i < count; i++) {
        sum += values[i] + (i > 0);
        assert_int_equal(plain[i], values[i] + 1);
        assert_int_equal(sums[i], (uint32_t)sum);
    }
    assert_int_equal(last, sum);
    mem_free(packed);
}

static void test_packing_at_every_width(void **state) {
    (void)state;
    uint64_t seed = 1;
    simd_level levels[] = {SIMD_SCALAR, cpu_level()};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        cpu_force_level(levels[i]);
        for (unsigned width = 0; width <= PACKED_MAX_WIDTH; width++)
            for (size_t count = 1; count <= PACKED_BLOCK; count++)
                check_packing(width, count, &seed);
    }
}

static void check_lists(type_id list_type, type_id item_type) {
    static const char *const items[] = {"red shoes", NULL, "blue hat", "red", "hat", "shoes blue"};
    field list, item;
    OK(field_init(&list, "tags", list_type, true, &test_err));
    OK(field_init(&item, "item", item_type, true, &test_err));
    OK(field_add_child(&list, &item, &test_err));
    builder b;
    OK(builder_init(&b, &list, &test_err));
    OK(builder_append_nulls(&b, 2, &test_err));
    OK(builder_close_row(&b, &test_err));
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        OK(items[i] ? builder_append_value(b.children, slice_of_text(items[i]), &test_err)
                    : builder_append_nulls(b.children, 1, &test_err));
        if (i % 3 == 2) OK(builder_close_row(&b, &test_err));
    }
    array *values;
    column *tags;
    text_part *part;
    OK(builder_finish(&b, &values, &test_err));
    OK(column_of_array(&list, values, &tags, &test_err));
    OK(text_part_build(&defaults, tags, 1, 4, NULL, &part, &test_err));
    uint32_t row = 0;
    assert_int_equal(count_hits(part, "red AND hat", &row), 2);
    assert_int_equal(count_hits(part, "\"red hat\"~1000", &row), 0);
    check_only_hit(part, "\"blue hat\"", 2);
    check_only_hit(part, "\"shoes blue\"", 3);
    text_part_unref(part);
    column_free(tags);
    array_unref(values);
    builder_free(&b);
    field_free(&list);
}

static void test_lists_of_strings(void **state) {
    (void)state;
    check_lists(TYPE_LIST, TYPE_LARGE_STRING);
    check_lists(TYPE_LARGE_LIST, TYPE_STRING);
}

static void test_other_types_are_refused(void **state) {
    (void)state;
    column prices = {.field = &(field){"price", .type = TYPE_INT64}};
    text_part *part;
    FAILS(text_part_build(&defaults, &prices, 0, 0, NULL, &part, &test_err), UPW_INVALID,
          "'price' is int64");
}

/* Lengths of two and four bytes, and enough words to be inverted in several pieces. */
static void test_long_rows(void **state) {
    (void)state;
    for (size_t words = 300; words < 10000000; words *= 170) {
        char *text = mem_alloc(words * 2 + sizeof "end", 1);
        for (size_t i = 0; i < words; i++) store_u16(text + i * 2, load_u16("x "));
        memcpy(text + words * 2, "end", sizeof "end");
        text_part *part;
        OK(texts_index(&defaults, (const char *[]){"end x", text, "an end"}, 3, &part, &test_err));
        check_only_hit(part, "\"x end\"", 1);
        check_only_hit(part, "an", 2);
        text_part_unref(part);
        mem_free(text);
    }
}

static void test_terms_with_a_long_common_start(void **state) {
    (void)state;
    enum { ROWS = 1000 };
    static char words[ROWS][16];
    const char *rows[ROWS];
    for (unsigned i = 0; i < ROWS; i++) {
        snprintf(words[i], sizeof words[i], "%.*s%03u", 7 + (int)i % 2, "partname", i * 7 % ROWS);
        rows[i] = words[i];
    }
    text_part *part;
    OK(texts_index(&defaults, rows, ROWS, &part, &test_err));
    uint32_t row = 0;
    assert_int_equal(count_hits(part, "partnam*", &row), ROWS);
    assert_int_equal(count_hits(part, "partname4*", &row), 50);
    for (uint32_t i = 0; i < ROWS; i++) check_only_hit(part, words[i], i);
    OK(texts_exercise(part, &test_err));
    text_part_unref(part);
}

static void test_edits_count_characters(void **state) {
    (void)state;
    static const char *const rows[] = {"koт",  "кoт", "кит",  "ко",  "кок", "кот",
                                       "крот", "кто", "окот", "ток", "к𐐨т"};
    text_part *part;
    OK(texts_index(&defaults, rows, COUNT_OF(rows), &part, &test_err));
    uint32_t row = 0;
    assert_int_equal(count_hits(part, "кот~2", &row), COUNT_OF(rows));
    assert_int_equal(count_hits(part, "кот~1", &row), COUNT_OF(rows) - 2);
    assert_int_equal(row, 5);
    check_only_hit(part, "ж𐐨т~1", 10);
    text_part_unref(part);
}

static bool count_down(void *context, size_t rows) {
    size_t *left = context;
    *left -= MIN(*left, rows);
    return *left > 0;
}

static void test_progress_and_cancelling(void **state) {
    (void)state;
    test_texts texts;
    OK(texts_init_random(&texts, 5000, 1, &test_err));
    size_t left = 5001;
    build_control control = {1, count_down, &left};
    text_part *part, *other;
    OK(text_part_build(&defaults, texts.column, 0, 5000, &control, &part, &test_err));
    assert_int_equal(left, 1);
    FAILS(text_part_build(&defaults, texts.column, 0, 5000, &control, &other, &test_err),
          UPW_CANCELLED, "cancelled");
    FAILS(text_part_merge((text_merge_input[]){{part}, {part}}, 2, &control, &other, &test_err),
          UPW_CANCELLED, "cancelled");
    text_part_unref(part);
    texts_free(&texts);
}

static bool stop_at_ask(void *asks_left) {
    return --*(size_t *)asks_left == 0;
}

/* Each step is cancelled at its first ask, then its second, and so on, until it asks no more. */
static void test_few_terms_and_rows_can_be_interrupted(void **state) {
    (void)state;
    bytes text = {0};
    for (int i = 0; i < 1 << 17; i++) OK(bytes_format(&text, &test_err, "a "));
    const char *row = (const char *)text.data;
    text_part *part = NULL, *merged = NULL;
    size_t asks[2] = {0};
    for (size_t step = 0; step < COUNT_OF(asks); step++)
        for (upw_status rc = UPW_CANCELLED; rc != UPW_OK;) {
            size_t left = ++asks[step];
            text_merge_input inputs[] = {{part}, {part}, {part}, {part}};
            interrupt_swap((upw_interrupt){stop_at_ask, &left});
            rc = step ? text_part_merge(inputs, COUNT_OF(inputs), NULL, &merged, &test_err)
                      : texts_index(&defaults, &row, 1, &part, &test_err);
            interrupt_swap((upw_interrupt){0});
            assert_int_equal(rc, left ? UPW_OK : UPW_CANCELLED);
        }
    assert_true(asks[0] > 10 && asks[1] > 5);
    text_part_unref(merged);
    text_part_unref(part);
    bytes_free(&text);
}

/* Opens a copy of the bytes that ends where its allocation does. */
static upw_status open_and_exercise(slice stored) {
    uint8_t *copy = mem_alloc(stored.size + 1, 1);
    memcpy(copy + 1, stored.data, stored.size);
    text_part *part = NULL;
    upw_status rc = text_part_open(NULL, slice_of(copy + 1, stored.size), &part, &test_err);
    if (rc == UPW_OK) rc = texts_exercise(part, &test_err);
    text_part_unref(part);
    mem_free(copy);
    return rc;
}

static void test_damaged_bytes(void **state) {
    (void)state;
    text_part *part = random_part(300);
    slice stored = text_part_bytes(part);
    OK(open_and_exercise(stored));
    for (size_t size = 0; size < stored.size; size++)
        FAILS(open_and_exercise(slice_of(stored.data, size)), UPW_CORRUPT, "header");
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    size_t noticed = 0;
    for (size_t i = 0; i < stored.size * 2 * test_setting("UPWELL_ROUNDS", 1); i++) {
        uint8_t *damaged = mem_dup(stored.data, stored.size);
        size_t at = i / 2 % stored.size, end = MIN(stored.size, at + 1 + i % 2 * 3);
        for (; at < end; at++)
            damaged[at] =
                i % 2 ? (uint8_t)random_next(&seed) : damaged[at] ^ 1 << random_below(&seed, 8);
        upw_status rc = open_and_exercise(slice_of(damaged, stored.size));
        assert_true(rc == UPW_OK || rc == UPW_CORRUPT || i / 2 % stored.size < 16);
        noticed += rc == UPW_CORRUPT;
        mem_free(damaged);
    }
    assert_true(noticed > 0);
    text_part_unref(part);
}

static bool is_in_a_term(const text_part *part, const uint8_t *place) {
    for (uint32_t i = 0; i < part->header.terms; i++) {
        slice term = text_part_term_at(part, i);
        if (place >= term.data && place < term.data + term.size) return true;
    }
    return false;
}

/* A changed position or term may still be a possible one, and any fingerprint is. */
static void test_the_check_notices_any_other_changed_byte(void **state) {
    (void)state;
    text_part *part = random_part(300), *damaged;
    OK(text_part_check(part, &test_err));
    uint8_t *copy = mem_dup(part->stored.data, part->stored.size);
    size_t misplaced = 0;
    for (size_t at = 0; at < part->stored.size; at++) {
        const uint8_t *place = part->stored.data + at;
        if (at - offsetof(text_part_header, fingerprint) < sizeof part->header.fingerprint)
            continue;
        copy[at] ^= 0x55;
        if (text_part_open(NULL, slice_of(copy, part->stored.size), &damaged, NULL) == UPW_OK) {
            upw_status rc = text_part_check(damaged, &test_err);
            if (place >= part->positions && place < part->positions + part->header.position_bytes)
                misplaced += rc == UPW_CORRUPT && strstr(test_err.message, "order of positions");
            else if (rc != UPW_CORRUPT && !is_in_a_term(part, place))
                fail_msg("a change to byte %zu went unnoticed", at);
            text_part_unref(damaged);
        }
        copy[at] ^= 0x55;
    }
    assert_true(misplaced > 0);
    mem_free(copy);
    text_part_unref(part);
}

static upw_status build_and_exercise(void *context) {
    column *values = context;
    text_part *part;
    TRY(text_part_build(&defaults, values, 0, values->rows, NULL, &part, &test_err));
    upw_status rc = texts_exercise(part, &test_err);
    text_part_unref(part);
    return rc;
}

static void test_failed_allocations(void **state) {
    (void)state;
    test_texts texts;
    OK(texts_init_random(&texts, 300, 1, &test_err));
    sweep_allocations(build_and_exercise, texts.column);
    texts_free(&texts);
    /* Enough words in one row to outgrow the tables. */
    const char *row = "a b c d e f g h i j k l m n o p q r s t u v w x y z 0 1 2 3 4 5 6 7 8 9";
    OK(texts_init(&texts, &row, 1, &test_err));
    sweep_allocations(build_and_exercise, texts.column);
    texts_free(&texts);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_packing_at_every_width),
        cmocka_unit_test(test_lists_of_strings),
        cmocka_unit_test(test_other_types_are_refused),
        cmocka_unit_test(test_long_rows),
        cmocka_unit_test(test_terms_with_a_long_common_start),
        cmocka_unit_test(test_edits_count_characters),
        cmocka_unit_test(test_progress_and_cancelling),
        cmocka_unit_test(test_few_terms_and_rows_can_be_interrupted),
        cmocka_unit_test(test_damaged_bytes),
        cmocka_unit_test(test_the_check_notices_any_other_changed_byte),
        cmocka_unit_test(test_failed_allocations),
    };
    return RUN_TESTS(tests, argc, argv);
}
