/* Random filters on random columns of every type. Scans, scalar indexes and zone maps must all
 * agree with a model that compares cells one at a time. */
#include <stdlib.h>

#include "arrow/type_text.h"
#include "arrow/value.h"
#include "base/cpu.h"
#include "index/scalar/summary.h"
#include "support/check.h"
#include "support/poisoned_blob.h"
#include "support/random_rows.h"
#include "support/scalar_search.h"

enum { MAX_ROWS = 3 * ZONE_ROWS + 100, MAX_WORDS = (MAX_ROWS + 63) / 64, MAX_PARAMS = 128 };

/* A column `v`, with its index and zone map. */
typedef struct indexed {
    schema *schema;
    const field *field;
    array *values;
    column *column;
    buffer *index_bytes, *summary, *zone_bytes;
    scalar_index index;
    zone_map zones;
} indexed;

/* Takes the field and the array. */
static indexed index_array(field *f, array *values) {
    indexed x = {.values = values};
    OK(schema_new(&x.schema, &test_err));
    OK(field_add_child(&x.schema->root, f, &test_err));
    x.field = x.schema->root.children;
    OK(column_of_array(x.field, values, &x.column, &test_err));
    OK(scalar_index_build(x.column, ONE_ENTRY_EACH, NULL, NULL, &x.index_bytes, &test_err));
    OK(zone_map_build(x.column, &x.zone_bytes, &test_err));
    size_t rows = values->length;
    OK(scalar_index_open(buffer_slice(x.index_bytes), x.field, rows, ONE_ENTRY_EACH, &x.index,
                         &test_err));
    OK(scalar_summary_build(&x.index, buffer_slice(x.index_bytes), &x.summary, &test_err));
    OK(zone_map_open(buffer_slice(x.zone_bytes), x.field, rows, &x.zones, &test_err));
    OK(scalar_index_check(&x.index, x.column, &test_err));
    OK(zone_map_check(&x.zones, x.column, &test_err));
    return x;
}

static void indexed_free(indexed *x) {
    buffer_unref(x->index_bytes);
    buffer_unref(x->summary);
    buffer_unref(x->zone_bytes);
    column_free(x->column);
    array_unref(x->values);
    schema_unref(x->schema);
}

/* Searches the index through its summary, in a blob that has none of its blocks yet. */
static blob_traffic search_by_block(const indexed *x, const expr *e, size_t offset,
                                    uint64_t *candidates, candidates_kind *kind) {
    blob_traffic traffic = {0};
    blob *source = poisoned_blob_new(buffer_slice(x->index_bytes), offset, &traffic);
    scalar_index index;
    OK(scalar_summary_open(buffer_slice(x->summary), source,
                           slice_of(source->bytes.data + offset, x->index_bytes->size), x->field,
                           x->values->length, ONE_ENTRY_EACH, &index, &test_err));
    OK(search_index(&index, e, 0, candidates, kind, &test_err));
    blob_unref(source);
    return traffic;
}

static int compare_rows(const void *a, const void *b, void *values) {
    return value_compare(values, *(const uint32_t *)a, values, *(const uint32_t *)b);
}

/* Half are sorted, so that their zones differ. */
static indexed random_indexed(uint64_t *state, size_t rows) {
    field f;
    random_types types = {.excluded = TYPE_BIT(TYPE_NULL) | TYPE_BIT(TYPE_DECIMAL256)};
    for (random_field(state, "v", types, &f); f.scale < 0 || f.scale > DECIMAL128_DIGITS;) {
        field_free(&f);
        random_field(state, "v", types, &f);
    }
    array *values = random_array(state, &f, rows), *sorted;
    if (random_below(state, 2)) return index_array(&f, values);
    uint32_t order[MAX_ROWS];
    for (uint32_t i = 0; i < rows; i++) order[i] = i;
    qsort_r(order, rows, sizeof *order, compare_rows, values);
    OK(array_take(&f, values, order, rows, &sorted, &test_err));
    array_unref(values);
    return index_array(&f, sorted);
}

/* In this order, AND is the least, OR the greatest, and NOT is YES minus it. */
enum { NO, UNKNOWN, YES };

typedef struct generator {
    uint64_t *state;
    const indexed *x;
    array *constants; /* The column's rows, then others. */
    bytes text;
    upw_value params[MAX_PARAMS];
    value_text rooms[MAX_PARAMS];
    size_t param_count;
} generator;

static void say(generator *g, const char *text) {
    OK(bytes_format(&g->text, &test_err, "%s", text));
}

