/* upsert, update and delete. */
#include <unistd.h>

#include "commands/commands.h"
#include "commands/session.h"
#include "terminal.h"

static void choose_merge(const invocation *call, load *l) {
    static const flag_id merging[] = {FLAG_IF_ABSENT, FLAG_UPDATE_ONLY, FLAG_UPDATE_IF};
    refuse_together(call, FLAG_IF_ABSENT, FLAG_UPDATE_ONLY);
    refuse_together(call, FLAG_IF_ABSENT, FLAG_UPDATE_IF);
    for (size_t i = 0; i < COUNT_OF(merging); i++) {
        refuse_together(call, merging[i], FLAG_OP_COLUMN);
        if (has_flag(call, merging[i])) l->action = LOAD_MERGE;
    }
    l->merge = (upw_merge){.struct_size = sizeof l->merge,
                           .update_matched = !has_flag(call, FLAG_IF_ABSENT),
                           .insert_unmatched = !has_flag(call, FLAG_UPDATE_ONLY),
                           .update_if = flag_text(call, FLAG_UPDATE_IF),
                           .replace_whole_rows = !l->write.partial};
}

static load start_load(invocation *call, const input_options *input, load_action action) {
    return (load){.input = input,
                  .action = action,
                  .write = chosen_write_options(call),
                  .ack = has_flag(call, FLAG_ACK)};
}

upw_status run_upsert(invocation *call, upw_error *err) {
    double started = seconds_now();
    input_options input = chosen_input(call);
    load l = start_load(call, &input, LOAD_UPSERT);
    choose_merge(call, &l);
    if (call->operands.count == 1) {
        if (isatty(STDIN_FILENO)) usage_error(call, "name a file, or - to type the rows");
        text_list_add(&call->operands, span_of("-"));
    }
    TRY(open_table(call, TO_WRITE, err));
    l.table = call->table;
    if (l.action == LOAD_UPSERT && !input.partial && !has_key(call->schema)) l.action = LOAD_APPEND;
    upw_status rc = UPW_OK;
    for (size_t i = 1; i < call->operands.count && rc == UPW_OK; i++)
        rc = load_file(&l, call->operands.items[i], call->schema, err);
    const char *verb = l.action == LOAD_APPEND ? "Appended" : "Upserted";
    return conclude_load(&l, verb, started, rc, err);
}

upw_status run_update(invocation *call, upw_error *err) {
    if (!has_flag(call, FLAG_SET)) usage_error(call, "update needs --set");
    size_t count;
    const upw_setting *assignments = flag_settings(call, FLAG_SET, &count);
    upw_write_options options = chosen_write_options(call);
    upw_write_result result = {.struct_size = sizeof result};
    TRY(open_table(call, TO_WRITE, err));
    TRY(upw_update(call->table, flag_text(call, FLAG_WHERE), assignments, count, &options, &result,
                   err));
    summarize("Updated %s.", counted(result.updated, "row").text);
    return UPW_OK;
}

static upw_status delete_listed(invocation *call, upw_error *err) {
    upw_write_options options = chosen_write_options(call);
    upw_batch *keys;
    TRY(parse_keys(call, &keys, err));
    /* A deletion by key does not look at the old rows, so only a lookup tells how many there are.
     */
    uint64_t live = 0;
    upw_status rc = UPW_OK;
    if (shows_summaries()) rc = count_live_keys(call->table, call->schema, keys, &live, err);
    if (rc == UPW_OK) rc = upw_delete_keys(call->table, keys, &options, NULL, err);
    if (rc == UPW_OK) summarize_deletion(live, upw_batch_rows(keys));
    upw_batch_free(keys);
    return rc;
}

static upw_status delete_matching(invocation *call, upw_error *err) {
    upw_write_options options = chosen_write_options(call);
    upw_write_result result = {.struct_size = sizeof result};
    TRY(upw_delete_where(call->table, flag_text(call, FLAG_WHERE), &options, &result, err));
    summarize("Deleted %s.", counted(result.deleted, "row").text);
    return UPW_OK;
}

static upw_status delete_from_file(invocation *call, upw_error *err) {
    double started = seconds_now();
    input_options input = chosen_input(call);
    input.keys_only = input.ignore_unknown_columns = true;
    load l = start_load(call, &input, LOAD_DELETE);
    l.table = call->table;
    upw_schema *key;
    TRY(key_schema(call->schema, &key, err));
    upw_status rc = load_file(&l, flag_text(call, FLAG_FILE), key, err);
    upw_schema_free(key);
    return conclude_load(&l, "Deleted", started, rc, err);
}

upw_status run_delete(invocation *call, upw_error *err) {
    bool listed = call->operands.count > 1;
    if (listed + has_flag(call, FLAG_WHERE) + has_flag(call, FLAG_FILE) != 1)
        usage_error(call, "delete needs keys, --where or --file, and only one of them");
    refuse_without(call, FLAG_ACK, FLAG_FILE);
    TRY(open_table(call, TO_WRITE, err));
    if (listed) return delete_listed(call, err);
    return has_flag(call, FLAG_WHERE) ? delete_matching(call, err) : delete_from_file(call, err);
}
