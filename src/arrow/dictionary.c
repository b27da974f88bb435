#include "arrow/dictionary.h"

#include "arrow/builder.h"
#include "arrow/type_text.h"
#include "base/hash.h"

size_t field_dictionary_count(const field *f) {
    size_t count = f->dictionary_index != TYPE_NULL;
    for (size_t i = 0; i < f->child_count; i++) count += field_dictionary_count(&f->children[i]);
    return count;
}

typedef struct dictionary_entry {
    uint32_t row, hash;
} dictionary_entry;

/* The distinct values of one array. Zeroed is empty. */
typedef struct dictionary_encoder {
    VEC(dictionary_entry) entries;
    uint32_t *slots; /* Open addressing: an entry's number plus 1, or 0. */
    size_t slot_count;
} dictionary_encoder;

static void encoder_free(dictionary_encoder *d) {
    mem_free(d->entries.at);
    mem_free(d->slots);
}

/* Agrees with array_rows_equal. */
static uint64_t hash_row(const array *a, size_t row) {
    if (array_is_null(a, row)) return 0;
    if (a->type == TYPE_BOOL) return 1 + (uint64_t)bit_get(a->values, row);
    if (a->type < TYPE_LIST) {
        slice value = array_value(a, row);
        return hash_bytes(value.data, value.size, 0);
    }
    uint64_t hash = 1;
    if (a->type == TYPE_STRUCT)
        for (size_t i = 0; i < a->child_count; i++)
            hash = hash_u64(hash + hash_row(a->children[i], row));
    else
        for (size_t i = array_item_start(a, row); i < array_item_start(a, row + 1); i++)
            hash = hash_u64(hash + hash_row(a->children[0], i));
    return hash;
}

static upw_status grow_slots(dictionary_encoder *d, upw_error *err) {
    size_t count = MAX(d->slot_count * 2, 16);
    uint32_t *slots;
    TRY(NEW(slots, count, err));
    for (size_t i = 0; i < d->entries.count; i++) {
        size_t at = d->entries.at[i].hash & (count - 1);
        while (slots[at]) at = (at + 1) & (count - 1);
        slots[at] = (uint32_t)i + 1;
    }
    mem_free(d->slots);
    d->slots = slots;
    d->slot_count = count;
    return UPW_OK;
}

static upw_status find_or_add(dictionary_encoder *d, const array *a, size_t row, uint64_t *index,
                              upw_error *err) {
    if (d->entries.count * 2 >= d->slot_count) TRY(grow_slots(d, err));
    dictionary_entry wanted = {(uint32_t)row, (uint32_t)hash_row(a, row)};
    size_t at = wanted.hash & (d->slot_count - 1);
    for (; d->slots[at]; at = (at + 1) & (d->slot_count - 1)) {
        *index = d->slots[at] - 1;
        ASSERT(*index < d->entries.count);
        const dictionary_entry *entry = &d->entries.at[*index];
        if (entry->hash == wanted.hash && array_rows_equal(a, entry->row, a, row)) return UPW_OK;
    }
    *index = d->entries.count;
    TRY(VEC_PUSH(d->entries, wanted, err));
    d->slots[at] = (uint32_t)d->entries.count;
    return UPW_OK;
}

static uint64_t max_entries(const field *f) {
    uint32_t bits = 8 * field_width(&(field){.type = f->dictionary_index});
    return UINT64_C(1) << MIN(bits - type_is_signed(f->dictionary_index), 31);
}

static upw_status fit_values(const field *f, const array *a, size_t start, size_t *end,
                             upw_error *err) {
    uint64_t most = max_entries(f), index = 0;
    if (*end - start <= most) return UPW_OK;
    dictionary_encoder d = {0};
    upw_status rc = UPW_OK;
    for (size_t row = start; row < *end && rc == UPW_OK; row++) {
        if (!array_is_null(a, row)) rc = find_or_add(&d, a, row, &index, err);
        if (index >= most) *end = row;
    }
    encoder_free(&d);
    return rc;
}

upw_status dictionary_fit(const field *f, const array *a, size_t start, size_t *end,
                          upw_error *err) {
    if (f->dictionary_index != TYPE_NULL) return fit_values(f, a, start, end, err);
    if (f->type == TYPE_STRUCT) {
        for (size_t i = 0; i < f->child_count; i++)
            TRY(dictionary_fit(&f->children[i], a->children[i], start, end, err));
    } else if (f->child_count) {
        size_t items_end = array_item_start(a, *end);
        TRY(dictionary_fit(f->children, a->children[0], array_item_start(a, start), &items_end,
                           err));
        if (array_item_start(a, *end) == items_end) return UPW_OK;
        for (*end = start; array_item_start(a, *end + 1) <= items_end;) ++*end;
    }
    return UPW_OK;
}

static upw_status append_indices(dictionary_encoder *d, const field *f, const array *a, builder *to,
                                 upw_error *err) {
    uint64_t most = max_entries(f);
    if (a->length > UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "column '%s': a batch has more than 2^32 values", f->name);
    TRY(builder_reserve(to, a->length, err));
    for (size_t row = 0; row < a->length; row++) {
        if (array_is_null(a, row)) {
            TRY(builder_append_nulls(to, 1, err));
            continue;
        }
        uint64_t index;
        TRY(find_or_add(d, a, row, &index, err));
        if (index >= most)
            return FAIL(err, UPW_LIMIT,
                        "column '%s' has more than %llu distinct values, which a dictionary with "
                        "%s indices cannot hold",
                        f->name, (unsigned long long)most, type_keyword(f->dictionary_index));
        TRY(builder_append_dense(to, &index, 1, err));
    }
    return UPW_OK;
}

static upw_status copy_values(const dictionary_encoder *d, const field *f, const array *a,
                              array **out, upw_error *err) {
    builder b;
    upw_status rc = builder_init(&b, f, err);
    for (size_t i = 0; i < d->entries.count && rc == UPW_OK; i++)
        rc = builder_append_range(&b, a, d->entries.at[i].row, 1, err);
    return builder_conclude(&b, rc, out, err);
}

upw_status dictionary_encode(const field *f, const array *a, array **indices, array **values,
                             upw_error *err) {
    const field index_type = {.name = f->name, .type = f->dictionary_index};
    dictionary_encoder d = {0};
    array *distinct = NULL;
    builder b;
    upw_status rc;
    CHECK(builder_init(&b, &index_type, err));
    CHECK(append_indices(&d, f, a, &b, err));
    CHECK(copy_values(&d, f, a, &distinct, err));
done:
    encoder_free(&d);
    rc = builder_conclude(&b, rc, indices, err);
    if (rc == UPW_OK)
        *values = distinct;
    else
        array_unref(distinct);
    return rc;
}
