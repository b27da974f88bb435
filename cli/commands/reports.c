#include "commands/reports.h"

#include "terminal.h"

upw_status report_parse(char *text, json_t **out, upw_error *err) {
    json_error_t fault;
    *out = json_loads(text, JSON_DECODE_ANY, &fault);
    upw_free(text);
    return *out ? UPW_OK : INVALID(err, "cannot read the library's report: %s", fault.text);
}

uint64_t report_number(const json_t *object, const char *name) {
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

const char *report_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static int gather(const char *text, size_t size, void *to) {
    buffer_add(to, (span){text, size});
    return 0;
}

upw_status print_report(const json_t *report, upw_error *err) {
    buffer text = {0};
    json_dump_callback(report, gather, &text,
                       JSON_ENCODE_ANY | (output_is_terminal() ? JSON_INDENT(2) : JSON_COMPACT));
    buffer_put_char(&text, '\n');
    return print_buffer(&text, err);
}

static upw_value value_of(const json_t *member) {
    if (json_is_string(member)) return upw_text(json_string_value(member));
    if (json_is_integer(member)) return upw_int(json_integer_value(member));
    return (upw_value){json_is_boolean(member) ? UPW_BOOL : UPW_NULL,
                       .as.boolean = json_is_true(member)};
}

static upw_status append_rows(upw_builder *to, const upw_field *columns, const json_t *rows,
                              upw_error *err) {
    for (size_t row = 0; row < json_array_size(rows); row++) {
        for (size_t i = 0; i < upw_field_child_count(columns); i++) {
            const char *name = upw_field_name(upw_field_child(columns, i));
            upw_value value = value_of(json_object_get(json_array_get(rows, row), name));
            TRY(upw_builder_append(upw_builder_child(to, i), value, err));
        }
        TRY(upw_builder_end(to, err));
    }
    return UPW_OK;
}

upw_status print_report_rows(output_format format, const json_t *rows, const char *schema,
                             upw_error *err) {
    upw_schema *parsed = NULL;
    upw_builder *builder = NULL;
    upw_batch *batch = NULL;
    upw_status rc;
    CHECK(upw_schema_parse(schema, &parsed, err));
    CHECK(upw_builder_new(parsed, &builder, err));
    CHECK(append_rows(builder, upw_schema_root(parsed), rows, err));
    CHECK(upw_builder_finish(builder, &batch, err));
    rc = print_batch(format, batch, err);
done:
    upw_batch_free(batch);
    upw_builder_free(builder);
    upw_schema_free(parsed);
    return rc;
}