/* Writes a parameter, and gives its row among the constants. */
static size_t say_constant(generator *g) {
    size_t row = random_below(g->state, g->constants->length), at = g->param_count++;
    const field *f = g->x->field;
    g->params[at] = value_at(g->constants, row);
    if (g->params[at].kind != UPW_NULL && (type_is_temporal(f->type) || type_is_decimal(f->type)))
        g->params[at] = value_of_text(value_format(f, g->constants, row, &g->rooms[at]));
    say(g, "?");
    return row;
}

/* ORs a comparison into each row's truth. Bits 0 to 2 of `when` stand for <, = and >. */
static void model_comparison(const generator *g, size_t constant, unsigned when, uint8_t *truths) {
    for (size_t i = 0; i < g->x->values->length; i++) {
        int order = value_compare(g->constants, i, g->constants, constant);
        uint8_t truth = when >> (order < 0 ? 0 : order == 0 ? 1 : 2) & 1 ? YES : NO;
        if (array_is_null(g->constants, i) || array_is_null(g->constants, constant))
            truth = UNKNOWN;
        truths[i] = MAX(truths[i], truth);
    }
}

static void generate_test(generator *g, uint8_t *truths) {
    static const char *const operators[] = {"", " < ", " = ", " <= ", " > ", " != ", " >= "};
    size_t rows = g->x->values->length;
    unsigned choice = (unsigned)random_below(g->state, 10);
    memset(truths, NO, MAX_ROWS);
    /* The second is the same column, in a form that no index understands. */
    say(g, random_below(g->state, 8) ? "v" : "COALESCE(v, NULL)");
    if (choice == 0) {
        say(g, " IS NULL");
        for (size_t i = 0; i < rows; i++) truths[i] = array_is_null(g->constants, i) ? YES : NO;
    } else if (choice < COUNT_OF(operators)) {
        say(g, operators[choice]);
        model_comparison(g, say_constant(g), choice, truths);
    } else {
        say(g, " IN (");
        for (size_t left = 1 + random_below(g->state, 14); left; left--) {
            model_comparison(g, say_constant(g), 2, truths);
            say(g, left > 1 ? ", " : ")");
        }
    }
}

static void generate(generator *g, unsigned depth, uint8_t *truths) {
    size_t rows = g->x->values->length;
    enum { TEST, NOT, IS_TRUE, AND, OR } choice = depth ? random_below(g->state, 5) : TEST;
    if (choice == TEST) {
        generate_test(g, truths);
        return;
    }
    uint8_t others[MAX_ROWS] = {0};
    say(g, choice == NOT ? "(NOT " : "(");
    generate(g, depth - 1, truths);
    say(g, choice == IS_TRUE ? " IS TRUE" : choice == AND ? " AND " : choice == OR ? " OR " : "");
    if (choice >= AND) generate(g, depth - 1, others);
    say(g, ")");
    for (size_t i = 0; i < rows; i++) {
        if (choice == NOT) truths[i] = YES - truths[i];
        if (choice == IS_TRUE && truths[i] == UNKNOWN) truths[i] = NO;
        if (choice == AND) truths[i] = MIN(truths[i], others[i]);
        if (choice == OR) truths[i] = MAX(truths[i], others[i]);
    }
}

static void expect_rows(const generator *g, const char *method, const uint64_t *bits,
                        const uint8_t *truths, bool exact) {
    for (size_t i = 0; i < g->x->values->length; i++)
        if (truths[i] == YES ? !bit_get(bits, i) : exact && bit_get(bits, i))
            fail_msg("%s of %s is wrong in row %zu: %s", method, field_type_name(g->x->field).text,
                     i, g->text.data);
}

static void check_scans(const generator *g, const expr *e, const uint8_t *truths) {
    simd_level usual = cpu_level(), levels[] = {SIMD_SCALAR, usual};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        uint64_t passing[MAX_WORDS];
        cpu_force_level(levels[i]);
        OK(expr_filter(e, &g->x->values, g->x->values->length, NULL, passing, &test_err));
        expect_rows(g, "a scan", passing, truths, true);
    }
}

/* Gives how many blocks were skipped. */
static size_t check_zones(const generator *g, const expr *e, const uint8_t *truths) {
    uint64_t blocks = UINT64_MAX, rows[MAX_WORDS];
    OK(prune_zones(&g->x->zones, e, 0, &blocks, &test_err));
    for (size_t i = 0; i < MAX_WORDS; i++) rows[i] = -(blocks >> (i * 64 / ZONE_ROWS) & 1);
    expect_rows(g, "a zone map", rows, truths, false);
    return (size_t)__builtin_popcountll(~blocks);
}

