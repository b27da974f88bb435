#include "lance/file/stored_column.h"

#include "container.pb-c.h"
#include "lance/protobuf.h"

/* Enough entries that a run of rows seldom spans two pages. */
enum { RUNS_PER_PAGE = 64 };

upw_status stored_column_blame(const stored_column *c, upw_status rc, upw_error *err) {
    if (rc != UPW_NO_MEMORY)
        error_prefix(err, "%s, column \"%s\"", c->file_name, leaf_name(&c->leaf).text);
    return rc;
}

static inline upw_status named(const stored_column *c, upw_status rc, upw_error *err) {
    return LIKELY(rc == UPW_OK) ? rc : stored_column_blame(c, rc, err);
}

/* ---- Opening ---- */

static upw_status unwrap(const Pb__Container__Encoding *e, const char *type_url, slice *out,
                         upw_error *err) {
    const Pb__Any *any = e && e->direct ? e->direct->described : NULL;
    if (!any) return FAIL(err, UPW_CORRUPT, "an encoding is missing");
    if (strcmp(any->type_url, type_url) != 0)
        return FAIL(err, UPW_UNSUPPORTED, "encodings of type \"%s\" are not implemented",
                    any->type_url);
    *out = pb_slice(any->value);
    return UPW_OK;
}

/* How a page is encoded: `array` in version 2.0, and `layout` in later ones. */
typedef struct page_encoding {
    slice packed;
    Pb__V20__Array *array;
    Pb__Page__Layout *layout;
} page_encoding;

/* Pages with as many rows mostly have the same encoding, which is then parsed once. */
typedef struct recent_encodings {
    page_encoding at[4];
    size_t parsed;
} recent_encodings;

static upw_status parse_encoding(pb_pool *pool, file_version version, slice packed,
                                 recent_encodings *recent, page_encoding **out, upw_error *err) {
    for (size_t i = 0; i < MIN(recent->parsed, COUNT_OF(recent->at)); i++)
        if (slice_equal(packed, (*out = &recent->at[i])->packed)) return UPW_OK;
    page_encoding *e = *out = &recent->at[recent->parsed++ % COUNT_OF(recent->at)];
    *e = (page_encoding){packed};
    Pb__Container__Encoding *m;
    slice described;
    TRY(pb_unpack(pool, &pb__container__encoding__descriptor, packed, &m, err));
    if (version == FILE_V2_0) {
        TRY(unwrap(m, PAGE_V20_TYPE_URL, &described, err));
        return pb_unpack(pool, &pb__v20__array__descriptor, described, &e->array, err);
    }
    TRY(unwrap(m, PAGE_TYPE_URL, &described, err));
    return pb_unpack(pool, &pb__page__layout__descriptor, described, &e->layout, err);
}

static upw_status open_layout(const page *common, const Pb__Page__Layout *m, page **out,
                              upw_error *err) {
    if (m->mini_block) return mini_block_open(common, m->mini_block, out, err);
    if (m->full_zip) return full_zip_open(common, m->full_zip, out, err);
    if (m->constant) return constant_open(common, m->constant, out, err);
    return FAIL(err, UPW_UNSUPPORTED, "%s page layout is not implemented",
                m->blob     ? "the blob"
                : m->sparse ? "the sparse"
                            : "its");
}

static upw_status place_page(page *common, const Pb__Container__Page *m, upw_error *err) {
    if (m->n_buffer_offsets != m->n_buffer_sizes || m->n_buffer_sizes > MAX_PAGE_BUFFERS ||
        m->length > UINT32_MAX || m->length % common->leaf->scale)
        return FAIL(err, UPW_CORRUPT, "a page's length or buffers are impossible");
    common->rows = m->length / common->leaf->scale;
    common->cache_key = page_cache_new_key(common->cache);
    common->buffer_count = (unsigned)m->n_buffer_sizes;
    for (size_t i = 0; i < m->n_buffer_sizes; i++) {
        common->buffers[i] = (extent){m->buffer_offsets[i], m->buffer_sizes[i]};
        if (!range_fits(m->buffer_offsets[i], m->buffer_sizes[i], common->file->bytes.size))
            return FAIL(err, UPW_CORRUPT, "a page lies outside the file");
    }
    return UPW_OK;
}

