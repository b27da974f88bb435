/* What dividing a table needs beside its queries, which are in read.c. */
#include "api/arguments.h"
#include "api/handles.h"
#include "lsm/bucket_scope.h"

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
    TRY(table_snapshot_latest(t, &s, err));
    snapshot_unref(s);
    return UPW_OK;
}

upw_status upw_open_writers(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return table_open_writers(t, err);
}

upw_status upw_merge_fragments(upw_table *t, bool eager, upw_error *err) {
    TRY(check_table(t, FOR_WRITING, err));
    return table_merge_fragments(t, eager, err);
}