static void every_method_agrees_with_the_model(void **state) {
    (void)state;
    uint64_t random = test_setting("UPWELL_SEED", 1);
    size_t kinds[3] = {0}, skipped = 0;
    for (uint64_t round = test_setting("UPWELL_ROUNDS", 200); round; round--) {
        size_t most = round % 10 == 0 ? MAX_ROWS : round % 10 < 3 ? 4 : 400;
        indexed x = random_indexed(&random, random_below(&random, most));
        generator g = {&random, &x};
        array *parts[] = {x.values, random_array(&random, x.field, 1 + x.values->length / 4)};
        OK(array_concat(x.field, parts, 2, &g.constants, &test_err));
        for (unsigned filter = 0; filter < 16; filter++) {
            uint8_t truths[MAX_ROWS] = {0};
            uint64_t candidates[MAX_WORDS];
            candidates_kind kind;
            expr *e;
            g.text.size = g.param_count = 0;
            generate(&g, filter % 4, truths);
            expr_input input = {(char *)g.text.data, g.params, g.param_count, x.schema};
            OK(expr_compile_filter(&input, &e, &test_err));
            check_scans(&g, e, truths);
            skipped += check_zones(&g, e, truths);
            OK(search_index(&x.index, e, 0, candidates, &kind, &test_err));
            if (kind) expect_rows(&g, "an index", candidates, truths, kind == CANDIDATES_EXACT);
            size_t offset = random_below(&random, BLOB_BLOCK_BYTES);
            assert_in_range(search_by_block(&x, e, offset, candidates, &kind).round_trips, 0, 2);
            if (kind) expect_rows(&g, "blocks", candidates, truths, kind == CANDIDATES_EXACT);
            kinds[kind]++;
            expr_free(e);
        }
        bytes_free(&g.text);
        array_unref(g.constants);
        array_unref(parts[1]);
        indexed_free(&x);
    }
    assert_true(kinds[CANDIDATES_SUPERSET] && kinds[CANDIDATES_EXACT] && skipped);
}

/* Each row holds its number, formatted and read as that type. */
static indexed counting(const char *type, const char *format, int rows) {
    field f;
    builder b;
    array *values;
    OK(field_parse("v", type, &f, &test_err));
    OK(builder_init(&b, &f, &test_err));
    for (int i = 0; i < rows; i++) {
        char *text = mem_format(format, i);
        upw_value value = value_of_text(slice_of_text(text));
        OK(value_append(&b, &value, &test_err));
        mem_free(text);
    }
    OK(builder_finish(&b, &values, &test_err));
    builder_free(&b);
    return index_array(&f, values);
}

static expr *filter_on(const indexed *x, const char *text) {
    expr *e;
    OK(expr_compile_filter(&(expr_input){text, .schema = x->schema}, &e, &test_err));
    return e;
}

static void expect_search(const indexed *x, const char *text, candidates_kind expected_kind,
                          size_t expected_rows, uint64_t expected_blocks) {
    expr *e = filter_on(x, text);
    uint64_t candidates[MAX_WORDS] = {0}, blocks = 0xf;
    candidates_kind kind;
    OK(search_index(&x->index, e, 0, candidates, &kind, &test_err));
    OK(prune_zones(&x->zones, e, 0, &blocks, &test_err));
    assert_int_equal(kind, expected_kind);
    assert_int_equal(bits_count(candidates, 0, MAX_WORDS * 64), expected_rows);
    assert_int_equal(blocks, expected_blocks);
    expr_free(e);
}

static void narrow_filters_use_the_index_and_skip_blocks(void **state) {
    (void)state;
    indexed x = counting("int32", "%d", MAX_ROWS);
    expect_search(&x, "v BETWEEN 4095 AND 4096", CANDIDATES_EXACT, 2, 0x3);
    expect_search(&x, "v IN (0, 12300) AND v % 2 = 1", CANDIDATES_SUPERSET, 2, 0x9);
    expect_search(&x, "v != 7", CANDIDATES_EXACT, MAX_ROWS - 1, 0xf);
    expect_search(&x, "v IS NULL OR v < 0", CANDIDATES_EXACT, 0, 0);
    expect_search(&x, "v >= 8192", CANDIDATES_EXACT, MAX_ROWS - 8192, 0xc);
    expect_search(&x, "v = 1 OR v % 2 = 1", CANDIDATES_ALL, MAX_ROWS, 0xf);
    indexed_free(&x);
}