static upw_status open_pages(stored_column *c, const container *file, page_cache *cache,
                             slice stored, pb_pool *pool, upw_error *err) {
    Pb__Container__Column *m;
    slice described;
    TRY(pb_unpack(pool, &pb__container__column__descriptor, stored, &m, err));
    TRY(unwrap(m->encoding, COLUMN_TYPE_URL, &described, err));
    if (!slice_equal(described, PLAIN_COLUMN))
        return FAIL(err, UPW_UNSUPPORTED, "blobs and zone indexes in a column are not implemented");
    TRY(NEW(c->pages, m->n_pages, err));
    TRY(NEW(c->starts, m->n_pages + 1, err));
    uint64_t items = 0;
    recent_encodings recent = {0};
    for (size_t i = 0; i < m->n_pages; i++) {
        if (m->pages[i]->length == 0) continue;
        page common = {
            .file = file->pages, .sealed = file->sealed, .leaf = &c->page_leaf, .cache = cache};
        TRY(place_page(&common, m->pages[i], err));
        for (size_t b = 0; b < m->pages[i]->n_buffer_sizes; b++)
            c->stored_bytes += m->pages[i]->buffer_sizes[b];
        page **out = &c->pages[c->page_count++];
        c->starts[c->page_count] = c->starts[c->page_count - 1] + common.rows;
        page_encoding *e;
        TRY(parse_encoding(pool, file->version, pb_slice(m->pages[i]->encoding), &recent, &e, err));
        TRY(e->array ? page_v20_open(&common, e->array, &items, out, err)
                     : open_layout(&common, e->layout, out, err));
        c->has_coded_cells |= (*out)->has_coded_cells;
    }
    return UPW_OK;
}

static upw_status make_page_lookup(stored_column *c, upw_error *err) {
    size_t rows = c->starts[c->page_count], at = 0;
    while (rows >> c->lookup_shift > RUNS_PER_PAGE * c->page_count) c->lookup_shift++;
    size_t runs = (rows >> c->lookup_shift) + 1;
    TRY(ALLOC(c->page_lookup, runs + 1, err));
    for (size_t run = 0; run <= runs; run++) {
        while (at + 1 < c->page_count && c->starts[at + 1] <= run << c->lookup_shift) at++;
        c->page_lookup[run] = (uint32_t)at;
    }
    return UPW_OK;
}

static upw_status init_leaves(stored_column *c, file_version version, const field *const *path,
                              unsigned depth, upw_error *err) {
    static const field nothing = {.name = "", .type = TYPE_NULL};
    static const field offsets = {
        .name = "", .type = TYPE_LARGE_LIST, .children = (field *)&nothing, .child_count = 1};
    TRY(leaf_init(&c->leaf, path, depth, err));
    if (version != FILE_V2_0) return leaf_init(&c->page_leaf, path, depth, err);
    for (unsigned i = 0; i + 1 < depth; i++)
        if (path[i]->type == TYPE_FIXED_LIST)
            return FAIL(err, UPW_UNSUPPORTED, "version 2.0 has no fixed lists of structs");
    TRY(NEW(c->lists, depth, err));
    const field *last =
        layout_of(path[depth - 1]->type) == LAYOUT_LIST ? &offsets : path[depth - 1];
    return leaf_init(&c->page_leaf, &last, 1, err);
}

upw_status stored_column_open(const container *file, const char *file_name, page_cache *cache,
                              uint32_t index, const field *const *path, unsigned depth,
                              stored_column **out, upw_error *err) {
    stored_column *c;
    TRY(NEW(c, 1, err));
    c->file_name = file_name;
    pb_pool pool = {0};
    slice stored;
    upw_status rc = init_leaves(c, file->version, path, depth, err);
    if (rc == UPW_OK) rc = container_column(file, index, &stored, err);
    if (rc == UPW_OK) rc = open_pages(c, file, cache, stored, &pool, err);
    if (rc == UPW_OK) rc = make_page_lookup(c, err);
    pb_pool_free(&pool);
    if (named(c, rc, err) == UPW_OK)
        *out = c;
    else
        stored_column_free(c);
    return rc;
}

