#include "segment/keys.h"

#include <stdio.h>

#include "arrow/utf8.h"
#include "arrow/value.h"
#include "base/hash.h"

static inline uint64_t mix(uint64_t so_far, slice value, bool variable) {
    if (variable || value.size > 8) return hash_bytes(value.data, value.size, so_far);
    uint64_t word = 0;
    if (value.size == 8)
        word = load_u64(value.data);
    else if (value.size == 4)
        word = load_u32(value.data);
    else
        memcpy(&word, value.data, value.size);
    return hash_u64(word ^ so_far);
}

upw_status keys_init(keys *k, const array *const *columns, size_t column_count, upw_error *err) {
    ASSERT(column_count > 0 && column_count <= UPW_MAX_KEY_COLUMNS);
    for (size_t c = 0; c < column_count; c++) k->columns[c] = columns[c];
    k->column_count = column_count;
    k->count = columns[0]->length;
    k->tags = k->inline_tags;
    k->marks = k->inline_marks;
    if (k->count > KEYS_INLINE) {
        if (!(k->marks = mem_alloc(k->count, sizeof *k->marks + sizeof *k->tags)))
            return FAIL_MEMORY(err);
        k->tags = (uint32_t *)(k->marks + k->count);
    }
    for (size_t i = 0; i < k->count; i++) {
        uint64_t hash = UINT64_C(0x9e3779b97f4a7c15);
        for (size_t c = 0; c < column_count; c++)
            hash = mix(hash, array_value(columns[c], i), columns[c]->offsets != NULL);
        k->tags[i] = (uint32_t)(hash >> 32);
        k->marks[i] = key_marks(k->tags[i]);
    }
    return UPW_OK;
}

upw_status keys_of_batch(keys *k, const catalog *c, const array *batch, upw_error *err) {
    const array *columns[UPW_MAX_KEY_COLUMNS];
    for (size_t i = 0; i < c->key_count; i++) columns[i] = batch->children[c->key[i]];
    return keys_init(k, columns, c->key_count, err);
}

void keys_free(keys *k) {
    if (k->marks != k->inline_marks) mem_free(k->marks);
    k->marks = NULL;
}

bool keys_is_null(const keys *k, size_t i) {
    for (size_t c = 0; c < k->column_count; c++)
        if (array_is_null(k->columns[c], i)) return true;
    return false;
}

/* The start of the text, cut between characters; or "..." if it is not text. */
static slice printable(slice text) {
    enum { MAX_BYTES = 48 };
    if (!utf8_is_valid(text)) return slice_of_text("...");
    if (text.size <= MAX_BYTES) return text;
    text.size = MAX_BYTES;
    while ((text.data[text.size] & 0xc0) == 0x80) text.size--;
    return text;
}

key_text key_text_of(const catalog *c, const array *const *columns, size_t row) {
    key_text out = {""};
    size_t used = 0;
    for (size_t i = 0; i < c->key_count; i++) {
        const field *f = catalog_column(c, c->key[i]);
        value_text room;
        slice name = printable(slice_of_text(f->name));
        slice value = printable(value_format(f, columns[i], row, &room));
        if (used + name.size + value.size + sizeof ",  = " > sizeof out.text) break;
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%.*s = %.*s",
                                 i ? ", " : "", (int)name.size, (const char *)name.data,
                                 (int)value.size, (const char *)value.data);
    }
    return out;
}

static upw_status cell_matches(column *stored, uint32_t row, slice wanted, bool *equal,
                               upw_error *err) {
    slice in_place;
    TRY(column_peek(stored, row, &in_place, err));
    if (LIKELY(in_place.data)) {
        *equal = slice_equal(in_place, wanted);
        return UPW_OK;
    }
    array *cell;
    TRY(column_gather(stored, &row, 1, &cell, err));
    *equal = !array_is_null(cell, 0) && slice_equal(array_value(cell, 0), wanted);
    array_unref(cell);
    return UPW_OK;
}

upw_status keys_match(const keys *k, size_t i, column *const *stored, uint32_t row, bool *equal,
                      upw_error *err) {
    *equal = !keys_is_null(k, i);
    for (size_t c = 0; c < k->column_count && *equal; c++)
        TRY(cell_matches(stored[c], row, array_value(k->columns[c], i), equal, err));
    return UPW_OK;
}