static void texts_may_share_more_than_a_zone_keeps(void **state) {
    (void)state;
    indexed x = counting("string", "https://example.org/a/longer/path/%05d", MAX_ROWS);
    expect_search(&x, "v = 'https://example.org/a/longer/path/09000'", CANDIDATES_EXACT, 1, 0xf);
    expect_search(&x, "v LIKE 'https://example.org/a/longer/path/001%'", CANDIDATES_EXACT, 100,
                  0xf);
    expect_search(&x, "v > 'https://example.org/b'", CANDIDATES_EXACT, 0, 0);
    indexed_free(&x);
}

/* The values tried are at and just before each fence. */
static void a_lookup_fetches_a_few_blocks_at_once(void **state) {
    (void)state;
    static const char *const types[] = {"int64", "string"};
    static const struct {
        const char *format;
        int rows;
    } filters[] = {{"v = '%05d'", 1},
                   {"v >= '%05d' AND v <= '%05d'", 3},
                   {"v > '%05d' AND v < '%05d'", 1},
                   {"v IN ('%05d', '%05d')", 2}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        indexed x = counting(types[i], "%05d", MAX_ROWS);
        for (int value = 0; value + 2 < MAX_ROWS; value += value % 128 == 0 ? 126 : 1) {
            for (size_t j = 0; j < COUNT_OF(filters); j++) {
                char *text = mem_format(filters[j].format, value, value + 2);
                expr *e = filter_on(&x, text);
                uint64_t found[MAX_WORDS] = {0};
                candidates_kind kind;
                blob_traffic traffic = search_by_block(&x, e, (size_t)value % 4096, found, &kind);
                assert_int_equal(bits_count(found, 0, MAX_ROWS), filters[j].rows);
                assert_int_equal(bits_count(found, (size_t)value, 3), filters[j].rows);
                assert_int_equal(traffic.round_trips, 1);
                assert_in_range(traffic.bytes, 1, 8 * BLOB_BLOCK_BYTES);
                expr_free(e);
                mem_free(text);
            }
        }
        indexed_free(&x);
    }
}

static void a_damaged_summary_never_crashes(void **state) {
    (void)state;
    indexed x = counting("string", "%05d", 1500);
    expr *e = filter_on(&x, "v < '00002' OR v = '00733' OR v > '01490'");
    size_t noticed = 0;
    for (size_t at = 0; at < x.summary->size * 2; at++) {
        uint64_t found[MAX_WORDS];
        scalar_index index;
        candidates_kind kind;
        x.summary->data[at / 2] ^= at % 2 ? 0x80 : 1;
        upw_status rc =
            scalar_summary_open(buffer_slice(x.summary), NULL, buffer_slice(x.index_bytes), x.field,
                                1500, ONE_ENTRY_EACH, &index, &test_err);
        if (rc == UPW_OK) rc = search_index(&index, e, 0, found, &kind, &test_err);
        assert_true(rc == UPW_OK || rc == UPW_CORRUPT);
        noticed += rc == UPW_CORRUPT;
        x.summary->data[at / 2] ^= at % 2 ? 0x80 : 1;
    }
    assert_true(noticed > 0);
    expr_free(e);
    indexed_free(&x);
}

/* Opens and searches a copy of exactly that size, so that a sanitizer sees any overrun. */
static upw_status search_stored(const indexed *x, const expr *e, slice stored, bool is_index) {
    upw_status rc;
    size_t rows = x->values->length;
    slice copy = slice_of(mem_dup(stored.data, stored.size), stored.size);
    uint64_t *bits = mem_zalloc(bit_words(rows), sizeof *bits);
    scalar_index index;
    zone_map zones;
    candidates_kind kind;
    CHECK(copy.data && bits ? UPW_OK : UPW_NO_MEMORY);
    if (is_index) {
        CHECK(scalar_index_open(copy, x->field, rows, ONE_ENTRY_EACH, &index, &test_err));
        rc = search_index(&index, e, 0, bits, &kind, &test_err);
    } else {
        CHECK(zone_map_open(copy, x->field, rows, &zones, &test_err));
        rc = prune_zones(&zones, e, 0, bits, &test_err);
    }
done:
    mem_free(bits);
    mem_free((void *)copy.data);
    return rc;
}

