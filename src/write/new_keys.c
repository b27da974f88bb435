#include "write/new_keys.h"

static upw_status refuse(const catalog *c, const keys *k, size_t i, upw_error *err) {
    return FAIL(err, UPW_INVALID,
                "two rows would have the key %s, so nothing was written; to replace a row, delete "
                "it first or upsert its key",
                key_text_of(c, k->columns, i).text);
}

upw_status new_keys_check(new_keys *n, const array *rows, upw_error *err) {
    const catalog *c = n->snapshot->catalog;
    keys k = {0};
    key_rows holders = {0};
    uint32_t *earlier = NULL;
    upw_status rc;
    CHECK(keys_of_batch(&k, c, rows, err));
    CHECK(ALLOC(earlier, k.count, err));
    CHECK(seen_keys_add(&n->seen, c, &k, earlier, err));
    for (size_t i = 0; i < k.count; i++)
        if (earlier[i] != NOT_SEEN) CHECK(refuse(c, &k, i, err));
    CHECK(snapshot_find_all(n->snapshot, &k, &holders, err));
    for (size_t i = 0; i < holders.count; i++) {
        key_row holder = holders.at[i];
        if (!n->gives_up(n->context, (row_ref){holder.view, holder.row}))
            CHECK(refuse(c, &k, holder.key, err));
    }
done:
    mem_free(holders.at);
    mem_free(earlier);
    keys_free(&k);
    return rc;
}

void new_keys_free(new_keys *n) {
    seen_keys_free(&n->seen);
}
