/* Building an index: number the vectors, quantise them, sort the distinct ones into lists, and
 * measure the stop rule.
 *
 * Nothing is carried over from earlier indexes. A build costs about as much as copying the rows,
 * and the centre, the code width and the centroids then follow the data as it drifts. */
#include "base/interrupt.h"
#include "base/pages.h"
#include "index/vector/calibrate.h"
#include "index/vector/encode.h"
#include "index/vector/kmeans.h"

enum {
    COARSE_DIMENSION = 65, /* Below this, a fine code fits a cache line. */
    ROWS_PER_THREAD = 2048,
};

/* 4-bit codes are used if their encoder_separation is at least this. */
#define MIN_SEPARATION 3.0f

/* Zeroed is safe to free. */
typedef struct {
    vector_options options;
    vector_space space;
    column *vectors;
    uint32_t first_row, rows;
    build_control control;
    uint32_t count;         /* Of the vectors. */
    VEC(uint32_t) row_map;  /* The row of each id. Empty if ids equal rows. */
    VEC(uint32_t) distinct; /* An entry (lists.h) for the first id of each vector. */
    buffer *result;
    vector_index index; /* A view of `result`. */
} vector_build;

/* Gives the next id to a row. The map is started only when a null row has been skipped. */
static upw_status add_vector(vector_build *b, uint32_t row, upw_error *err) {
    if (row != b->count) {
        for (uint32_t id = (uint32_t)b->row_map.count; id < b->count; id++)
            TRY(VEC_PUSH(b->row_map, id, err));
        TRY(VEC_PUSH(b->row_map, row, err));
    }
    b->count++;
    return UPW_OK;
}

static upw_status assign_ids(vector_build *b, upw_error *err) {
    for (uint32_t row = 0; row < b->rows;) {
        array *run;
        upw_status rc = UPW_OK;
        TRY(interrupt_check(err));
        TRY(column_read(b->vectors, b->first_row + row,
                        MIN(b->rows - row, space_run_rows(&b->space)), &run, err));
        for (size_t i = 0; i < run->length && rc == UPW_OK; i++, row++)
            if (space_row(&b->space, run, i)) rc = add_vector(b, row, err);
        array_unref(run);
        TRY(rc);
    }
    return UPW_OK;
}

/* Makes the result, with room for the most lists that it could have, and fills in the codes. */
static upw_status encode_with(vector_build *b, vector_encoder *e, uint32_t bits, upw_error *err) {
    vector_index *x = &b->index;
    index_header *h = &x->header;
    *h = index_header_for(&b->options, (uint32_t)b->space.dimension, bits, b->count);
    h->omitted_rows = b->rows - b->count;
    h->has_row_map = b->row_map.at != NULL;
    h->list_count = index_lists_for(h, b->count);
    h->list_blocks = blocks_for((uint64_t)LIST_COPIES * b->count) + h->list_count;
    buffer_unref(b->result);
    b->result = NULL;
    TRY(buffer_new(index_size(h), &b->result, err));
    ask_for_huge_pages(b->result->data, b->result->size);
    index_attach(x, b->result->data);
    memset(b->result->data, 0, (size_t)(x->lists.blocks - b->result->data));
    if (b->row_map.at) memcpy(x->rows, b->row_map.at, b->count * sizeof *x->rows);
    TRY(encoder_run(e, x, err));
    return encoder_find_distinct(e, b->distinct.at, &b->distinct.count, err);
}

/* Uses the smallest codes that tell this data's near neighbours apart. */
static upw_status encode_vectors(vector_build *b, vector_encoder *e, upw_error *err) {
    TRY(VEC_RESERVE(b->distinct, b->count, err));
    if (b->space.metric == UPW_METRIC_HAMMING) return encode_with(b, e, BITS_BINARY, err);
    if (b->space.dimension >= COARSE_DIMENSION) {
        float separation;
        TRY(encode_with(b, e, BITS_COARSE, err));
        TRY(encoder_separation(e, b->distinct.at, b->distinct.count, &separation, err));
        if (separation >= MIN_SEPARATION) return UPW_OK;
    }
    return encode_with(b, e, BITS_FINE, err);
}

static upw_status add_lists(vector_build *b, upw_error *err) {
    vector_index *x = &b->index;
    point_set points = {&x->table, b->distinct.at, (uint32_t)b->distinct.count};
    index_reduce_lists(x, index_lists_for(&x->header, points.count));
    if (!x->header.list_count) return build_advance(&b->control, b->rows, err);
    code_table *frame = &x->lists.centroids;
    rotation_init(frame);
    for (size_t i = 0; i < frame->dimension; i++)
        frame->centre[i] = x->table.bits == BITS_BINARY ? 0.5f : x->table.centre[i];
    vector_space space = index_point_space(x);
    TRY(make_lists(&space, &points, &x->lists, &x->groups, &x->rule->reach, &b->control, err));
    x->header.list_blocks = x->lists.block_count;
    TRY(calibrate(x, b->vectors, b->first_row, &points, &b->control, err));
    return build_advance(&b->control, b->rows - points.count, err);
}

upw_status vector_index_build(const vector_options *options, column *vectors, size_t first_row,
                              size_t rows, const build_control *control, buffer **out,
                              upw_error *err) {
    if (first_row + rows > MAX_INDEX_ROWS)
        return FAIL(err, UPW_LIMIT, "a vector index holds at most %d rows", MAX_INDEX_ROWS);
    upw_status rc;
    vector_encoder e = {0};
    vector_build b = {*options, .vectors = vectors, (uint32_t)first_row, (uint32_t)rows, *control};
    CHECK(vector_options_check(&b.options, vectors->field, err));
    CHECK(space_init(&b.space, vectors->field, b.options.metric, err));
    CHECK(assign_ids(&b, err));
    b.control.threads = MIN(MAX(control->threads, 1), b.count / ROWS_PER_THREAD + 1);
    CHECK(encoder_init(&e, &b.space, vectors, b.first_row, b.row_map.at, b.count, &b.control, err));
    CHECK(encode_vectors(&b, &e, err));
    encoder_free(&e);
    CHECK(add_lists(&b, err));
    memcpy(b.result->data, &b.index.header, sizeof b.index.header);
    b.result->size = index_size(&b.index.header);
    *out = b.result;
    b.result = NULL;
done:
    encoder_free(&e);
    buffer_unref(b.result);
    mem_free(b.row_map.at);
    mem_free(b.distinct.at);
    return rc;
}
