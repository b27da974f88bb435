/* The constant layout: every value that is not null is the same, or there is none.
 *
 * A short value lies in the page's description. Any other is the first buffer: a u32 count of Arrow
 * buffers, a u32 size for each, and their bytes. If there are levels, the last two buffers hold
 * those of the whole page, so they are decoded whole, once, and cached. */
#include "arrow/builder.h"
#include "lance/file/decoder.h"
#include "lance/file/levels.h"
#include "lance/file/page.h"
#include "lance/protobuf.h"

typedef struct constant {
    page base;
    layers layers;
    array *value; /* One row, or NULL. */
    codec rep, def;
    bool has_rep, has_def;
    size_t entries;
} constant;

/* A page's levels, in one buffer: with lists the entry at which each row starts, and the end, as
 * u32; then the repetition levels, if any, and the definition levels, if any. */
typedef struct page_levels {
    buffer *owner;
    const uint32_t *row_starts;
    levels all;
} page_levels;

static page_levels levels_within(const constant *c, buffer *owner) {
    const uint32_t *starts = (const uint32_t *)owner->data;
    if (!c->has_rep)
        return (page_levels){owner, NULL, {NULL, (const uint16_t *)starts, c->entries}};
    const uint16_t *rep = (const uint16_t *)(starts + c->base.rows + 1);
    return (page_levels){owner, starts, {rep, c->has_def ? rep + c->entries : NULL, c->entries}};
}

static upw_status find_row_starts(const constant *c, const uint16_t *rep, uint32_t *starts,
                                  upw_error *err) {
    size_t rows = 0;
    for (size_t i = 0; i < c->entries && rows <= c->base.rows; i++) {
        starts[rows] = (uint32_t)i;
        rows += rep[i] == c->layers.max_rep;
    }
    if (rows != c->base.rows)
        return FAIL(err, UPW_CORRUPT, "a page's levels do not match its rows");
    starts[rows] = (uint32_t)c->entries;
    return UPW_OK;
}

static upw_status decode_levels(const constant *c, buffer **out, upw_error *err) {
    const page *p = &c->base;
    decoder d;
    slice block;
    upw_status rc;
    CHECK(decoder_init(&d, unsigned_field(16), err));
    for (unsigned i = 0; i < 2; i++) {
        if (!(i ? c->has_def : c->has_rep)) continue;
        CHECK(page_buffer(p, p->buffer_count - 2 + i, &block, err));
        CHECK(decoder_add_block(&d, i ? &c->def : &c->rep, block, c->entries, err));
    }
    size_t starts_size = c->has_rep ? (p->rows + 1) * 4 : 0;
    CHECK(buffer_new(starts_size + d.items.size, out, err));
    memcpy((*out)->data + starts_size, d.items.data, d.items.size);
    if (c->has_rep)
        rc = find_row_starts(c, (const uint16_t *)d.items.data, (uint32_t *)(*out)->data, err);
    if (rc != UPW_OK) buffer_unref(*out);
done:
    decoder_free(&d);
    return rc;
}

/* Zeroed for a page without levels. */
static upw_status load_levels(const constant *c, page_levels *out, upw_error *err) {
    *out = (page_levels){0};
    if (!c->has_rep && !c->has_def) return UPW_OK;
    cache_key key = {c->base.cache_key, 0};
    buffer *owner = page_cache_find(c->base.cache, key).plain;
    if (!owner) {
        TRY(decode_levels(c, &owner, err));
        page_cache_keep(c->base.cache, key, (cached){.plain = owner});
    }
    *out = levels_within(c, owner);
    return UPW_OK;
}

static upw_status repeat_value(const constant *c, size_t count, array **out, upw_error *err) {
    const field *type = leaf_field(c->base.leaf);
    /* Lance stores a struct without children as if it were null. */
    if (type->type == TYPE_STRUCT && !type->child_count) return array_new(type, count, out, err);
    TRY(check_expansion(count, c->base.leaf->shape.bits / 8, err));
    if (!c->value) return array_nulls(type, count, out, err);
    uint32_t *zeros;
    TRY(NEW(zeros, count, err));
    upw_status rc = array_take(type, c->value, zeros, count, out, err);
    mem_free(zeros);
    return rc;
}

static upw_status read_rows(page *p, size_t start, size_t count, array **out, upw_error *err) {
    const constant *c = (const constant *)p;
    page_levels stored;
    TRY(load_levels(c, &stored, err));
    const uint32_t *starts = stored.row_starts;
    size_t end = start + count, scale = p->leaf->scale;
    levels lv = starts ? levels_range(stored.all, starts[start], starts[end])
                       : levels_range(stored.all, start * scale, end * scale);
    array *values = NULL;
    upw_status rc;
    CHECK(repeat_value(c, levels_count_values(&c->layers, lv), &values, err));
    CHECK(levels_mark_nulls(p->leaf, &c->layers, lv, values, err));
    CHECK(levels_wrap(p->leaf, &c->layers, lv, values, count, out, err));
done:
    array_unref(values);
    buffer_unref(stored.owner);
    return rc;
}

static upw_status span(page *p, size_t start, size_t *count, upw_error *err) {
    const constant *c = (const constant *)p;
    size_t most = rows_per_read(c->value ? array_bytes(c->value) : p->leaf->shape.bits / 8);
    *count = MIN(MAX(most / p->leaf->scale, 1), p->rows - start);
    page_levels stored;
    TRY(load_levels(c, &stored, err));
    const uint32_t *starts = stored.row_starts;
    while (starts && *count > 1 && starts[start + *count] - starts[start] > most) *count /= 2;
    buffer_unref(stored.owner);
    return UPW_OK;
}

