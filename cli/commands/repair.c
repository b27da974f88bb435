/* repair. */
#include "commands/commands.h"
#include "commands/reports.h"
#include "commands/session.h"
#include "terminal.h"

enum { SHOWN_KEYS = 10 };

static bool report_flag(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

static void put_line(buffer *to, const char *lead, const char *text) {
    buffer_printf(to, "%s", lead);
    put_printable(to, span_of(text));
    buffer_put_char(to, '\n');
}

static void put_keys(buffer *to, const json_t *keys) {
    for (size_t i = 0; i < json_array_size(keys) && i < SHOWN_KEYS; i++) {
        const json_t *lost = json_array_get(keys, i);
        char *key = json_dumps(json_object_get(lost, "key"), 0);
        put_line(to, report_flag(lost, "older_row_returns") ? "    older row: " : "    no row:    ",
                 key ? key : "");
        free(key);
    }
    if (json_array_size(keys) > SHOWN_KEYS) buffer_printf(to, "    ...\n");
}

static void put_repair(buffer *to, const json_t *repair) {
    put_line(to, "", report_text(repair, "path"));
    put_line(to, "  Problem: ", report_text(repair, "problem"));
    put_line(to, "  ", report_text(repair, "outcome"));
    uint64_t saved = report_number(repair, "saved_rows"), lost = report_number(repair, "lost_rows");
    if (saved) buffer_printf(to, "  Saved: %s\n", counted(saved, "row").text);
    if (json_is_null(json_object_get(repair, "lost_rows")))
        buffer_printf(to, "  Lost: an unknown number of rows\n");
    else if (lost)
        buffer_printf(to, "  Lost: %s\n", counted(lost, "row").text);
    put_keys(to, json_object_get(repair, "lost_keys"));
    if (report_flag(repair, "old_rows_may_return"))
        buffer_printf(to, "  Rows that were replaced or deleted may be back.\n");
    if (*report_text(repair, "lost_rows_file"))
        put_line(to, "  What is left of them: ", report_text(repair, "lost_rows_file"));
}

static upw_status print_story(const json_t *report, bool dry_run, upw_error *err) {
    const json_t *repairs = json_object_get(report, "repairs");
    buffer text = {0};
    for (size_t i = 0; i < json_array_size(repairs); i++)
        put_repair(&text, json_array_get(repairs, i));
    const char *loss = report_flag(report, "lossless") ? "without loss" : "with the losses above";
    if (!json_array_size(repairs))
        buffer_printf(&text, "No damage.\n");
    else if (dry_run)
        buffer_printf(&text, "Nothing was changed. The table can be repaired %s.\n", loss);
    else
        buffer_printf(&text, "Repaired %s. The damaged files and the report are in %s.\n", loss,
                      report_text(report, "directory"));
    return print_buffer(&text, err);
}

upw_status run_repair(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    upw_open_options options = open_options(call, TO_ADMINISTER);
    upw_repair_options repair = {sizeof repair, has_flag(call, FLAG_DRY_RUN), progress_callback()};
    char *text;
    json_t *report;
    catch_interrupts();
    progress_start("Verifying", PROGRESS_BYTES);
    TRY(upw_repair(table_path(call), &options, &repair, &text, err));
    progress_end();
    TRY(report_parse(text, &report, err));
    upw_status rc;
    if (format == OUTPUT_TABLE)
        rc = print_story(report, repair.dry_run, err);
    else if (is_json(format))
        rc = print_report(report, err);
    else
        rc = print_report_rows(format, json_object_get(report, "repairs"),
                               "path string, problem string, action string, outcome string, "
                               "lossless bool, kept string, saved_rows int64, lost_rows int64, "
                               "old_rows_may_return bool, lost_rows_file string",
                               err);
    bool lost = !repair.dry_run && !report_flag(report, "lossless");
    if (lost) call->exit_status = EXIT_DATA_LOST;
    if (lost && format != OUTPUT_TABLE)
        warn("the repair could not save everything; %s/report.json says what is lost",
             report_text(report, "directory"));
    json_decref(report);
    return rc;
}