void stored_column_free(stored_column *c) {
    if (!c) return;
    for (size_t i = 0; i < c->page_count; i++)
        if (c->pages[i]) c->pages[i]->ops->destroy(c->pages[i]);
    mem_free(c->pages);
    mem_free(c->starts);
    mem_free(c->page_lookup);
    mem_free(c->lists);
    leaf_free(&c->leaf);
    leaf_free(&c->page_leaf);
    mem_free(c);
}

/* ---- The pages ---- */

static size_t page_rows(const stored_column *c) {
    return c->starts[c->page_count];
}

static upw_status span_pages(const stored_column *c, size_t start, size_t *count, upw_error *err) {
    page *p = stored_column_page(c, &start);
    size_t span;
    TRY(p->ops->span(p, start, &span, err));
    *count = MIN(*count, span);
    return UPW_OK;
}

static upw_status read_page(const stored_column *c, size_t start, size_t count, array **out,
                            upw_error *err) {
    page *p = stored_column_page(c, &start);
    return p->ops->read(p, start, count, out, err);
}

/* ---- Version 2.0, where each list on the path is a column of its own ---- */

/* The column whose rows are those of the field at that depth. */
static const stored_column *column_at(const stored_column *c, unsigned depth) {
    for (; c->lists && depth + 1 < c->leaf.depth; depth++)
        if (c->lists[depth]) return c->lists[depth];
    return c;
}

static upw_status read_v20(const stored_column *c, unsigned depth, size_t start, size_t count,
                           array **out, upw_error *err);

/* Any number of rows of the field at that depth. */
static upw_status read_items(const stored_column *c, unsigned depth, size_t start, size_t count,
                             array **out, upw_error *err) {
    const stored_column *own = column_at(c, depth);
    if (!range_fits(start, count, page_rows(own)))
        return FAIL(err, UPW_CORRUPT, "a list has more items than are stored");
    builder b;
    TRY(builder_init(&b, &c->leaf.path[depth], err));
    upw_status rc = UPW_OK;
    while (b.length < count) {
        size_t now = count - b.length;
        array *part;
        CHECK(span_pages(own, start + b.length, &now, err));
        CHECK(read_v20(c, depth, start + b.length, now, &part, err));
        if (now == count) {
            builder_free(&b);
            *out = part;
            return UPW_OK;
        }
        rc = builder_append_range(&b, part, 0, now, err);
        array_unref(part);
        CHECK(rc);
    }
done:
    return builder_conclude(&b, rc, out, err);
}

static upw_status fill_list(const stored_column *c, unsigned depth, size_t start, array *list,
                            upw_error *err) {
    array *stored;
    TRY(read_page(c->lists[depth], start, list->length, &stored, err));
    size_t first = array_offset(stored, 0), items = array_offset(stored, list->length) - first;
    upw_status rc;
    CHECK(check_expansion(items, c->leaf.shape.bits / 8, err));
    CHECK(array_set_validity(list, stored->validity, 0, stored->owners[OWNER_VALIDITY], err));
    CHECK(list_rebase_offsets(stored, list, err));
    CHECK(read_items(c, depth + 1, first, items, list->children, err));
done:
    array_unref(stored);
    return rc;
}

/* At most the span of column_at(c, depth). */
static upw_status read_v20(const stored_column *c, unsigned depth, size_t start, size_t count,
                           array **out, upw_error *err) {
    if (depth + 1 == c->leaf.depth) return read_page(c, start, count, out, err);
    array *a;
    TRY(array_new(&c->leaf.path[depth], count, &a, err));
    upw_status rc = c->lists[depth] ? fill_list(c, depth, start, a, err)
                                    : read_v20(c, depth + 1, start, count, a->children, err);
    if (rc == UPW_OK)
        *out = a;
    else
        array_unref(a);
    return rc;
}

/* ---- Rows ---- */

size_t stored_column_rows(const stored_column *c) {
    return page_rows(column_at(c, 0));
}

