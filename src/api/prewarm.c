/* upw_prewarm. */
#include "query/prewarm.h"

#include "api/arguments.h"
#include "api/handles.h"
#include "api/json_output.h"
#include "api/options.h"
#include "table/table.h"

static upw_status prewarm_latest(table *t, const upw_prewarm_options *o, uint64_t *size,
                                 upw_error *err) {
    const store *st = table_store(t);
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    upw_status rc = prewarm(s, st, o, table_options(t)->threads, size, err);
    snapshot_unref(s);
    TRY(mappings_recheck(st->mappings, err));
    return rc;
}

static uint64_t bytes_fetched(const table *t) {
    const store_traffic *traffic = table_store(t)->traffic;
    return traffic ? traffic->bytes_read : 0;
}

upw_status upw_prewarm(upw_table *t, const upw_prewarm_options *options, char **json,
                       upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    upw_prewarm_options o;
    TRY(OPTIONS_READ(options, o, err));
    TRY(check_texts(o.columns, o.column_count, "columns", err));
    TRY(check_texts(o.indexes, o.index_count, "indexes", err));
    uint64_t size, before = bytes_fetched(t);
    TRY(prewarm_latest(t, &o, &size, err));
    /* Say that earlier queries had half filled the cache. It may be over its size now, and the next
     * read would then start with empty files (store/s3/cache.h). So that read is made here. */
    o.progress = (upw_progress){0};
    if (store_is_remote(table_store(t))) TRY(prewarm_latest(t, &o, &size, err));
    if (!json) return UPW_OK;
    return json_hand_out(json_pack("{sI sI}", "bytes", (json_int_t)size, "fetched_bytes",
                                   (json_int_t)(bytes_fetched(t) - before)),
                         json, err);
}
