/* Opens bytes as a vector index, checks it and searches it.
 *
 * Few inputs would have the size that their header calls for, so one that does not open is used as
 * the body of a small index, repeated as needed, with a header made from its first bytes. */
#include "base/hash.h"
#include "index/vector/index.h"
#include "parsers.h"

enum { CHOICES = 10, MAX_DIMENSIONS = 80 };

static void must(upw_status rc) {
    ASSERT(rc == UPW_OK);
}

static column *make_column(const field *f, size_t rows) {
    builder b;
    array *all;
    column *c;
    must(builder_init(&b, f, NULL));
    for (uint64_t seed = 0; rows; rows--) {
        float values[MAX_DIMENSIONS];
        for (int32_t i = 0; i < f->size; i++) values[i] = (float)(random_next(&seed) % 999) / 99;
        must(builder_append_dense(&b, values, 1, NULL));
    }
    must(builder_finish(&b, &all, NULL));
    must(column_of_array(f, all, &c, NULL));
    array_unref(all);
    builder_free(&b);
    return c;
}

static void search(const vector_index *x, column *vectors, uint32_t ef) {
    static const float values[MAX_DIMENSIONS] = {1, 2, 3};
    static const uint8_t bits[MAX_DIMENSIONS] = {1, 2, 3};
    vector_query q = {values, bits, x->header.dimension, (upw_metric)x->header.metric, .ef = ef};
    vector_segment s = {.mask.rows = (uint32_t)vectors->rows, .vectors = vectors, &x, 1};
    top_hits top = {.k = 3};
    must(vector_search(&q, &s, 1, &top, NULL));
    mem_free(top.hits.at);
}

static void exercise(const vector_index *x) {
    field item = {.name = "item",
                  .type = x->header.bits == BITS_BINARY ? TYPE_UINT8 : TYPE_FLOAT32};
    field f = {.name = "v",
               .type = TYPE_FIXED_LIST,
               .size = (int32_t)x->header.dimension,
               .children = &item,
               .child_count = 1};
    uint32_t rows = MIN(vector_index_rows(x), x->header.count + 100);
    column *vectors = make_column(&f, rows);
    upw_status rc = vector_index_check(x, vectors, 0, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_CORRUPT);
    search(x, vectors, 0);
    search(x, vectors, 3);
    column_free(vectors);
}

static buffer *with_header(const uint8_t *choices, slice body) {
    vector_options options = {(upw_metric)(1 + choices[0] % 4), 2 + choices[1] % 4, 8};
    uint32_t bits = choices[2] % 2 ? BITS_COARSE : BITS_FINE;
    if (options.metric == UPW_METRIC_HAMMING) bits = BITS_BINARY;
    index_header h =
        index_header_for(&options, 1 + choices[3] % MAX_DIMENSIONS, bits, 1 + 2 * choices[4]);
    if (choices[8] % 4 == 0) h.format = FORMAT_GRAPH;
    h.list_count = choices[8] % 4 ? MIN(choices[8], h.count) : 0;
    h.list_blocks = choices[9];
    h.entry = choices[5] % h.count;
    h.upper_lists = choices[6];
    h.uncoded_count = choices[7] & 1;
    h.duplicate_count = choices[7] & 2;
    h.has_row_map = choices[7] & 4;
    h.omitted_rows = choices[7] >> 3;
    buffer *b;
    must(buffer_new(index_size(&h), &b, NULL));
    memcpy(b->data, &h, sizeof h);
    for (size_t i = sizeof h; i < b->size; i++) b->data[i] = body.data[i % body.size];
    return b;
}

void fuzz_vector_index(slice input) {
    buffer *stored;
    vector_index *x = NULL;
    must(buffer_copy(input, &stored, NULL));
    if (vector_index_open(stored, 0, &x, NULL) != UPW_OK && input.size > CHOICES) {
        buffer_unref(stored);
        stored = with_header(input.data, slice_of(input.data + CHOICES, input.size - CHOICES));
        must(vector_index_open(stored, 0, &x, NULL));
    }
    if (x && x->header.dimension <= MAX_DIMENSIONS) exercise(x);
    vector_index_unref(x);
    buffer_unref(stored);
}
