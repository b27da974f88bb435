#include "index/vector/reads.h"

enum {
    REQUEST_BYTES = 32 << 10, /* What a small request costs, as bytes of a large one. */
    LOCAL_SEARCHES = 256,     /* After these, the tests have cost more than verifying the rest. */
};

index_residence index_begin_reads(const vector_index *x) {
    const blob *b = x->source;
    if (!b || atomic_load_explicit(&b->is_whole, memory_order_acquire)) return INDEX_LOADED;
    vector_index *counted = (vector_index *)x;
    if (!x->is_local && !blob_is_cached(b, 0, b->bytes.size)) return INDEX_REMOTE;
    counted->is_local = true;
    if (!vector_index_is_hot(x)) counted->spent_bytes += x->bytes.size / 2 / LOCAL_SEARCHES + 1;
    return INDEX_LOCAL;
}

void index_note_requests(const vector_index *x, size_t count) {
    ((vector_index *)x)->spent_bytes += count * REQUEST_BYTES;
}

bool vector_index_is_hot(const vector_index *index) {
    return index->spent_bytes > index->bytes.size / 2;
}

static size_t offset_of(const vector_index *x, const void *start) {
    return (size_t)((const uint8_t *)start - x->source->bytes.data);
}

upw_status index_want(const vector_index *x, const void *start, size_t size, blob_ranges *wanted,
                      upw_error *err) {
    return size ? blob_ranges_add(wanted, x->source, offset_of(x, start), size, err) : UPW_OK;
}

upw_status index_need_codes(const vector_index *x, const uint32_t *ids, size_t count,
                            upw_error *err) {
    const code_table *t = &x->table;
    for (size_t i = 0; i < count; i++) {
        TRY(index_need(x, &t->factors[ids[i]], sizeof *t->factors, err));
        TRY(index_need(x, t->codes + ids[i] * t->code_bytes, t->code_bytes, err));
    }
    return UPW_OK;
}

/* One range serves for ids that lie within a block of each other. */
upw_status index_want_codes(const vector_index *x, const uint32_t *ids, size_t count,
                            blob_ranges *wanted, upw_error *err) {
    const code_table *t = &x->table;
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count; last++)
            if ((ids[last + 1] - ids[last] - 1) * t->code_bytes > BLOB_BLOCK_BYTES) break;
        size_t id = ids[first], span = ids[last] - id + 1;
        TRY(index_want(x, &t->factors[id], span * sizeof *t->factors, wanted, err));
        TRY(index_want(x, t->codes + id * t->code_bytes, span * t->code_bytes, wanted, err));
    }
    return UPW_OK;
}

upw_status index_need_duplicates(const vector_index *x, upw_error *err) {
    size_t size = x->header.duplicate_count ? x->header.count * sizeof *x->duplicates : 0;
    return blobs_need(&(blob_range){x->source, offset_of(x, x->duplicates), size}, 1, err);
}
