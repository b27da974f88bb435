/* Reads pages of version 2.0 (page_v20.h). A compressed buffer is cached whole, under its index. */
#include "lance/file/page_v20.h"

#include "arrow/builder.h"
#include "lance/file/decoder.h"

enum { DICTIONARY_PART = MAX_PAGE_BUFFERS };

static upw_status inflate_buffer(const page *p, buffer_v20 b, buffer **out, upw_error *err) {
    cache_key key = {p->cache_key, b.index};
    *out = page_cache_find(p->cache, key).plain;
    if (*out) return UPW_OK;
    slice data;
    TRY(page_buffer(p, b.index, &data, err));
    inflater in = {0};
    upw_status rc = inflater_run(&in, b.scheme, &data, err);
    if (rc == UPW_OK) {
        *out = bytes_finish(&in.plain);
        page_cache_keep(p->cache, key, (cached){.plain = *out});
    }
    inflater_free(&in);
    return rc;
}

/* Part of a buffer, and a reference to what keeps it alive. */
typedef struct held {
    slice bytes;
    buffer *owner;
} held;

static upw_status hold(const page *p, buffer_v20 b, uint64_t offset, uint64_t size, held *out,
                       upw_error *err) {
    if (!b.scheme) {
        TRY(page_bytes(p, b.index, offset, size, &out->bytes, err));
        out->owner = buffer_ref(&p->file->bytes);
        return UPW_OK;
    }
    buffer *plain;
    TRY(inflate_buffer(p, b, &plain, err));
    if (!range_fits(offset, size, plain->size)) {
        buffer_unref(plain);
        return FAIL(err, UPW_CORRUPT, "a page points outside its buffer");
    }
    *out = (held){slice_of(plain->data + offset, size), plain};
    return UPW_OK;
}

static upw_status hold_bits(const page *p, buffer_v20 b, size_t first, size_t count, held *out,
                            upw_error *err) {
    return hold(p, b, first / 8, bit_bytes(first % 8 + count), out, err);
}

/* On failure `*out` is left for the caller to release. */
static upw_status read_fixed(const page *p, const array_v20 *a, const field *f, int depth,
                             size_t start, size_t count, array **out, upw_error *err) {
    if (depth == a->null_depth) return array_nulls(f, count, out, err);
    held h;
    if (f->type == TYPE_FIXED_LIST) {
        TRY(array_new(f, count, out, err));
        size_t size = (*out)->width;
        TRY(read_fixed(p, a, f->children, depth + 1, start * size, count * size, (*out)->children,
                       err));
    } else {
        size_t bits = f->type == TYPE_BOOL ? 1 : (size_t)field_width(f) * 8;
        TRY(hold_bits(p, a->values, start * bits, count * bits, &h, err));
        upw_status rc =
            values_in_place(f, count, h.bytes.data, start * bits % 8, h.owner, out, err);
        buffer_unref(h.owner);
        TRY(rc);
    }
    if (!a->validity[depth].present) return UPW_OK;
    TRY(hold_bits(p, a->validity[depth], start, count, &h, err));
    upw_status rc = array_set_validity(*out, h.bytes.data, start % 8, h.owner, err);
    buffer_unref(h.owner);
    return rc;
}

static inline uint64_t true_end(const array_v20 *a, uint64_t stored) {
    return stored >= a->null_shift ? stored - a->null_shift : stored;
}

/* Rows as `count` + 1 offsets of 64 bits, which are not yet checked, and a validity bitmap. */
typedef struct bounds {
    buffer *offsets, *validity;
} bounds;

static upw_status read_bounds(const page *p, const array_v20 *a, size_t start, size_t count,
                              bounds *out, upw_error *err) {
    TRY(buffer_new((count + 1) * 8, &out->offsets, err));
    TRY(buffer_new(bit_bytes(count), &out->validity, err));
    held h;
    size_t before = start > 0;
    TRY(hold(p, a->ends, (start - before) * 8, (count + before) * 8, &h, err));
    uint64_t *offsets = (uint64_t *)out->offsets->data;
    offsets[0] = before ? true_end(a, load_u64(h.bytes.data)) : 0;
    for (size_t i = 0; i < count; i += 8) {
        unsigned valid = 0;
        for (size_t k = 0; k < MIN(count - i, 8); k++) {
            uint64_t stored = load_u64(h.bytes.data + (before + i + k) * 8);
            offsets[i + k + 1] = true_end(a, stored);
            valid |= (unsigned)(stored < a->null_shift) << k;
        }
        out->validity->data[i / 8] = (uint8_t)valid;
    }
    buffer_unref(h.owner);
    return UPW_OK;
}

