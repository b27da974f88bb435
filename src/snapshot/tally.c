#include "snapshot/tally.h"

upw_status tally_add(tally *t, const keys *k, size_t deletions, size_t marked, write_counts *counts,
                     upw_error *err) {
    uint32_t *earlier = NULL;
    found_row *found = NULL;
    upw_status rc;
    CHECK(ALLOC(earlier, k->count, err));
    CHECK(ALLOC(found, k->count, err));
    CHECK(VEC_RESERVE(t->is_upsert, k->count, err));
    CHECK(seen_keys_add(&t->seen, t->before->catalog, k, earlier, err));
    CHECK(snapshot_find(t->before, k, NULL, found, err));
    for (size_t i = 0; i < k->count; i++) {
        bool live =
            earlier[i] == NOT_SEEN ? found[i].state == UPW_KEY_LIVE : t->is_upsert.at[earlier[i]];
        t->is_upsert.at[t->is_upsert.count++] = i >= deletions;
        if (i >= deletions)
            counts->inserted += !live;
        else if (i < marked)
            counts->marked_live += live;
        else
            counts->deleted += live;
    }
done:
    mem_free(earlier);
    mem_free(found);
    return rc;
}

void tally_free(tally *t) {
    seen_keys_free(&t->seen);
    mem_free(t->is_upsert.at);
}
