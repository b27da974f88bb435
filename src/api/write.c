/* The calls that write rows. */
#include "write/write.h"

#include "api/arguments.h"
#include "api/handles.h"
#include "api/options.h"

static upw_status begin(upw_table *t, const upw_write_options *options,
                        const upw_write_result *result, write_call *call, upw_error *err) {
    *call = (write_call){t};
    TRY(OPTIONS_READ(options, call->options, err));
    TRY(check_table(t, call->options.check_only ? FOR_READING : FOR_WRITING, err));
    TRY(check_choice(call->options.durability, UPW_DURABILITY_SYNC, "durability", err));
    TRY(check_choice(call->options.use_lsm, UPW_LSM_BYPASS, "use_lsm", err));
    if (call->options.parameter_count && !call->options.parameters)
        return FAIL(err, UPW_INVALID, "`parameters` is NULL, but parameter_count is not 0");
    if (result && !result->struct_size)
        return FAIL(err, UPW_INVALID,
                    "`result` has a struct_size of 0; set it to the struct's sizeof");
    return UPW_OK;
}

static upw_status end(upw_status rc, const write_call *call, upw_write_result *result,
                      upw_error *err) {
    if (rc == UPW_CANCELLED) error_append(err, "; nothing was written");
    if (rc == UPW_OK) result_write(result, &call->result, sizeof call->result);
    return rc;
}

static upw_status put(upw_table *t, given_rows given, const upw_write_options *options,
                      upw_write_result *result, upw_error *err) {
    write_call call;
    TRY(begin(t, options, result, &call, err));
    return end(write_by_key(&call, &given, err), &call, result, err);
}

upw_status upw_upsert(upw_table *t, const upw_batch *rows, const upw_write_options *options,
                      upw_write_result *result, upw_error *err) {
    REQUIRE(rows, err);
    return put(t, (given_rows){rows->schema, rows->rows, .named = rows->named}, options, result,
               err);
}

upw_status upw_delete_keys(upw_table *t, const upw_batch *keys_given,
                           const upw_write_options *options, upw_write_result *result,
                           upw_error *err) {
    REQUIRE(keys_given, err);
    return put(t, (given_rows){keys_given->schema, keys_given->rows, .keys_only = true}, options,
               result, err);
}

upw_status upw_apply(upw_table *t, const upw_batch *rows, const bool *deletes,
                     const upw_write_options *options, upw_write_result *result, upw_error *err) {
    REQUIRE(rows, err);
    if (rows->rows->length) REQUIRE(deletes, err);
    return put(t, (given_rows){rows->schema, rows->rows, deletes, .named = rows->named}, options,
               result, err);
}

upw_status upw_add(upw_table *t, const upw_batch *rows, const upw_write_options *options,
                   upw_write_result *result, upw_error *err) {
    REQUIRE(rows, err);
    write_call call;
    TRY(begin(t, options, result, &call, err));
    given_rows given = {rows->schema, rows->rows, .named = rows->named};
    return end(write_append(&call, &given, err), &call, result, err);
}

upw_status upw_overwrite(upw_table *t, const upw_batch *rows, const upw_write_options *options,
                         upw_write_result *result, upw_error *err) {
    REQUIRE(rows, err);
    write_call call;
    TRY(begin(t, options, result, &call, err));
    given_rows given = {rows->schema, rows->rows};
    return end(write_overwrite(&call, &given, err), &call, result, err);
}

upw_status upw_merge_insert(upw_table *t, const upw_batch *rows, const upw_merge *merge,
                            const upw_write_options *options, upw_write_result *result,
                            upw_error *err) {
    REQUIRE(rows, err);
    write_call call;
    upw_merge whole;
    TRY(begin(t, options, result, &call, err));
    TRY(OPTIONS_READ(merge, whole, err));
    TRY(check_texts(whole.on, whole.on_count, "on", err));
    given_rows given = {rows->schema, rows->rows, .named = rows->named};
    return end(write_merge_insert(&call, &given, &whole, err), &call, result, err);
}

upw_status upw_update(upw_table *t, const char *where, const upw_setting *assignments, size_t count,
                      const upw_write_options *options, upw_write_result *result, upw_error *err) {
    write_call call;
    TRY(begin(t, options, result, &call, err));
    TRY(check_settings(assignments, count, "assignments", err));
    return end(write_update(&call, where, assignments, count, err), &call, result, err);
}

upw_status upw_delete_where(upw_table *t, const char *where, const upw_write_options *options,
                            upw_write_result *result, upw_error *err) {
    write_call call;
    TRY(begin(t, options, result, &call, err));
    return end(write_delete_where(&call, where, err), &call, result, err);
}

upw_status upw_wait(upw_table *t, uint64_t ticket, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    return shards_wait(&t->shards, ticket, err);
}

upw_status upw_close_writers(upw_table *t, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    return shards_close_writers(&t->shards, err);
}