static void damage_each_byte(const indexed *x, const expr *e, buffer *stored, bool is_index) {
    for (size_t at = 0; at < stored->size; at++) {
        FAILS(search_stored(x, e, slice_of(stored->data, at), is_index), UPW_CORRUPT, "");
        for (unsigned bit = 1; bit < 256; bit <<= 1) {
            stored->data[at] ^= bit;
            upw_status rc = search_stored(x, e, buffer_slice(stored), is_index);
            assert_true(rc == UPW_OK || rc == UPW_CORRUPT);
            stored->data[at] ^= bit;
        }
    }
}

static const char *const sample_types[] = {"string", "int16", "decimal(9, 1)"};

static void damaged_bytes_never_crash(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sample_types); i++) {
        indexed x = counting(sample_types[i], "%d", 40);
        expr *e = filter_on(&x, i % 2 ? "v != '7'" : "v < '2' OR v = '33' OR v IS NULL");
        damage_each_byte(&x, e, x.index_bytes, true);
        damage_each_byte(&x, e, x.zone_bytes, false);
        FAILS(scalar_index_open(buffer_slice(x.index_bytes), x.field, 41, ONE_ENTRY_EACH, &x.index,
                                &test_err),
              UPW_CORRUPT, "not one of 41 rows");
        expr_free(e);
        indexed_free(&x);
    }
}

static upw_status open_and_check(const indexed *x, const buffer *stored) {
    indexed again;
    size_t rows = x->values->length;
    if (stored == x->zone_bytes) {
        TRY(zone_map_open(buffer_slice(stored), x->field, rows, &again.zones, &test_err));
        return zone_map_check(&again.zones, x->column, &test_err);
    }
    TRY(scalar_index_open(buffer_slice(stored), x->field, rows, ONE_ENTRY_EACH, &again.index,
                          &test_err));
    return scalar_index_check(&again.index, x->column, &test_err);
}

static void the_checks_notice_any_changed_byte(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sample_types); i++) {
        indexed x = counting(sample_types[i], "%d", 40);
        buffer *both[] = {x.index_bytes, x.zone_bytes};
        for (size_t j = 0; j < COUNT_OF(both); j++)
            for (size_t at = 0; at < both[j]->size; at++) {
                both[j]->data[at] ^= 1;
                FAILS(open_and_check(&x, both[j]), UPW_CORRUPT, "");
                both[j]->data[at] ^= 1;
            }
        indexed_free(&x);
    }
}

static upw_status build_and_search(void *context) {
    const indexed *x = context;
    upw_status rc;
    buffer *index = NULL, *zones = NULL;
    expr *e = NULL;
    expr_input input = {"v NOT IN ('1', '5') AND v < '8'", .schema = x->schema};
    CHECK(expr_compile_filter(&input, &e, &test_err));
    CHECK(scalar_index_build(x->column, ONE_ENTRY_EACH, NULL, NULL, &index, &test_err));
    CHECK(zone_map_build(x->column, &zones, &test_err));
    assert_true(slice_equal(buffer_slice(index), buffer_slice(x->index_bytes)));
    CHECK(search_stored(x, e, buffer_slice(index), true));
    rc = search_stored(x, e, buffer_slice(zones), false);
done:
    buffer_unref(zones);
    buffer_unref(index);
    expr_free(e);
    return rc;
}

static bool refuse_to_go_on(void *context, size_t rows) {
    (void)context, (void)rows;
    return false;
}

static void a_build_may_fail_or_be_cancelled(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(sample_types); i++) {
        indexed x = counting(sample_types[i], "%010d", 200);
        buffer *stored;
        sweep_allocations(build_and_search, &x);
        FAILS(scalar_index_build(x.column, ONE_ENTRY_EACH, NULL,
                                 &(build_control){1, refuse_to_go_on}, &stored, &test_err),
              UPW_CANCELLED, "cancelled");
        indexed_free(&x);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_method_agrees_with_the_model),
        cmocka_unit_test(narrow_filters_use_the_index_and_skip_blocks),
        cmocka_unit_test(texts_may_share_more_than_a_zone_keeps),
        cmocka_unit_test(a_lookup_fetches_a_few_blocks_at_once),
        cmocka_unit_test(a_damaged_summary_never_crashes),
        cmocka_unit_test(damaged_bytes_never_crash),
        cmocka_unit_test(the_checks_notice_any_changed_byte),
        cmocka_unit_test(a_build_may_fail_or_be_cancelled),
    };
    return RUN_TESTS(tests, argc, argv);
}
