/* flush, compact, checkpoint, optimize, gc, prewarm, verify and inspect. */
#include "commands/commands.h"
#include "commands/reports.h"
#include "commands/session.h"
#include "terminal.h"

static upw_status run_step(invocation *call, upw_status (*step)(upw_table *, upw_error *),
                           const char *verb, upw_error *err) {
    double started = seconds_now();
    TRY(open_table(call, TO_ADMINISTER, err));
    TRY(step(call->table, err));
    summarize("%s %s in %.2f s.", verb, table_path(call), seconds_now() - started);
    return UPW_OK;
}

upw_status run_flush(invocation *call, upw_error *err) {
    return run_step(call, upw_flush, "Flushed", err);
}

upw_status run_compact(invocation *call, upw_error *err) {
    return run_step(call, upw_compact, "Compacted", err);
}

upw_status run_checkpoint(invocation *call, upw_error *err) {
    return run_step(call, upw_checkpoint, "Checkpointed", err);
}

upw_status run_optimize(invocation *call, upw_error *err) {
    return run_step(call, upw_optimize, "Optimized", err);
}

/* All of a report on files as JSON, or else its list of them as rows. */
static upw_status print_files(output_format format, const json_t *report, const char *list,
                              const char *schema, upw_error *err) {
    const json_t *rows = json_object_get(report, list);
    if (is_json(format)) return print_report(report, err);
    if (format == OUTPUT_TABLE && json_array_size(rows) == 0) return UPW_OK;
    return print_report_rows(format, rows, schema, err);
}

upw_status run_gc(invocation *call, upw_error *err) {
    refuse_together(call, FLAG_OLDER_THAN, FLAG_HISTORY);
    output_format format = chosen_output(call);
    upw_gc_options options = {.struct_size = sizeof options,
                              .retention_seconds = flag_time(call, FLAG_OLDER_THAN, 1),
                              .dry_run = has_flag(call, FLAG_DRY_RUN),
                              .foreign_versions = has_flag(call, FLAG_FOREIGN_VERSIONS)};
    char *text;
    json_t *report;
    TRY(open_table(call, TO_ADMINISTER, err));
    TRY(upw_gc(call->table, &options, &text, err));
    TRY(report_parse(text, &report, err));
    upw_status rc = UPW_OK;
    if (format != OUTPUT_TABLE || options.dry_run || has_flag(call, FLAG_OUTPUT))
        rc = print_files(format, report, "removed", "kind string, bytes int64, path string", err);
    summarize("%s %s (%s).", options.dry_run ? "Would remove" : "Removed",
              counted(report_number(report, "files"), "file").text,
              byte_size(report_number(report, "bytes")).text);
    json_decref(report);
    return rc;
}

upw_status run_prewarm(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    const text_list *columns = flag_items(call, FLAG_COLUMNS);
    const text_list *indexes = flag_items(call, FLAG_INDEXES);
    bool all_columns = columns->count == 1 && strcmp(columns->items[0], "*") == 0;
    upw_prewarm_options options = {.struct_size = sizeof options,
                                   .all_columns = all_columns,
                                   .columns = text_list_items(columns),
                                   .column_count = all_columns ? 0 : columns->count,
                                   .indexes = text_list_items(indexes),
                                   .index_count = indexes->count,
                                   .progress = progress_callback()};
    char *text;
    json_t *report;
    double started = seconds_now();
    TRY(open_table(call, TO_READ, err));
    progress_start("Loading", PROGRESS_BYTES);
    TRY(upw_prewarm(call->table, &options, &text, err));
    progress_end();
    TRY(report_parse(text, &report, err));
    upw_status rc = UPW_OK;
    if (is_json(format)) {
        rc = print_report(report, err);
    } else if (format != OUTPUT_TABLE) {
        json_t *row = json_pack("[O]", report);
        rc = print_report_rows(format, row, "bytes int64, fetched_bytes int64", err);
        json_decref(row);
    }
    summarize("Loaded %s of %s in %.2f s.", byte_size(report_number(report, "bytes")).text,
              table_path(call), seconds_now() - started);
    json_decref(report);
    return rc;
}

upw_status run_verify(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    upw_progress progress = progress_callback();
    char *text;
    json_t *report;
    catch_interrupts();
    progress_start("Verifying", PROGRESS_BYTES);
    upw_open_options options = open_options(call, TO_READ);
    TRY(upw_verify(table_path(call), &options, &progress, &text, err));
    progress_end();
    TRY(report_parse(text, &report, err));
    const json_t *damage = json_object_get(report, "damage");
    size_t damaged = json_array_size(damage);
    upw_status rc = UPW_OK;
    if (format != OUTPUT_TABLE)
        rc = print_files(format, report, "damage", "path string, problem string, rebuildable bool",
                         err);
    /* In full, which a table would cut short. */
    for (size_t i = 0; i < damaged; i++) {
        const json_t *file = json_array_get(damage, i);
        complain("%s: %s%s", report_text(file, "path"), report_text(file, "problem"),
                 json_is_true(json_object_get(file, "rebuildable")) ? " (it will be rebuilt)" : "");
    }
    short_text files = counted(report_number(report, "files"), "file");
    if (damaged)
        rc = FAIL(err, UPW_CORRUPT, "found %s in %s; see `upwell repair --dry-run`",
                  counted(damaged, "fault").text, files.text);
    else
        summarize("No damage in %s (%s).", files.text,
                  byte_size(report_number(report, "bytes")).text);
    json_decref(report);
    return rc;
}

upw_status run_inspect(invocation *call, upw_error *err) {
    upw_open_options options = open_options(call, TO_READ);
    for (size_t i = 0; i < call->operands.count; i++) {
        char *text;
        TRY(upw_inspect(call->operands.items[i], &options, &text, err));
        buffer shown = {0};
        if (call->operands.count > 1)
            buffer_printf(&shown, "%s==> %s <==\n", i ? "\n" : "", call->operands.items[i]);
        for (const char *line = text, *end; *line; line = end + (*end != '\0')) {
            end = strchrnul(line, '\n');
            put_printable(&shown, span_between(line, end));
            buffer_put_char(&shown, '\n');
        }
        upw_free(text);
        TRY(print_buffer(&shown, err));
    }
    return UPW_OK;
}
