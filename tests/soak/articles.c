#include "articles.h"

#include <stdio.h>
#include <stdlib.h>

#include "gauges.h"
#include "support/vectors.h"

enum { ID, REVISION, PRICE, BODY, EMB };
enum { VOCABULARY_BITS = 17, WORD_BYTES = 8, MAX_WORDS = 256, SAMPLE_ROWS = 256 };

const char *const question_names[QUESTIONS] = {"key", "vector", "text", "filter"};

typedef struct article {
    int64_t price;
    char body[MAX_WORDS * WORD_BYTES];
    float emb[MAX_DIMENSION];
} article;

/* Each doubling of a word's rank halves its frequency, as in Zipf's law. */
static char *append_word(char *to, unsigned rank_bits, uint64_t *seed) {
    uint64_t rank = (UINT64_C(1) << rank_bits) + random_below(seed, UINT64_C(1) << rank_bits);
    *to++ = 'w';
    for (; rank; rank /= 16) *to++ = "bcdfghjklmnpqrtv"[rank % 16];
    *to++ = ' ';
    *to = 0;
    return to;
}

static void invent(const articles *a, uint64_t id, uint64_t revision, article *out) {
    uint64_t seed = hash_u64(id << 24 | revision);
    out->price = (int64_t)random_below(&seed, PRICES);
    char *end = out->body;
    for (size_t i = 0; i < a->words; i++)
        end = append_word(end, (unsigned)random_below(&seed, VOCABULARY_BITS), &seed);
    random_embedding(&seed, out->emb, a->dimension);
}

static upw_batch *next_revisions(const articles *a, uint64_t first, uint64_t step, size_t count) {
    upw_builder *rows;
    OK(upw_builder_new(a->schema, &rows, &test_err));
    for (size_t i = 0; i < count; i++) {
        uint64_t id = (first + i * step) % a->count, revision = a->revisions[id] + 1;
        article one;
        invent(a, id, revision, &one);
        upw_value values[] = {upw_int((int64_t)id), upw_int((int64_t)revision), upw_int(one.price),
                              upw_text(one.body)};
        for (size_t c = 0; c < COUNT_OF(values); c++)
            OK(upw_builder_append(upw_builder_child(rows, c), values[c], &test_err));
        OK(upw_builder_append_floats(upw_builder_child(rows, EMB), one.emb, a->dimension,
                                     &test_err));
        OK(upw_builder_end(rows, &test_err));
    }
    upw_batch *batch;
    OK(upw_builder_finish(rows, &batch, &test_err));
    upw_builder_free(rows);
    return batch;
}

void articles_init(articles *a, size_t dimension, size_t words, uint64_t size) {
    assert_true(dimension <= MAX_DIMENSION && words <= MAX_WORDS);
    *a = (articles){dimension, words, SAMPLE_ROWS, calloc(SAMPLE_ROWS, sizeof *a->revisions)};
    char columns[128];
    snprintf(columns, sizeof columns,
             "id int64, revision int64, price int32, body string, emb vector(%zu)", dimension);
    OK(upw_schema_parse(columns, &a->schema, &test_err));
    upw_batch *sample = next_revisions(a, 0, 1, SAMPLE_ROWS);
    a->count = size / (upw_batch_bytes(sample) / SAMPLE_ROWS - 1) + 1;
    upw_batch_free(sample);
    free(a->revisions);
    assert_non_null(a->revisions = calloc(a->count, sizeof *a->revisions));
}

void articles_free(articles *a) {
    free(a->revisions);
    upw_schema_free(a->schema);
}

upw_table *articles_create(const articles *a, const char *path, const upw_open_options *options) {
    upw_status dropped = upw_drop_table(path, NULL, &test_err);
    if (dropped != UPW_NOT_FOUND) OK(dropped);
    upw_create_options keyed = {sizeof keyed, &(const char *){"id"}, 1};
    upw_table *t;
    OK(upw_create(path, a->schema, &keyed, options, &t, &test_err));
    return t;
}

void articles_index(upw_table *t, upw_index_type type) {
    const char *name = type == UPW_INDEX_VECTOR ? "emb" : type == UPW_INDEX_TEXT ? "body" : "price";
    OK(upw_create_index(t, &(upw_index){sizeof(upw_index), type, name}, &test_err));
}

uint64_t articles_write(articles *a, upw_table *t, uint64_t first, uint64_t step, size_t count) {
    upw_batch *batch = next_revisions(a, first, step, count);
    OK(upw_upsert(t, batch, NULL, NULL, &test_err));
    for (size_t i = 0; i < count; i++)
        a->revisions[(first + i * step) % a->count] =
            (uint32_t)upw_array_value(upw_batch_column(batch, REVISION), i).as.integer;
    uint64_t size = upw_batch_bytes(batch);
    upw_batch_free(batch);
    return size;
}

/* ---- Reading ---- */

static int64_t integer_at(const upw_batch *rows, size_t position, size_t row) {
    return upw_array_value(upw_batch_column(rows, position), row).as.integer;
}