static upw_status make_strings(const page *p, const array_v20 *a, uint64_t *offsets, size_t count,
                               array **out, upw_error *err) {
    uint64_t first = offsets[0];
    held h;
    TRY(hold(p, a->values, first, offsets[count] - first, &h, err));
    for (size_t i = 0; i <= count; i++) offsets[i] -= first;
    decoder d;
    upw_status rc;
    CHECK(decoder_init(&d, a->field, err));
    CHECK(decoder_add_strings(&d, a->symbols, (const uint8_t *)offsets, 8, count, h.bytes, err));
    CHECK(decoder_finish(&d, out, err));
done:
    decoder_free(&d);
    buffer_unref(h.owner);
    return rc;
}

static upw_status make_lists(const page_v20 *v, buffer *offsets, size_t count, array **out,
                             upw_error *err) {
    if (!offsets_rise(offsets->data, 8, count, v->item_count))
        return FAIL(err, UPW_CORRUPT, "a list lies outside its page's items");
    for (size_t i = 0; i <= count; i++) ((uint64_t *)offsets->data)[i] += v->first_item;
    TRY(array_new(v->rows.field, count, out, err));
    (*out)->offsets = offsets->data;
    (*out)->owners[OWNER_OFFSETS] = buffer_ref(offsets);
    return array_new(v->rows.field->children, v->first_item + v->item_count, (*out)->children, err);
}

static upw_status read_bounded(const page_v20 *v, const array_v20 *a, size_t start, size_t count,
                               array **out, upw_error *err) {
    bounds b = {0};
    upw_status rc;
    CHECK(read_bounds(&v->base, a, start, count, &b, err));
    if (a->values.present)
        CHECK(make_strings(&v->base, a, (uint64_t *)b.offsets->data, count, out, err));
    else
        CHECK(make_lists(v, b.offsets, count, out, err));
    CHECK(array_set_validity(*out, b.validity->data, 0, b.validity, err));
    CHECK(page_check_text(&v->base, *out, err));
done:
    buffer_unref(b.offsets);
    buffer_unref(b.validity);
    return rc;
}

static upw_status read_array(const page_v20 *v, const array_v20 *a, size_t start, size_t count,
                             array **out, upw_error *err) {
    array *rows = NULL;
    upw_status rc = a->ends.present
                        ? read_bounded(v, a, start, count, &rows, err)
                        : read_fixed(&v->base, a, a->field, 0, start, count, &rows, err);
    if (rc == UPW_OK)
        *out = rows;
    else
        array_unref(rows);
    return rc;
}

/* Where Lance chose a dictionary for plain strings, index 0 is null and the entries follow. */
static upw_status decode_dictionary(page *p, uint64_t part, array **out, upw_error *err) {
    (void)part;
    const page_v20 *v = (const page_v20 *)p;
    const field *f = p->leaf->path;
    if (v->dictionary.ends.present &&
        v->dictionary_size > p->buffers[v->dictionary.ends.index].size)
        return FAIL(err, UPW_CORRUPT, "a dictionary does not fit its buffer");
    array *parts[2] = {0};
    upw_status rc;
    CHECK(array_nulls(f, f->dictionary_index == TYPE_NULL, &parts[0], err));
    CHECK(read_array(v, &v->dictionary, 0, v->dictionary_size, &parts[1], err));
    CHECK(array_concat(f, parts, 2, out, err));
done:
    array_unref(parts[0]);
    array_unref(parts[1]);
    return rc;
}

static upw_status load_dictionary(page *p, array **out, upw_error *err) {
    return page_cached_rows(p, DICTIONARY_PART, p->leaf->path, decode_dictionary, out, err);
}

static upw_status read_packed(const page_v20 *v, size_t start, size_t count, array **out,
                              upw_error *err) {
    size_t size = v->packed.value_bytes;
    slice stored;
    TRY(page_bytes(&v->base, v->rows.values.index, start * size, count * size, &stored, err));
    decoder d;
    upw_status rc;
    CHECK(decoder_init(&d, v->rows.field, err));
    CHECK(decoder_add_chunk(&d, &v->packed, &stored, count, err));
    CHECK(decoder_finish(&d, out, err));
done:
    decoder_free(&d);
    return rc;
}

static upw_status read_rows(page *p, size_t start, size_t count, array **out, upw_error *err) {
    const page_v20 *v = (const page_v20 *)p;
    if (v->packed.kind) return read_packed(v, start, count, out, err);
    if (v->rows.field->type == TYPE_STRUCT) return array_new(v->rows.field, count, out, err);
    if (!v->dictionary.field) return read_array(v, &v->rows, start, count, out, err);
    array *dictionary = NULL, *indices = NULL;
    upw_status rc;
    CHECK(load_dictionary(p, &dictionary, err));
    CHECK(read_array(v, &v->rows, start, count, &indices, err));
    CHECK(dictionary_expand(p->leaf->path, dictionary, indices, out, err));
done:
    array_unref(dictionary);
    array_unref(indices);
    return rc;
}

