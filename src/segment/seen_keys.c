#include "segment/seen_keys.h"

#include "segment/memtable_keys.h"

static const seen_batch *batch_of_row(const seen_keys *seen, uint32_t row) {
    const seen_batch *at = seen->batches.at;
    for (size_t count = seen->batches.count; count > 1;) {
        size_t half = count / 2;
        at += at[half].first_row <= row ? half : 0;
        count -= half;
    }
    return at;
}

static bool row_has_key(const seen_keys *seen, uint32_t row, const keys *k, size_t i) {
    const seen_batch *b = batch_of_row(seen, row);
    for (size_t c = 0; c < k->column_count; c++)
        if (!array_rows_equal(b->keys->children[c], row - b->first_row, k->columns[c], i))
            return false;
    return true;
}

static upw_status keep_copy(seen_keys *seen, const catalog *c, const keys *k, upw_error *err) {
    array *copy;
    TRY(VEC_RESERVE(seen->batches, 1, err));
    TRY(array_new_struct(k->column_count, k->count, &copy, err));
    seen->batches.at[seen->batches.count++] = (seen_batch){copy, seen->rows};
    for (size_t i = 0; i < k->column_count; i++)
        TRY(array_concat(catalog_column(c, c->key[i]), (array *const *)&k->columns[i], 1,
                         &copy->children[i], err));
    return UPW_OK;
}

upw_status seen_keys_add(seen_keys *seen, const catalog *c, const keys *k, uint32_t *earlier,
                         upw_error *err) {
    if (k->count >= NOT_SEEN - seen->rows)
        return FAIL(err, UPW_LIMIT, "one write sets fewer than 2^32 keys");
    if (!seen->by_tag) TRY(memtable_keys_new(&seen->by_tag, err));
    TRY(keep_copy(seen, c, k, err));
    TRY(memtable_keys_add(seen->by_tag, k->tags, k->count, err));
    for (size_t i = 0; i < k->count; i++) {
        uint32_t row = seen->rows++;
        do row = memtable_keys_previous(seen->by_tag, row);
        while (row != NO_ROW && !row_has_key(seen, row, k, i));
        earlier[i] = row == NO_ROW ? NOT_SEEN : row;
    }
    return UPW_OK;
}

void seen_keys_free(seen_keys *seen) {
    memtable_keys_free(seen->by_tag);
    for (size_t i = 0; i < seen->batches.count; i++) array_unref(seen->batches.at[i].keys);
    mem_free(seen->batches.at);
    *seen = (seen_keys){0};
}