upw_status stored_column_span(const stored_column *c, size_t start, size_t *count, upw_error *err) {
    return named(c, span_pages(column_at(c, 0), start, count, err), err);
}

upw_status stored_column_read(const stored_column *c, size_t start, size_t count, array **out,
                              upw_error *err) {
    return named(
        c, c->lists ? read_v20(c, 0, start, count, out, err) : read_page(c, start, count, out, err),
        err);
}

upw_status stored_column_peek(const stored_column *c, uint32_t row, slice *out, upw_error *err) {
    size_t within = row;
    page *p = stored_column_page(c, &within);
    stored_cell found = {CELL_ENCODED};
    TRY(named(c, p->ops->peek_cell(p, within, &found, err), err));
    *out = found.kind == CELL_BYTES ? found.bytes : (slice){0};
    return UPW_OK;
}

static upw_status peek_in_place(cell_search *s, upw_error *err) {
    s->step = NULL;
    TRY(s->page->ops->peek_cell(s->page, s->row, &s->found, err));
    if (s->found.kind == CELL_BYTES) cell_prefetch(s->found.bytes);
    return UPW_OK;
}

upw_status stored_column_seek(const stored_column *c, size_t row, cell_search *s, upw_error *err) {
    page *p = s->page = stored_column_page(c, &row);
    s->column = c;
    s->found.kind = CELL_ENCODED;
    s->symbols = NULL;
    if (p->has_coded_cells) return named(c, p->ops->seek_cell(p, row, s, err), err);
    s->row = (uint32_t)row;
    s->step = peek_in_place;
    /* Finding any other value means waiting for its level or its offsets. */
    return p->dense_bytes ? named(c, peek_in_place(s, err), err) : UPW_OK;
}

upw_status stored_column_read_around(const stored_column *c, size_t row, size_t *first, array **out,
                                     upw_error *err) {
    *first = row;
    if (c->lists) return named(c, read_v20(c, 0, row, 1, out, err), err);
    page *p = stored_column_page(c, &row);
    size_t within = row;
    upw_status rc = p->ops->read_around ? p->ops->read_around(p, row, &within, out, err)
                                        : p->ops->read(p, row, 1, out, err);
    *first -= row - within;
    return named(c, rc, err);
}

upw_status stored_column_select(const stored_column *c, const value_test *t, size_t start,
                                size_t count, uint64_t *words, test_outcome *outcome,
                                upw_error *err) {
    *outcome = ROWS_DECIDED;
    for (row_bits rows = {.words = words}; rows.first_bit < count; rows.first_bit += rows.count) {
        test_outcome of_page = ROWS_UNTESTED;
        rows.start = start + rows.first_bit;
        page *p = stored_column_page(c, &rows.start);
        rows.count = MIN(count - rows.first_bit, p->rows - rows.start);
        if (p->ops->select) TRY(named(c, p->ops->select(p, t, rows, &of_page, err), err));
        *outcome = MIN(*outcome, of_page);
    }
    return UPW_OK;
}

upw_status stored_column_list_pages(const stored_column *c, blob_ranges *list, upw_error *err) {
    for (unsigned depth = 0; c->lists && depth + 1 < c->leaf.depth; depth++)
        if (c->lists[depth]) TRY(stored_column_list_pages(c->lists[depth], list, err));
    for (size_t i = 0; i < c->page_count; i++) {
        const page *p = c->pages[i];
        for (const extent *e = p->buffers; e < p->buffers + p->buffer_count; e++)
            TRY(VEC_PUSH(*list, ((blob_range){p->file, e->offset, e->size}), err));
    }
    return UPW_OK;
}

upw_status stored_column_describe(const stored_column *c, bytes *out, upw_error *err) {
    for (size_t i = 0; i < c->page_count; i++) {
        page *p = c->pages[i];
        size_t size = 0;
        for (unsigned b = 0; b < p->buffer_count; b++) size += p->buffers[b].size;
        TRY(bytes_format(out, err, "    page %zu: %zu rows, %zu bytes, ", i, p->rows, size));
        TRY(p->ops->describe(p, out, err));
        TRY(bytes_format(out, err, "\n"));
    }
    return UPW_OK;
}
