/* Reading a stored index in few round trips.
 *
 * A byte of a sidecar may be read only once it is *ready*: fetched and verified (store/blob.h). A
 * lookup that waited for each range in turn would pay a round trip for every word and segment. So a
 * lookup never waits. It notes the ranges that it lacks, and gives up. Its caller goes on to the
 * other lookups, fetches all that they lack together, and runs them again:
 *
 *     do {
 *         for (each lookup) if (missing_check(&m, source, range)) read it;
 *     } while (missing_any(&m) && (rc = missing_fetch(&m, err)) == UPW_OK);
 *
 * A query whose ranges are ready takes one pass, and pays a bit test for each. */
#ifndef UPW_INDEX_MISSING_H
#define UPW_INDEX_MISSING_H

#include "store/blob.h"

/* Zeroed is empty. */
typedef struct missing_ranges {
    VEC(blob_range) ranges;
    size_t count; /* More than `ranges` has, if memory ran out. */
} missing_ranges;

/* Whether the bytes, which lie in `source`, may be read. Without a source they all may. */
static inline bool bytes_are_ready(const blob *source, slice range) {
    return !source || blob_has(source, (uint64_t)(range.data - source->bytes.data), range.size);
}

void missing_add(missing_ranges *m, blob *source, slice range);

/* bytes_are_ready, which notes the range if it is not. */
static inline bool missing_check(missing_ranges *m, blob *source, slice range) {
    if (LIKELY(bytes_are_ready(source, range))) return true;
    missing_add(m, source, range);
    return false;
}

static inline bool missing_any(const missing_ranges *m) {
    return m->count > 0;
}

/* Makes the noted ranges ready in one round trip, and forgets them. */
STATUS missing_fetch(missing_ranges *m, upw_error *err);
void missing_free(missing_ranges *m);
/* Whether lookups have waited for it so often that fetching the rest would pay. */
bool is_often_missed(const blob *source);

/* Waits for one range. It is for opening, whose ranges the sidecar's head has usually brought. */
static inline STATUS bytes_make_ready(blob *source, slice range, upw_error *err) {
    if (!source) return UPW_OK;
    return blob_need(source, (uint64_t)(range.data - source->bytes.data), range.size, err);
}

#endif
