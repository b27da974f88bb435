#include "segment/resources.h"

#include <stdarg.h>
#include <stdio.h>

upw_status open_options_sanitize(upw_open_options *o, upw_error *err) {
    if ((unsigned)o->durability > UPW_DURABILITY_SYNC)
        return FAIL(err, UPW_INVALID, "%d is not a durability", o->durability);
    if (o->schema && !o->fresh_only)
        return FAIL(err, UPW_INVALID, "a schema can be given only with fresh_only");
    if (o->version && o->fresh_only)
        return FAIL(err, UPW_INVALID,
                    "an earlier version has no fresh tier; only the base table has history");
    o->read_only |= o->fresh_only || o->version;
    if (!o->threads) o->threads = thread_cores();
    if (!o->busy_timeout_ms) o->busy_timeout_ms = 5000;
    if (!o->retention_seconds) o->retention_seconds = 300;
    if (o->history_seconds < -1)
        return FAIL(err, UPW_INVALID, "history_seconds must be -1 or more");
    if (!o->history_seconds) o->history_seconds = INT64_C(7) * 24 * 3600;
    if (!o->memory_bytes) o->memory_bytes = DEFAULT_MEMORY_BYTES;
    return UPW_OK;
}

upw_status resources_init(resources *res, store *st, env *e, const upw_open_options *options,
                          upw_error *err) {
    res->store = store_ref(st);
    res->env = e;
    res->options = *options;
    res->keeps_to_callers_threads = options->manual_maintenance && options->threads == 1;
    schema_history_init(&res->history, st);
    TRY(open_options_sanitize(&res->options, err));
    TRY(table_memory_init(&res->memory, st, &res->options, err));
    return pool_get(&res->pool, err);
}

void resources_free(resources *res) {
    pool_unref(res->pool);
    table_memory_free(&res->memory);
    schema_history_free(&res->history);
    store_unref(res->store);
}

void log_message(const resources *res, upw_log_level level, const char *format, ...) {
    if (!res->options.log) return;
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    res->options.log(res->options.log_context, level, message);
}
