/* Operations that write rows. */
#include <inttypes.h>

#include "addon.h"

typedef upw_status batch_write(upw_table *, const upw_batch *, const upw_write_options *,
                               upw_write_result *, upw_error *);

static upw_status reply_result(job *j, const upw_write_result *r) {
    return reply_text(j,
                      "{\"numRows\":%" PRIu64 ",\"numInsertedRows\":%" PRIu64
                      ",\"numUpdatedRows\":%" PRIu64 ",\"numDeletedRows\":%" PRIu64
                      ",\"version\":%" PRIu64 ",\"ticket\":\"%" PRIu64 "\"}",
                      r->rows, r->inserted, r->updated, r->deleted, r->version, r->ticket);
}

static upw_status write_batch(job *j, batch_write *write) {
    upw_write_options *options;
    TRY(READ_OPTIONS(j, upw_write_options, "options", &options));
    upw_write_result result = {.struct_size = sizeof result};
    TRY(read_rows(j));
    TRY(write(j->target, j->input, options, &result, &j->err));
    return reply_result(j, &result);
}

static upw_status upsert(job *j) {
    return write_batch(j, upw_upsert);
}
static upw_status add(job *j) {
    return write_batch(j, upw_add);
}
static upw_status overwrite(job *j) {
    return write_batch(j, upw_overwrite);
}
static upw_status delete_keys(job *j) {
    return write_batch(j, upw_delete_keys);
}

static upw_status apply(job *j) {
    upw_write_options *options;
    TRY(READ_OPTIONS(j, upw_write_options, "options", &options));
    upw_write_result result = {.struct_size = sizeof result};
    size_t count;
    const bool *deletes = get_array(j, j->arguments, "deletes", sizeof *deletes, &count);
    TRY(j->failure);
    TRY(read_rows(j));
    if (count != upw_batch_rows(j->input))
        return job_fail(j, UPW_INVALID, "deletes must have one entry for each row");
    TRY(upw_apply(j->target, j->input, deletes, options, &result, &j->err));
    return reply_result(j, &result);
}

static upw_status merge_insert(job *j) {
    upw_write_options *options;
    TRY(READ_OPTIONS(j, upw_write_options, "options", &options));
    upw_write_result result = {.struct_size = sizeof result};
    upw_merge *merge;
    TRY(READ_OPTIONS(j, upw_merge, "merge", &merge));
    TRY(read_rows(j));
    TRY(upw_merge_insert(j->target, j->input, merge, options, &result, &j->err));
    return reply_result(j, &result);
}

/* With assignments an update, and without them a deletion. */
static upw_status change_where(job *j) {
    upw_write_options *options;
    TRY(READ_OPTIONS(j, upw_write_options, "options", &options));
    upw_write_result result = {.struct_size = sizeof result};
    size_t count;
    const upw_setting *assignments = get_settings(j, j->arguments, "assignments", &count);
    const char *where = get_text(j, j->arguments, "where");
    TRY(j->failure);
    TRY(assignments ? upw_update(j->target, where, assignments, count, options, &result, &j->err)
                    : upw_delete_where(j->target, where, options, &result, &j->err));
    return reply_result(j, &result);
}

static upw_status wait_for(job *j) {
    upw_value ticket = wire_scalar(j, wire_member(j->arguments, "ticket"));
    if (ticket.kind != UPW_INT && ticket.kind != UPW_UINT)
        return job_fail(j, UPW_INVALID, "expected the ticket of a write");
    return upw_wait(j->target, ticket.as.uinteger, &j->err);
}

/* Checks rows against a schema, with no table. */
static upw_status build(job *j) {
    TRY(read_rows(j));
    j->output = j->input;
    j->input = NULL;
    return reply_rows(j, upw_batch_schema(j->output));
}

const operation write_operations[] = {
    {"upsert", upsert, HANDLE_TABLE},
    {"add", add, HANDLE_TABLE},
    {"overwrite", overwrite, HANDLE_TABLE},
    {"deleteKeys", delete_keys, HANDLE_TABLE},
    {"apply", apply, HANDLE_TABLE},
    {"mergeInsert", merge_insert, HANDLE_TABLE},
    {"changeWhere", change_where, HANDLE_TABLE},
    {"wait", wait_for, HANDLE_TABLE},
    {"build", build, HANDLE_NONE},
    {0},
};
