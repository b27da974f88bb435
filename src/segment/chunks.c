#include "segment/chunks.h"

#include "arrow/column.h"
#include "arrow/sparse.h"

enum { MERGE_WIDTH = 8, LARGE_BYTES = 256 << 10, FREE_PADDING_BYTES = 64 << 10 };

static upw_status allocate(const schema *s, size_t room, chunks **out, upw_error *err) {
    chunks *c = mem_alloc(1, sizeof *c + room * sizeof(chunk));
    if (!c) return FAIL_MEMORY(err);
    refs_init(&c->refs);
    c->schema = schema_ref(s);
    c->rows = 0;
    c->bytes = c->count = 0;
    *out = c;
    return UPW_OK;
}

upw_status chunks_new(const schema *s, chunks **out, upw_error *err) {
    return allocate(s, 0, out, err);
}

static void push(chunks *c, array *rows, uint32_t merges) {
    chunk added = {rows, c->rows, merges, sparse_bytes(rows, NULL, rows->length)};
    c->at[c->count++] = added;
    c->rows += (uint32_t)rows->length;
    c->bytes += added.bytes;
}

static bool tail_wants_merging(const chunks *c) {
    if (c->count < MERGE_WIDTH) return false;
    for (size_t i = c->count - MERGE_WIDTH; i < c->count; i++)
        if (c->at[i].bytes >= LARGE_BYTES || c->at[i].merges != c->at[c->count - 1].merges)
            return false;
    /* One vector among thousands of deletions would give each of them a vector's room. */
    array *parts[MERGE_WIDTH];
    size_t size = 0;
    for (size_t i = 0; i < MERGE_WIDTH; i++) {
        parts[i] = c->at[c->count - MERGE_WIDTH + i].rows;
        size += c->at[c->count - MERGE_WIDTH + i].bytes;
    }
    return sparse_concat_padding(parts, MERGE_WIDTH) <= MAX(size, FREE_PADDING_BYTES);
}

static upw_status merge_tail(chunks *c, upw_error *err) {
    const chunk *tail = &c->at[c->count - MERGE_WIDTH];
    array *parts[MERGE_WIDTH], *merged;
    for (size_t i = 0; i < MERGE_WIDTH; i++) parts[i] = tail[i].rows;
    TRY(sparse_concat(&c->schema->root, parts, MERGE_WIDTH, &merged, err));
    for (size_t i = 0; i < MERGE_WIDTH; i++) {
        c->bytes -= tail[i].bytes;
        array_unref(parts[i]);
    }
    c->rows = tail->first_row;
    c->count -= MERGE_WIDTH;
    push(c, merged, tail->merges + 1);
    return UPW_OK;
}

upw_status chunks_append(const chunks *to, const array *batch, chunks **out, upw_error *err) {
    if (batch->length >= UINT32_MAX - to->rows)
        return FAIL(err, UPW_LIMIT, "a memtable holds fewer than 2^32 rows");
    chunks *c;
    TRY(allocate(to->schema, to->count + 1, &c, err));
    for (; c->count < to->count; c->count++) {
        c->at[c->count] = to->at[c->count];
        array_ref(c->at[c->count].rows);
    }
    c->rows = to->rows;
    c->bytes = to->bytes;
    array *held;
    upw_status rc = sparse_of(&c->schema->root, batch, &held, err);
    if (rc == UPW_OK) push(c, held, 0);
    while (rc == UPW_OK && tail_wants_merging(c)) rc = merge_tail(c, err);
    if (rc == UPW_OK)
        *out = c;
    else
        chunks_unref(c);
    return rc;
}

chunks *chunks_ref(const chunks *c) {
    if (c) refs_add(&((chunks *)c)->refs);
    return (chunks *)c;
}

void chunks_unref(const chunks *shared) {
    chunks *c = (chunks *)shared;
    if (!c || !refs_drop(&c->refs)) return;
    for (size_t i = 0; i < c->count; i++) array_unref(c->at[i].rows);
    schema_unref(c->schema);
    mem_free(c);
}

typedef struct {
    column base;
    const chunks *list;
    ptrdiff_t position;
} chunk_column;

/* The array that holds a row, and the row's place in it. */
static const array *locate(const column *base, size_t row, size_t *within) {
    const chunk_column *c = (const chunk_column *)base;
    const chunk *at = c->list->at;
    for (size_t count = c->list->count; count > 1;) {
        size_t half = count / 2;
        at += at[half].first_row <= row ? half : 0;
        count -= half;
    }
    *within = row - at->first_row;
    return c->position == ALL_COLUMNS ? at->rows : at->rows->children[c->position];
}

static upw_status read_rows(column *c, size_t start, size_t most, array **out, upw_error *err) {
    size_t within;
    const array *a = locate(c, start, &within);
    if (within || most < a->length)
        return array_slice(a, within, MIN(most, a->length - within), out, err);
    *out = array_ref(a);
    return UPW_OK;
}

static upw_status take_rows(column *c, const uint32_t *rows, size_t count, builder *to,
                            upw_error *err) {
    for (size_t i = 0; i < count;) {
        size_t within, taken = 0;
        const array *a = locate(c, rows[i], &within);
        uint32_t first = rows[i] - (uint32_t)within, run[256];
        while (i < count && taken < COUNT_OF(run) && rows[i] >= first &&
               rows[i] - first < a->length)
            run[taken++] = rows[i++] - first;
        TRY(builder_append_rows(to, a, run, taken, err));
    }
    return UPW_OK;
}

static upw_status peek_row(column *c, uint32_t row, slice *out, upw_error *err) {
    (void)err;
    size_t within;
    const array *a = locate(c, row, &within);
    type_layout layout = layout_of(a->type);
    bool flat = layout == LAYOUT_FIXED || layout == LAYOUT_VARIABLE ||
                (layout == LAYOUT_FIXED_LIST && layout_of(a->children[0]->type) == LAYOUT_FIXED &&
                 !a->children[0]->null_count);
    *out = flat && !array_is_null(a, within) ? array_value(a, within) : slice_of(NULL, 0);
    return UPW_OK;
}

static void destroy_column(column *c) {
    mem_free(c);
}

upw_status chunks_column(const chunks *c, ptrdiff_t position, column **out, upw_error *err) {
    static const column_ops ops = {read_rows, take_rows, peek_row, destroy_column};
    const field *root = &c->schema->root;
    chunk_column *made;
    TRY(ALLOC(made, 1, err));
    *made = (chunk_column){
        {&ops, position == ALL_COLUMNS ? root : &root->children[position], c->rows}, c, position};
    *out = &made->base;
    return UPW_OK;
}
