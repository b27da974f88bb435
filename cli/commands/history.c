/* versions, tag and restore. */
#include <inttypes.h>

#include "commands/commands.h"
#include "commands/reports.h"
#include "commands/session.h"
#include "terminal.h"

static upw_status fetch_tags(const invocation *call, json_t **out, upw_error *err) {
    char *text;
    TRY(upw_list_tags(call->table, &text, err));
    return report_parse(text, out, err);
}

static void add_time_and_tags(json_t *version, const json_t *tags) {
    buffer names = {0};
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *tag = json_array_get(tags, i);
        if (report_number(tag, "version") == report_number(version, "version"))
            buffer_printf(&names, "%s%s", names.size ? "," : "", report_text(tag, "name"));
    }
    if (names.size) json_object_set_new(version, "tags", json_string(buffer_text(&names)));
    json_object_set(version, "timestamp", json_object_get(version, "timestamp_ms"));
    buffer_free(&names);
}

upw_status run_versions(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    char *text;
    json_t *versions, *tags = NULL;
    TRY(open_table(call, TO_READ, err));
    TRY(upw_list_versions(call->table, &text, err));
    TRY(report_parse(text, &versions, err));
    upw_status rc;
    CHECK(fetch_tags(call, &tags, err));
    for (size_t i = 0; i < json_array_size(versions); i++)
        add_time_and_tags(json_array_get(versions, i), tags);
    rc = print_report_rows(
        format, versions,
        "version int64, timestamp timestamp(ms, UTC), rows int64, fragments int64, tags string",
        err);
done:
    json_decref(tags);
    json_decref(versions);
    return rc;
}

/* A checkpoint may have made it a later version than was asked for. */
static upw_status summarize_tag(const invocation *call, const char *name, upw_error *err) {
    json_t *tags;
    TRY(fetch_tags(call, &tags, err));
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (strcmp(report_text(json_array_get(tags, i), "name"), name) == 0)
            summarize("Tagged version %" PRIu64 " as %s.",
                      report_number(json_array_get(tags, i), "version"), name);
    json_decref(tags);
    return UPW_OK;
}

upw_status run_tag(invocation *call, upw_error *err) {
    refuse_together(call, FLAG_DROP_TAG, FLAG_VERSION);
    refuse_together(call, FLAG_DROP_TAG, FLAG_MOVE);
    const char *name = call->operands.items[1];
    uint64_t version = flag_number(call, FLAG_VERSION, 1, INT64_MAX);
    TRY(open_table(call, TO_ADMINISTER, err));
    if (has_flag(call, FLAG_DROP_TAG)) {
        TRY(upw_drop_tag(call->table, name, err));
        summarize("Dropped the tag %s.", name);
        return UPW_OK;
    }
    uint64_t as_stored = version;
    if (!version) TRY(upw_table_version(call->table, &version, err));
    TRY(upw_set_tag(call->table, name, version, as_stored, has_flag(call, FLAG_MOVE), err));
    return summarize_tag(call, name, err);
}

upw_status run_restore(invocation *call, upw_error *err) {
    refuse_together(call, FLAG_VERSION, FLAG_TAG);
    if (!has_flag(call, FLAG_VERSION) && !has_flag(call, FLAG_TAG))
        usage_error(call, "restore needs --version or --tag");
    uint64_t version = flag_number(call, FLAG_VERSION, 1, INT64_MAX), committed;
    TRY(open_table(call, TO_ADMINISTER, err));
    TRY(upw_restore(call->table, version, flag_text(call, FLAG_TAG), 0, &committed, err));
    summarize("Restored it as version %" PRIu64 ". Version %" PRIu64 " is the table as it was.",
              committed, committed - 1);
    return UPW_OK;
}