static upw_status peek_cell(page *p, size_t row, stored_cell *out, upw_error *err) {
    (void)row, (void)err;
    const constant *c = (const constant *)p;
    if (c->has_def || p->leaf->path->type == TYPE_STRUCT) return UPW_OK;
    if (!c->value)
        out->kind = CELL_NULL;
    else if (c->value->type == TYPE_BOOL)
        out->kind = bit_get(c->value->values, 0) ? CELL_TRUE : CELL_FALSE;
    else
        *out = (stored_cell){CELL_BYTES, array_value(c->value, 0)};
    return UPW_OK;
}

static upw_status describe(page *p, bytes *out, upw_error *err) {
    const constant *c = (const constant *)p;
    TRY(bytes_format(out, err, "constant, %s", c->value ? "one value" : "no value"));
    if (c->has_rep) TRY(codec_describe_as("rep", &c->rep, out, err));
    return c->has_def ? codec_describe_as("def", &c->def, out, err) : UPW_OK;
}

static void destroy(page *p) {
    constant *c = (constant *)p;
    array_unref(c->value);
    codec_free(&c->rep);
    codec_free(&c->def);
    mem_free(c);
}

/* The last of the Arrow buffers, which has the bytes of a value of either kind of width. */
static upw_status stored_value(const page *p, slice *out, upw_error *err) {
    slice stored;
    TRY(page_buffer(p, 0, &stored, err));
    size_t count = stored.size >= 4 ? load_u32(stored.data) : 0;
    uint64_t start = 4 + 4 * count;
    if (count == 1u + (p->leaf->shape.layout == LAYOUT_VARIABLE) && start <= stored.size) {
        if (count == 2) start += load_u32(stored.data + 4);
        size_t size = load_u32(stored.data + 4 * count);
        if (range_fits(start, size, stored.size)) {
            *out = slice_of(stored.data + start, size);
            return UPW_OK;
        }
    }
    return FAIL(err, UPW_CORRUPT, "a constant page's value is malformed");
}

static upw_status keep_value(constant *c, slice value, upw_error *err) {
    const value_shape *shape = &c->base.leaf->shape;
    if (shape->list_depth || (!shape->bits && shape->layout != LAYOUT_VARIABLE))
        return FAIL(err, UPW_UNSUPPORTED, "a constant page of that type is not implemented");
    if (shape->bits && value.size != bit_bytes(shape->bits))
        return FAIL(err, UPW_CORRUPT, "a constant page's value has %zu bytes", value.size);
    builder b;
    TRY(builder_init(&b, shape->item, err));
    upw_status rc = shape->layout == LAYOUT_BITS ? builder_append_bool(&b, value.data[0] & 1, err)
                                                 : builder_append_value(&b, value, err);
    TRY(builder_conclude(&b, rc, &c->value, err));
    return page_check_text(&c->base, c->value, err);
}

/* Sets `*count` to the number of levels in that buffer. */
static upw_status parse_levels(const Pb__Page__Codec *m, extent stored, codec *out, uint64_t *count,
                               upw_error *err) {
    if (m) return codec_parse(m, unsigned_field(16), out, err);
    *out = (codec){.kind = CODEC_FLAT, .bits = 16};
    *count = stored.size / 2;
    return UPW_OK;
}

static upw_status open_levels(constant *c, const Pb__Page__Constant *stored, upw_error *err) {
    const page *p = &c->base;
    uint64_t reps = 0, defs = 0;
    if (p->buffer_count >= 2) {
        const extent *buffers = p->buffers + p->buffer_count - 2;
        reps = stored->rep_count;
        defs = stored->def_count;
        TRY(parse_levels(stored->rep_codec, buffers[0], &c->rep, &reps, err));
        TRY(parse_levels(stored->def_codec, buffers[1], &c->def, &defs, err));
    }
    c->has_rep = reps > 0;
    c->has_def = defs > 0;
    c->entries = MAX(reps, defs);
    bool fits = p->leaf->lists ? reps >= p->rows && reps <= INT32_MAX && (!defs || defs == reps)
                               : !reps && (!defs || defs == p->rows * p->leaf->scale);
    return fits ? UPW_OK : FAIL(err, UPW_CORRUPT, "a page's levels do not match its rows");
}

upw_status constant_open(const page *common, const Pb__Page__Constant *stored, page **out,
                         upw_error *err) {
    static const page_ops ops = {span, read_rows, peek_cell, NULL, describe, destroy};
    constant *c;
    TRY(NEW(c, 1, err));
    c->base = *common;
    c->base.ops = &ops;
    *out = &c->base;
    TRY(layers_init(&c->layers, common->leaf, stored->layers, stored->n_layers, err));
    if (common->buffer_count > 3)
        return FAIL(err, UPW_CORRUPT, "a constant page has %u buffers", common->buffer_count);
    slice value = pb_slice(stored->value);
    bool has_value_buffer = common->buffer_count % 2;
    if (has_value_buffer) TRY(stored_value(common, &value, err));
    if (has_value_buffer || value.size) TRY(keep_value(c, value, err));
    return open_levels(c, stored, err);
}
