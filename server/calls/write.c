/* The calls that write rows. Each replies once its rows are as durable as the table asks. */
#include "calls/calls.h"
#include "reply.h"

static upw_status reply_written(request *r, const upw_write_result *result, json_t *counts,
                                upw_error *err) {
    r->service->metrics.written_rows += result->rows;
    json_object_set_new(counts, "version", json_integer((json_int_t)result->version));
    return reply_json(r, counts, err);
}

upw_status call_insert(request *r, upw_error *err) {
    bool overwrite = take_choice(&r->options, "mode", "append|overwrite") == 1;
    TRY(members_end(&r->options));
    upw_write_result result = {.struct_size = sizeof result};
    TRY((overwrite ? upw_overwrite : upw_add)(r->table, r->rows, NULL, &result, err));
    return reply_written(r, &result, json_object(), err);
}

upw_status call_merge_insert(request *r, upw_error *err) {
    upw_write_options *options;
    upw_merge *merge;
    TRY(TAKE_OPTIONS(&r->options, upw_write_options, USE_LSM, &options));
    TRY(TAKE_OPTIONS(&r->options, upw_merge, NULL, &merge));
    upw_write_result result = {.struct_size = sizeof result};
    TRY(upw_merge_insert(r->table, r->rows, merge, options, &result, err));
    json_t *counts = json_pack("{sI sI sI sI si}", "num_inserted_rows", (json_int_t)result.inserted,
                               "num_updated_rows", (json_int_t)result.updated, "num_deleted_rows",
                               (json_int_t)result.deleted, "num_rows",
                               (json_int_t)(result.rows - result.deleted), "num_attempts", 1);
    return reply_written(r, &result, counts, err);
}

upw_status call_update(request *r, upw_error *err) {
    const char *where = take_text(&r->options, "predicate");
    const json_t *updates = need_list(&r->options, "updates");
    TRY(members_end(&r->options));
    size_t count = json_array_size(updates);
    upw_setting *assignments = scratch_allocate(&r->scratch, count, sizeof *assignments);
    for (size_t i = 0; i < count; i++) {
        upw_setting *each = &assignments[i];
        if (json_unpack(json_array_get(updates, i), "[ss!]", &each->key, &each->value) != 0)
            return INVALID(err, "each of 'updates' must be a list of a column and an expression");
    }
    upw_write_result result = {.struct_size = sizeof result};
    TRY(upw_update(r->table, where, assignments, count, NULL, &result, err));
    return reply_written(r, &result, json_pack("{sI}", "rows_updated", (json_int_t)result.updated),
                         err);
}

upw_status call_delete(request *r, upw_error *err) {
    const char *where = need_text(&r->options, "predicate");
    TRY(members_end(&r->options));
    upw_write_result result = {.struct_size = sizeof result};
    TRY(upw_delete_where(r->table, where, NULL, &result, err));
    return reply_written(r, &result,
                         json_pack("{sI}", "num_deleted_rows", (json_int_t)result.deleted), err);
}