static void check_rows(const articles *a, const upw_batch *rows, size_t count) {
    assert_non_null(rows);
    assert_int_equal(upw_batch_rows(rows), count);
    for (size_t i = 0; i < count; i++) {
        article wanted;
        invent(a, (uint64_t)integer_at(rows, ID, i), (uint64_t)integer_at(rows, REVISION, i),
               &wanted);
        upw_value body = upw_array_value(upw_batch_column(rows, BODY), i);
        assert_int_equal(integer_at(rows, PRICE, i), wanted.price);
        assert_int_equal(body.as.bytes.size, strlen(wanted.body));
        assert_memory_equal(body.as.bytes.data, wanted.body, body.as.bytes.size);
        assert_memory_equal(upw_array_floats(upw_batch_column(rows, EMB), i), wanted.emb,
                            a->dimension * sizeof(float));
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(integer_at(rows, ID, i), integer_at(rows, ID, j));
    }
}

static upw_batch *run(upw_table *t, upw_query query) {
    upw_cursor *cursor;
    upw_batch *rows;
    query.struct_size = sizeof query;
    OK(upw_run(t, &query, &cursor, &test_err));
    OK(upw_cursor_collect(cursor, &rows, &test_err));
    upw_cursor_free(cursor);
    return rows;
}

static upw_batch *look_up(const articles *a, upw_table *t, uint64_t *seed) {
    upw_value id = upw_int((int64_t)random_below(seed, a->count));
    int64_t acknowledged = a->revisions[id.as.integer];
    upw_batch *row;
    OK(upw_get(t, &id, 1, NULL, &row, NULL, &test_err));
    assert_non_null(row);
    assert_int_equal(integer_at(row, ID, 0), id.as.integer);
    assert_true(integer_at(row, REVISION, 0) >= acknowledged);
    return row;
}

static upw_batch *nearest(const articles *a, upw_table *t, bool exact, uint64_t seed) {
    float vector[MAX_DIMENSION];
    random_embedding(&seed, vector, a->dimension);
    upw_vector_search near = {sizeof near, .vectors = vector, .dimension = a->dimension,
                              .exact = exact};
    return run(t, (upw_query){.near = &near, .limit = HITS});
}

static upw_batch *best_matches(upw_table *t, uint64_t *seed) {
    char words[3 * WORD_BYTES];
    append_word(append_word(words, 6, seed), 10, seed);
    upw_text_search text = {sizeof text, words};
    return run(t, (upw_query){.text = &text, .limit = HITS});
}

static upw_batch *first_at_a_price(upw_table *t, uint64_t *seed) {
    upw_value lowest = upw_int((int64_t)random_below(seed, PRICES - 10));
    upw_batch *rows = run(t, (upw_query){.where = "price >= $1 AND price < $1 + 10",
                                         .parameters = &lowest,
                                         .parameter_count = 1,
                                         .order_by = &(upw_order){"id"},
                                         .order_by_count = 1,
                                         .limit = HITS});
    for (size_t i = 0; i < upw_batch_rows(rows); i++)
        assert_in_range(integer_at(rows, PRICE, i), lowest.as.integer, lowest.as.integer + 9);
    return rows;
}

latency articles_ask(const articles *a, upw_table *t, question q, uint64_t *seed) {
    latency before = {seconds_now(), thread_seconds()};
    upw_batch *rows = q == BY_KEY      ? look_up(a, t, seed)
                      : q == BY_VECTOR ? nearest(a, t, false, random_next(seed))
                      : q == BY_WORDS  ? best_matches(t, seed)
                                       : first_at_a_price(t, seed);
    latency taken = {seconds_now() - before.elapsed, thread_seconds() - before.on_cpu};
    check_rows(a, rows, q == BY_KEY ? 1 : HITS);
    upw_batch_free(rows);
    return taken;
}

double articles_recall(const articles *a, upw_table *t, size_t queries) {
    size_t found = 0;
    for (uint64_t q = 0; q < queries; q++) {
        upw_batch *truth = nearest(a, t, true, q), *hits = nearest(a, t, false, q);
        check_rows(a, truth, HITS);
        check_rows(a, hits, HITS);
        for (size_t i = 0; i < (size_t)HITS * HITS; i++)
            found += integer_at(truth, ID, i / HITS) == integer_at(hits, ID, i % HITS);
        upw_batch_free(truth);
        upw_batch_free(hits);
    }
    return (double)found / (double)(queries * HITS);
}

void articles_check_all(const articles *a, upw_table *t) {
    upw_query query = {sizeof query, .select = (const char *[]){"id", "revision"},
                       .select_count = 2, .order_by = &(upw_order){"id"}, .order_by_count = 1};
    upw_cursor *cursor;
    OK(upw_run(t, &query, &cursor, &test_err));
    size_t id = 0;
    for (;;) {
        upw_batch *rows;
        OK(upw_cursor_next(cursor, &rows, &test_err));
        if (!rows) break;
        for (size_t i = 0; i < upw_batch_rows(rows); i++, id++) {
            assert_true(id < a->count);
            assert_int_equal(integer_at(rows, ID, i), id);
            assert_int_equal(integer_at(rows, REVISION, i), a->revisions[id]);
        }
        upw_batch_free(rows);
    }
    assert_int_equal(id, a->count);
    upw_cursor_free(cursor);
}
