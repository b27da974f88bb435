#include "commands/session.h"

#include <unistd.h>

#include "input/csv.h"
#include "input/key_text.h"
#include "terminal.h"

static void tell_log(void *context, upw_log_level level, const char *message) {
    (void)context;
    if (level >= UPW_LOG_WARNING) warn("%s", message);
}

upw_open_options open_options(const invocation *call, purpose why) {
    return (upw_open_options){
        .struct_size = sizeof(upw_open_options),
        .durability = (upw_durability)(flag_choice(call, FLAG_DURABILITY) + 1),
        .read_only = why == TO_READ,
        .takeover = has_flag(call, FLAG_TAKEOVER),
        .manual_maintenance = why != TO_WRITE || has_flag(call, FLAG_NO_MAINTENANCE),
        .busy_timeout_ms = flag_time(call, FLAG_WAIT, 1000),
        .memory_bytes = flag_bytes(call, FLAG_MEMORY),
        .share_memory = true,
        .version = flag_number(call, FLAG_BASE_VERSION, 1, INT64_MAX),
        .history_seconds = flag_time(call, FLAG_HISTORY, 1),
        .log = tell_log,
        .storage = call->storage,
        .storage_count = call->values[FLAG_STORAGE].count,
    };
}

upw_status open_table(invocation *call, purpose why, upw_error *err) {
    upw_open_options options = open_options(call, why);
    upw_status rc = upw_open(table_path(call), &options, &call->table, err);
    if (rc == UPW_NOT_FOUND) {
        buffer longer = {0};
        buffer_printf(&longer, "%s.lance", table_path(call));
        if (access(buffer_text(&longer), F_OK) == 0)
            extend_error(err, " (did you mean %s?)", longer.data);
        buffer_free(&longer);
    }
    TRY(rc);
    call->has_written = !options.manual_maintenance;
    if (why == TO_WRITE || why == TO_ADMINISTER) catch_interrupts();
    return upw_table_schema(call->table, &call->schema, err);
}

upw_status close_table(invocation *call, upw_status rc, upw_error *err) {
    if (!call->table) return rc;
    upw_error later;
    /* The rows are committed whatever becomes of this, so its failure is not the command's. */
    if (rc == UPW_OK && call->has_written && !interrupting_signal() &&
        upw_maintain(call->table, &later) != UPW_OK)
        warn("the rows are written, but maintenance failed: %s", later.message);
    upw_status closed = upw_close(call->table, rc == UPW_OK ? err : &later);
    if (rc != UPW_OK && closed != UPW_OK) warn("%s", later.message);
    call->table = NULL;
    return rc == UPW_OK ? closed : rc;
}

upw_status parse_keys(invocation *call, upw_batch **out, upw_error *err) {
    input_options options = chosen_input(call);
    return keys_from_arguments(call->schema, &options, text_list_items(&call->operands) + 1,
                               call->operands.count - 1, out, err);
}

output_format chosen_output(const invocation *call) {
    int choice = flag_choice(call, FLAG_OUTPUT);
    if (choice == OUTPUT_ARROW && output_is_terminal())
        usage_error(call, "Arrow is binary; send it to a file or a pipe");
    if (choice >= 0) return (output_format)choice;
    return output_is_terminal() ? OUTPUT_TABLE : OUTPUT_JSONL;
}

static convention chosen_convention(const invocation *call, flag_id id) {
    return has_flag(call, id) ? (convention)flag_choice(call, id) : UNSETTLED;
}

static char chosen_delimiter(const invocation *call) {
    const char *text = flag_text(call, FLAG_DELIMITER);
    if (!text) return 0;
    if (is_one_of(span_of(text), "tab|\\t")) return '\t';
    if (is_one_of(span_of(text), "none")) return NO_DELIMITER;
    if (strlen(text) != 1 || strchr("\"\r\n", text[0]))
        usage_error(call, "--delimiter takes one character, 'tab' or 'none', not '%s'", text);
    return text[0];
}

input_options chosen_input(const invocation *call) {
    refuse_together(call, FLAG_HEADER_LINE, FLAG_NO_HEADER);
    return (input_options){
        .format = (input_format)flag_choice(call, FLAG_FORMAT),
        .encoding = flag_text(call, FLAG_ENCODING),
        .delimiter = chosen_delimiter(call),
        .quoting = (quoting)(flag_choice(call, FLAG_QUOTING) + 1),
        .header_line = flag_number(call, FLAG_HEADER_LINE, 1, INT32_MAX),
        .no_header = has_flag(call, FLAG_NO_HEADER),
        .decimal_mark = chosen_convention(call, FLAG_DECIMAL_MARK),
        .date_order = chosen_convention(call, FLAG_DATE_ORDER),
        .epoch = (epoch_unit)flag_choice(call, FLAG_EPOCH),
        .null_word = flag_text(call, FLAG_NULL),
        .op_column = flag_text(call, FLAG_OP_COLUMN),
        .batch_rows = flag_number(call, FLAG_BATCH_ROWS, 1, UPW_MAX_BATCH_ROWS),
        .skip_bad_rows = has_flag(call, FLAG_SKIP_BAD_ROWS),
        .ignore_unknown_columns = has_flag(call, FLAG_IGNORE_UNKNOWN_COLUMNS),
        .partial = has_flag(call, FLAG_PARTIAL),
    };
}

upw_write_options chosen_write_options(invocation *call) {
    upw_write_options options = {.struct_size = sizeof options,
                                 .partial = has_flag(call, FLAG_PARTIAL)};
    options.parameters = flag_parameters(call, &options.parameter_count);
    return options;
}

void summarize_deletion(uint64_t deleted, uint64_t keys) {
    if (deleted == keys)
        summarize("Deleted %s.", counted(deleted, "row").text);
    else
        summarize("Deleted %s; %s had no row.", counted(deleted, "row").text,
                  counted(keys - deleted, "key").text);
}

upw_status conclude_load(const load *l, const char *verb, double started, upw_status rc,
                         upw_error *err) {
    double seconds = seconds_now() - started;
    if (l->skipped) warn("skipped %s in all", counted(l->skipped, "bad row").text);
    if (rc != UPW_OK) {
        if (l->rows) extend_error(err, "; %s committed before that", counted(l->rows, "row").text);
    } else if (l->action == LOAD_MERGE) {
        summarize("Of %s, inserted %s and updated %s.", counted(l->rows, "row").text,
                  grouped(l->inserted).text, grouped(l->updated).text);
    } else if (l->action == LOAD_DELETE) {
        summarize_deletion(l->deleted, l->rows);
    } else if (l->input->op_column) {
        summarize("Applied %s in %.2f s.", counted(l->rows, "change").text, seconds);
    } else if (l->repeated || l->may_repeat_more) {
        summarize("%s %s%s of %s read in %.2f s.", verb, l->may_repeat_more ? "at most " : "",
                  counted(l->rows - l->repeated, "row").text, grouped(l->rows).text, seconds);
    } else {
        summarize("%s %s in %.2f s.", verb, counted(l->rows, "row").text, seconds);
    }
    return rc;
}