static upw_status span(page *p, size_t start, size_t *count, upw_error *err) {
    const page_v20 *v = (const page_v20 *)p;
    size_t row_bytes = v->packed.kind ? v->packed.value_bytes : p->leaf->shape.bits / 8;
    *count = p->rows - start;
    if (v->dictionary.field) {
        array *dictionary;
        TRY(load_dictionary(p, &dictionary, err));
        row_bytes = array_bytes(dictionary) / MAX(dictionary->length, 1);
        array_unref(dictionary);
    } else if (v->rows.ends.present) {
        /* The number that a null adds to its end is about the page's total of bytes or items. */
        row_bytes = v->rows.null_shift / p->rows;
    } else if (!v->packed.kind && v->rows.null_depth < 0) {
        return UPW_OK;
    }
    *count = MIN(*count, rows_per_read(row_bytes));
    return UPW_OK;
}

static upw_status peek_string(const page *p, const array_v20 *a, size_t row, stored_cell *out,
                              upw_error *err) {
    size_t before = row > 0;
    slice s;
    TRY(page_bytes(p, a->ends.index, (row - before) * 8, (before + 1) * 8, &s, err));
    uint64_t start = before ? true_end(a, load_u64(s.data)) : 0,
             end = load_u64(s.data + before * 8);
    if (end >= a->null_shift) {
        out->kind = CELL_NULL;
        return UPW_OK;
    }
    TRY(page_bytes(p, a->values.index, start, end - start, &s, err));
    return page_make_cell(p, s, out, err);
}

static upw_status peek_cell(page *p, size_t row, stored_cell *out, upw_error *err) {
    const page_v20 *v = (const page_v20 *)p;
    const array_v20 *a = &v->rows;
    const value_shape *shape = &p->leaf->shape;
    if (a->null_depth == 0) out->kind = CELL_NULL;
    if (!a->values.present || v->dictionary.field || v->packed.kind || a->symbols ||
        a->values.scheme || a->ends.scheme || a->validity[0].scheme || a->validity[1].present ||
        shape->list_depth > (shape->layout == LAYOUT_FIXED))
        return UPW_OK;
    if (a->ends.present) return peek_string(p, a, row, out, err);
    slice s;
    if (a->validity[0].present) {
        TRY(page_bytes(p, a->validity[0].index, row / 8, 1, &s, err));
        if (!bit_get(s.data, row % 8)) {
            out->kind = CELL_NULL;
            return UPW_OK;
        }
    }
    TRY(page_bytes(p, a->values.index, row * shape->bits / 8, bit_bytes(shape->bits), &s, err));
    *out = (stored_cell){CELL_BYTES, s};
    if (shape->layout == LAYOUT_BITS) out->kind = bit_get(s.data, row % 8) ? CELL_TRUE : CELL_FALSE;
    return UPW_OK;
}

static upw_status describe_array(const array_v20 *a, bytes *out, upw_error *err) {
    const char *name = !a->ends.present ? "flat" : a->values.present ? "binary" : "list";
    if (a->field->type == TYPE_STRUCT) name = a->values.present ? "packed-struct" : "struct";
    return bytes_format(out, err, "%s%s%s%s", a->validity[0].present ? "nullable " : "",
                        compression_prefix(a->values.scheme), a->symbols ? "fsst " : "",
                        a->null_depth == 0 ? "all-null" : name);
}

static upw_status describe(page *p, bytes *out, upw_error *err) {
    const page_v20 *v = (const page_v20 *)p;
    TRY(describe_array(&v->rows, out, err));
    if (!v->dictionary.field) return UPW_OK;
    TRY(bytes_format(out, err, ", dictionary: "));
    return describe_array(&v->dictionary, out, err);
}

static void destroy(page *p) {
    page_v20 *v = (page_v20 *)p;
    mem_free(v->rows.symbols);
    mem_free(v->dictionary.symbols);
    codec_free(&v->packed);
    mem_free(v);
}

upw_status page_v20_open(const page *common, const Pb__V20__Array *m, uint64_t *items, page **out,
                         upw_error *err) {
    static const page_ops ops = {span, read_rows, peek_cell, NULL, describe, destroy};
    page_v20 *v;
    TRY(NEW(v, 1, err));
    v->base = *common;
    v->base.ops = &ops;
    *out = &v->base;
    TRY(page_v20_parse(v, m, err));
    if (!range_fits(*items, v->item_count, INT64_MAX))
        return FAIL(err, UPW_CORRUPT, "a list page claims too many items");
    v->first_item = *items;
    *items += v->item_count;
    return UPW_OK;
}
