/* Writes pages of version 2.0 (page_v20.h). Each function writes buffers, and gives the message
 * that describes them.
 *
 * That version has few encodings, and we use them where Lance does: a dictionary for a few distinct
 * strings, and FSST, LZ4 or zstd for strings if a hint asks. */
#include "arrow/dictionary.h"
#include "lance/fields.h"
#include "lance/file/page_dictionary.h"
#include "lance/file/page_writer.h"
#include "lance/protobuf.h"

typedef Pb__V20__Array array_message;

typedef struct v20_encoder {
    file_output *output;
    page_place place; /* Its column advances as fields are written. */
    leaf_encoder *encoders;
    uint64_t *struct_rows;
    pb_pool pool;
    bytes scratch;
    uint8_t symbols[FSST_STORED_BYTES];
} v20_encoder;

#define MESSAGE(e, pointer, name, err)                                                             \
    PB_MESSAGE(&(e)->pool, pointer, &pb__v20__##name##__descriptor, err)

static upw_status write_flat(v20_encoder *e, slice data, uint64_t bits, array_message **out,
                             upw_error *err) {
    TRY(MESSAGE(e, *out, array, err));
    TRY(MESSAGE(e, (*out)->flat, flat, err));
    TRY(MESSAGE(e, (*out)->flat->buffer, buffer, err));
    (*out)->flat->bits = bits;
    (*out)->flat->buffer->index = (uint32_t)e->output->starts.count;
    return output_buffer(e->output, data, err);
}

static upw_status write_bitmap(v20_encoder *e, const uint8_t *bits, size_t count,
                               array_message **out, upw_error *err) {
    e->scratch.size = 0;
    TRY(append_bit_range(&e->scratch, bits, 0, count, err));
    return write_flat(e, bytes_slice(&e->scratch), 1, out, err);
}

/* Gives, in `*values`, the place for what the nulls apply to. */
static upw_status write_nullable(v20_encoder *e, const uint8_t *validity, size_t count,
                                 array_message **out, array_message ***values, upw_error *err) {
    Pb__V20__Nullable *m;
    TRY(MESSAGE(e, *out, array, err));
    TRY(MESSAGE(e, m, nullable, err));
    (*out)->nullable = m;
    if (!validity) {
        TRY(MESSAGE(e, m->none, no_nulls, err));
        *values = &m->none->values;
        return UPW_OK;
    }
    TRY(MESSAGE(e, m->some, some_nulls, err));
    *values = &m->some->values;
    return write_bitmap(e, validity, count, &m->some->validity, err);
}

static upw_status write_fixed(v20_encoder *e, const array *a, array_message **out, upw_error *err) {
    if (a->type == TYPE_NULL || a->length == 0 || a->blank) {
        TRY(MESSAGE(e, *out, array, err));
        TRY(MESSAGE(e, (*out)->nullable, nullable, err));
        return MESSAGE(e, (*out)->nullable->all, opaque, err);
    }
    TRY(write_nullable(e, a->validity, a->length, out, &out, err));
    if (a->type == TYPE_BOOL) return write_bitmap(e, a->values, a->length, out, err);
    if (a->type != TYPE_FIXED_LIST)
        return write_flat(e, slice_of(a->values, a->length * a->width), (uint64_t)a->width * 8, out,
                          err);
    TRY(MESSAGE(e, *out, array, err));
    TRY(MESSAGE(e, (*out)->fixed_list, fixed_list, err));
    (*out)->fixed_list->size = a->width;
    return write_fixed(e, a->children[0], &(*out)->fixed_list->items, err);
}

/* The bytes or items of all its rows. */
static extent contents_of(const array *a) {
    return (extent){array_offset(a, 0), array_offset(a, a->length) - array_offset(a, 0)};
}

static upw_status write_ends(v20_encoder *e, const array *a, array_message **out, upw_error *err) {
    extent contents = contents_of(a);
    TRY(write_nullable(e, NULL, 0, out, &out, err));
    e->scratch.size = 0;
    TRY(bytes_reserve(&e->scratch, a->length * 8, err));
    for (size_t i = 0; i < a->length; i++) {
        uint64_t end = array_offset(a, i + 1) - contents.offset;
        store_u64(e->scratch.data + 8 * i, array_is_null(a, i) ? end + contents.size + 1 : end);
    }
    return write_flat(e, slice_of(e->scratch.data, a->length * 8), 64, out, err);
}

static upw_status write_text(v20_encoder *e, slice text, compression how, array_message **out,
                             upw_error *err) {
    if (!how.scheme || !text.size || text.size > MAX_COMPRESSED_BYTES)
        return write_flat(e, text, 8, out, err);
    deflater d = {0};
    e->scratch.size = 0;
    upw_status rc = deflater_run(&d, how, text, &e->scratch, err);
    deflater_free(&d);
    TRY(rc);
    TRY(write_flat(e, bytes_slice(&e->scratch), 8, out, err));
    TRY(MESSAGE(e, (*out)->flat->compression, compression, err));
    (*out)->flat->compression->scheme = (char *)(how.scheme == SCHEME_LZ4 ? "lz4" : "zstd");
    return UPW_OK;
}

static upw_status write_plain(v20_encoder *e, const array *a, compression how, array_message **out,
                              upw_error *err) {
    if (!a->offsets) return write_fixed(e, a, out, err);
    extent contents = contents_of(a);
    Pb__V20__Binary *m;
    TRY(MESSAGE(e, *out, array, err));
    TRY(MESSAGE(e, m, binary, err));
    (*out)->binary = m;
    m->null_shift = contents.size + 1;
    TRY(write_ends(e, a, &m->ends, err));
    slice text = slice_of((const uint8_t *)a->values + contents.offset, contents.size);
    return write_text(e, text, how, &m->contents, err);
}

static upw_status end_page(v20_encoder *e, size_t length, const array_message *m, upw_error *err) {
    upw_status rc = output_end_page(e->output, e->place, length, &m->base, err);
    pb_pool_free(&e->pool);
    return rc;
}

/* A null is an index of a null entry, which comes last. */
static upw_status write_encoded(v20_encoder *e, const array *indices, const array *entries,
                                upw_error *err) {
    array_message *m, **flat;
    TRY(MESSAGE(e, m, array, err));
    TRY(MESSAGE(e, m->dictionary, dictionary, err));
    m->dictionary->entry_count = (uint32_t)entries->length;
    TRY(write_nullable(e, NULL, 0, &m->dictionary->indices, &flat, err));
    e->scratch.size = 0;
    TRY(bytes_append(&e->scratch, indices->values, indices->length * indices->width, err));
    uint64_t last = entries->length - 1;
    for (size_t i = 0; i < indices->length; i++)
        if (array_is_null(indices, i))
            memcpy(e->scratch.data + i * indices->width, &last, indices->width);
    TRY(write_flat(e, bytes_slice(&e->scratch), (uint64_t)indices->width * 8, flat, err));
    TRY(write_plain(e, entries, (compression){0}, &m->dictionary->entries, err));
    return end_page(e, indices->length, m, err);
}

static upw_status try_dictionary(v20_encoder *e, const field *f, const array *a, bool *fits,
                                 upw_error *err) {
    array *indices = NULL, *distinct = NULL, *nulls = NULL, *entries = NULL;
    upw_status rc = dictionary_encode(f, a, &indices, &distinct, err);
    *fits = rc != UPW_LIMIT;
    if (rc != UPW_OK) goto done;
    unsigned index_bits = indices->width * 8 - type_is_signed(f->dictionary_index);
    *fits = !a->null_count || index_bits > 32 || distinct->length >> index_bits == 0;
    if (!*fits) goto done;
    CHECK(array_nulls(f, a->null_count > 0, &nulls, err));
    CHECK(array_concat(f, (array *[]){distinct, nulls}, 2, &entries, err));
    CHECK(write_encoded(e, indices, entries, err));
done:
    array_unref(indices);
    array_unref(nulls);
    array_unref(entries);
    array_unref(distinct);
    return *fits ? rc : UPW_OK;
}

/* Halves the rows until each page's values fit its indices. */
static upw_status write_dictionary(v20_encoder *e, const field *f, const array *a, size_t start,
                                   size_t count, upw_error *err) {
    array *part;
    bool fits;
    TRY(array_slice(a, start, count, &part, err));
    upw_status rc = try_dictionary(e, f, part, &fits, err);
    array_unref(part);
    if (rc != UPW_OK || fits) return rc;
    ASSERT(count > 1);
    TRY(write_dictionary(e, f, a, start, count / 2, err));
    return write_dictionary(e, f, a, start + count / 2, count - count / 2, err);
}

/* The indices of strings that are not declared a dictionary are bytes, in which 0 is a null and the
 * entries count from 1. */
static upw_status write_few_strings(v20_encoder *e, const array *a, const array *indices,
                                    const array *entries, array_message **out, upw_error *err) {
    Pb__V20__Dictionary *m;
    array_message **flat;
    TRY(MESSAGE(e, *out, array, err));
    TRY(MESSAGE(e, m, dictionary, err));
    (*out)->dictionary = m;
    m->entry_count = (uint32_t)entries->length;
    TRY(write_nullable(e, NULL, 0, &m->indices, &flat, err));
    e->scratch.size = 0;
    TRY(bytes_append(&e->scratch, indices->values, a->length, err));
    uint8_t *numbers = e->scratch.data;
    for (size_t i = 0; i < a->length; i++) numbers[i] = array_is_null(a, i) ? 0 : numbers[i] + 1;
    TRY(write_flat(e, bytes_slice(&e->scratch), 8, flat, err));
    return write_plain(e, entries, (compression){0}, &m->entries, err);
}

static upw_status write_codes(v20_encoder *e, const array *codes, const fsst_table *symbols,
                              array_message **out, upw_error *err) {
    TRY(MESSAGE(e, *out, array, err));
    TRY(MESSAGE(e, (*out)->fsst, fsst, err));
    fsst_table_store(symbols, e->symbols);
    (*out)->fsst->symbols = pb_borrow(slice_of(e->symbols, sizeof e->symbols));
    return write_plain(e, codes, (compression){0}, &(*out)->fsst->binary, err);
}

static upw_status write_values(v20_encoder *e, const array *a, array_message **out,
                               upw_error *err) {
    leaf_encoder *own = &e->encoders[e->place.column];
    if (!own->compresses || !a->offsets) return write_plain(e, a, (compression){0}, out, err);
    dictionary_limits most = {(size_t)((double)a->length / own->hints.dictionary_divisor),
                              MAX_DICTIONARY_BYTES};
    most.entries = MIN(most.entries, UINT8_MAX);
    array *indices = NULL, *entries = NULL, *codes = NULL;
    if (a->type == TYPE_STRING) TRY(page_dictionary_build(a, most, &indices, &entries, err));
    if (!indices && own->hints.compression == ASKED_FSST && !type_is_large(a->type))
        TRY(encode_with_symbols(own, a, &codes, err));
    upw_status rc = indices ? write_few_strings(e, a, indices, entries, out, err)
                    : codes ? write_codes(e, codes, own->symbols, out, err)
                            : write_plain(e, a, own->hints.general, out, err);
    array_unref(indices);
    array_unref(entries);
    array_unref(codes);
    return rc;
}

static upw_status write_own_page(v20_encoder *e, const field *f, const array *a, upw_error *err) {
    array_message *m;
    if (f->dictionary_index != TYPE_NULL && a->length)
        return write_dictionary(e, f, a, 0, a->length, err);
    if (layout_of(a->type) == LAYOUT_LIST) {
        TRY(MESSAGE(e, m, array, err));
        TRY(MESSAGE(e, m->list, list, err));
        m->list->item_count = contents_of(a).size;
        m->list->null_shift = m->list->item_count + 1;
        TRY(write_ends(e, a, &m->list->ends, err));
    } else {
        TRY(write_values(e, a, &m, err));
    }
    return end_page(e, a->length, m, err);
}

static upw_status write_field(v20_encoder *e, const field *f, const array *a, upw_error *err) {
    if (a->type == TYPE_STRUCT)
        e->struct_rows[e->place.column] += a->length;
    else
        TRY(write_own_page(e, f, a, err));
    e->place.column++;
    for (size_t i = 0; field_lists_children(f) && i < f->child_count; i++) {
        extent rows = a->offsets ? contents_of(a) : (extent){0, a->length};
        array *child;
        TRY(array_slice(a->children[i], rows.offset, rows.size, &child, err));
        upw_status rc = write_field(e, &f->children[i], child, err);
        array_unref(child);
        TRY(rc);
    }
    return UPW_OK;
}

upw_status write_pages_v20(file_output *o, page_place place, const field *f, const array *rows,
                           leaf_encoder *encoders, uint64_t *struct_rows, upw_error *err) {
    v20_encoder e = {o, place, encoders, struct_rows};
    upw_status rc = write_field(&e, f, rows, err);
    pb_pool_free(&e.pool);
    bytes_free(&e.scratch);
    return rc;
}

upw_status write_struct_page_v20(file_output *o, size_t column, uint64_t rows, upw_error *err) {
    Pb__V20__Opaque nothing = PB__V20__OPAQUE__INIT;
    array_message m = PB__V20__ARRAY__INIT;
    m.parent = &nothing;
    return output_end_page(o, (page_place){column}, rows, &m.base, err);
}
