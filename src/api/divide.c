/* What dividing a table needs beside its queries, which are in read.c. */
#include "api/arguments.h"
#include "api/handles.h"
#include "commit/fragment_merge.h"
#include "follow/bucket_scope.h"
#include "table/table.h"

upw_status upw_route(upw_table *t, const upw_batch *rows, uint16_t *buckets, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    REQUIRE(rows, err);
    if (rows->rows->length) REQUIRE(buckets, err);
    catalog *c;
    TRY(table_catalog(t, &c, err));
    upw_status rc = buckets_of_rows(c, &rows->schema->root, rows->rows, buckets, err);
    catalog_unref(c);
    return rc;
}

upw_status upw_refresh(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    snapshot *s;
    TRY(follower_latest(&t->follower, &s, err));
    snapshot_unref(s);
    return UPW_OK;
}

upw_status upw_open_writers(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return shards_open_writers(&t->shards, err);
}

upw_status upw_merge_fragments(upw_table *t, bool eager, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return merge_fragments(&t->committer, eager ? MERGE_EAGER : MERGE_USUAL, err);
}
