#include "input/key_text.h"

#include <inttypes.h>

#include "input/convert.h"
#include "input/keys.h"

typedef struct key_parser {
    upw_schema *schema; /* The key's columns. */
    survey nothing_seen;
    converter key;
    csv_fields fields;
    upw_builder *builder;
} key_parser;

/* The parser must be freed even if this fails. */
static upw_status parser_init(key_parser *p, const upw_schema *schema, const input_options *options,
                              upw_error *err) {
    *p = (key_parser){0};
    TRY(key_schema(schema, &p->schema, err));
    survey_start(&p->nothing_seen, options, ',');
    survey_settle(&p->nothing_seen, NULL);
    converter_init(&p->key, upw_schema_root(p->schema), &p->nothing_seen, NULL, false);
    return upw_builder_new(p->schema, &p->builder, err);
}

static void parser_free(key_parser *p) {
    upw_builder_free(p->builder);
    csv_fields_free(&p->fields);
    converter_free(&p->key);
    survey_free(&p->nothing_seen);
    upw_schema_free(p->schema);
}

static upw_status append_cells(key_parser *p, const cell *cells, size_t count, upw_error *err) {
    const converter *columns = p->key.children;
    if (count != p->key.child_count) {
        set_error(err, UPW_INVALID, "expected a value for each of ");
        for (size_t i = 0; i < p->key.child_count; i++)
            extend_error(err, "%s%s", i ? "," : "", columns[i].name.data);
        return UPW_INVALID;
    }
    for (size_t i = 0; i < count; i++)
        TRY(convert_cell(&columns[i], upw_builder_child(p->builder, i), &cells[i], err));
    return upw_builder_end(p->builder, err);
}

static upw_status append_argument(key_parser *p, span text, upw_error *err) {
    if (p->key.child_count == 1) return append_cells(p, &(cell){text, CELL_QUOTED}, 1, err);
    TRY(csv_split(text, ',', 0, &p->fields, err));
    return append_cells(p, p->fields.cells, p->fields.count, err);
}

upw_status keys_from_arguments(const upw_schema *schema, const input_options *options,
                               const char *const *arguments, size_t count, upw_batch **out,
                               upw_error *err) {
    key_parser p;
    upw_status rc = parser_init(&p, schema, options, err);
    for (size_t i = 0; rc == UPW_OK && i < count; i++) {
        rc = append_argument(&p, span_of(arguments[i]), err);
        if (rc != UPW_OK) prefix_error(err, "key '%s': ", excerpt(span_of(arguments[i])).text);
    }
    if (rc == UPW_OK) rc = upw_builder_finish(p.builder, out, err);
    parser_free(&p);
    return rc;
}

/* A line that is no valid key is the key of no row. */
static upw_status is_key_of_row(key_parser *p, upw_table *table, const splitter *syntax, span line,
                                bool *out, upw_error *err) {
    upw_batch *key = NULL;
    uint64_t live = 0;
    upw_status rc;
    CHECK(csv_split(line, syntax->delimiter, syntax->unquoted ? CSV_UNQUOTED : 0, &p->fields, err));
    CHECK(append_cells(p, p->fields.cells, p->fields.count, err));
    CHECK(upw_builder_finish(p->builder, &key, err));
    rc = count_live_keys(table, p->schema, key, &live, err);
done:
    upw_builder_cancel_row(p->builder);
    upw_batch_free(key);
    *out = live > 0;
    return rc == UPW_INVALID || rc == AMBIGUOUS ? UPW_OK : rc;
}

upw_status refuse_header_that_is_a_key(upw_table *table, const upw_schema *schema,
                                       const input_options *options, const dialect *d, span head,
                                       upw_error *err) {
    if (!d->header_line || options->header_line) return UPW_OK;
    splitter lines = {LAYOUT_DELIMITED, d->start.delimiter, .unquoted = d->start.unquoted,
                      .line = 1};
    if (d->lists_keys && !options->delimiter) lines.delimiter = NO_DELIMITER;
    head.size = d->start.at;
    key_parser p;
    record r;
    bool is_key = false;
    upw_status rc = parser_init(&p, schema, options, err);
    while (rc == UPW_OK && !is_key && split_next(&lines, head, true, &r))
        rc = is_key_of_row(&p, table, &lines, record_text(head, &r), &is_key, err);
    parser_free(&p);
    if (!is_key) return rc;
    bool was_split = lines.delimiter == NO_DELIMITER && d->header_width > 1;
    return FAIL(err, AMBIGUOUS,
                "line %" PRIu64 ": '%s' looks like %s, but it is also the key of a row. Pass "
                "--no-header%s to delete that row too, or --header-line %" PRIu64 " to keep it",
                r.line, excerpt(record_text(head, &r)).text,
                r.line == d->header_line ? "the header" : "a title above the header",
                was_split ? " --delimiter none" : "", d->header_line);
}
