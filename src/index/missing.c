#include "index/missing.h"

#include "base/interrupt.h"

void missing_add(missing_ranges *m, blob *source, slice range) {
    blob_range wanted = {source, (uint64_t)(range.data - source->bytes.data), range.size};
    m->count++;
    atomic_fetch_add_explicit(&source->misses, 1, memory_order_relaxed);
    if (VEC_RESERVE(m->ranges, 1, NULL) == UPW_OK) m->ranges.at[m->ranges.count++] = wanted;
}

upw_status missing_fetch(missing_ranges *m, upw_error *err) {
    size_t count = m->count, noted = m->ranges.count;
    m->count = m->ranges.count = 0;
    if (noted < count) return FAIL_MEMORY(err);
    TRY(interrupt_check(err));
    return blobs_need(m->ranges.at, count, err);
}

bool is_often_missed(const blob *source) {
    /* A few queries should not set it off, and a miss takes as long as fetching so many bytes. */
    enum { FREE_MISSES = 128, MISS_BYTES = 1 << 20 };
    return source->is_remote && source->misses > FREE_MISSES + source->bytes.size / MISS_BYTES;
}

void missing_free(missing_ranges *m) {
    mem_free(m->ranges.at);
    *m = (missing_ranges){0};
}
