/* Rows in and out. Arrow tables cross as IPC streams. Plain objects go through the engine's
 * builder, so that they are checked against the columns' types as any other input is. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "addon.h"
#include "json_text.h"

#define REPLY_BYTES 512
#define MAX_DATE_MS 8.64e15

static int64_t read_bytes(void *context, void *into, size_t size) {
    wire *rest = context;
    if (size > rest->size) size = rest->size;
    if (size == 0) return 0;
    memcpy(into, rest->data, size);
    rest->data += size;
    rest->size -= size;
    return (int64_t)size;
}

upw_status read_schema(job *j) {
    wire schema = wire_member(j->arguments, "schema");
    if (schema.tag == WIRE_NULL) return UPW_OK;
    if (schema.tag == WIRE_TEXT) {
        const char *text = wire_text(j, schema);
        return text ? upw_schema_parse(text, &j->schema, &j->err) : j->failure;
    }
    upw_ipc_reader *reader;
    TRY(upw_ipc_reader_open(read_bytes, &schema, &reader, &j->err));
    j->schema = upw_schema_retain(upw_ipc_reader_schema(reader));
    upw_ipc_reader_free(reader);
    return UPW_OK;
}

/* JavaScript counts time in milliseconds, whatever the column's unit; text is exact in any. */
static upw_status append_time(job *j, upw_builder *builder, const upw_field *field, double ms) {
    if (!(fabs(ms) <= MAX_DATE_MS)) return job_fail(j, UPW_INVALID, "the date is invalid");
    time_t seconds = (time_t)floor(ms / 1000);
    long micros = lround(fmin((ms - (double)seconds * 1000) * 1000, 999999));
    struct tm t;
    if (!gmtime_r(&seconds, &t)) return job_fail(j, UPW_INVALID, "the date is out of range");
    char text[96];
    int size =
        snprintf(text, sizeof text, "%04d-%02d-%02d", t.tm_year + 1900, t.tm_mon + 1, t.tm_mday);
    if (upw_field_type(field) != UPW_TYPE_DATE || seconds % 86400 || micros)
        snprintf(text + size, sizeof text - size, "T%02d:%02d:%02d.%06ldZ", t.tm_hour, t.tm_min,
                 t.tm_sec, micros);
    return upw_builder_append(builder, upw_text(text), &j->err);
}

static upw_status append(job *j, upw_builder *builder, const upw_field *field, wire value);

static upw_status append_child(job *j, upw_builder *builder, const upw_field *field, size_t index,
                               wire value) {
    return append(j, upw_builder_child(builder, index), upw_field_child(field, index), value);
}

/* Fills a struct or a map. */
static upw_status append_members(job *j, upw_builder *builder, const upw_field *field,
                                 wire object) {
    for (wire key, value; wire_next(&object, &key) && wire_next(&object, &value);) {
        if (upw_field_type(field) == UPW_TYPE_MAP) {
            upw_builder *entry = upw_builder_child(builder, 0);
            TRY(append_child(j, entry, upw_field_child(field, 0), 0, key));
            TRY(append_child(j, entry, upw_field_child(field, 0), 1, value));
            TRY(upw_builder_end(entry, &j->err));
        } else {
            size_t index;
            const char *name = wire_text(j, key);
            if (!name) return j->failure;
            TRY(upw_field_find(field, name, &index, &j->err));
            TRY(append_child(j, builder, field, index, value));
        }
    }
    return upw_builder_end(builder, &j->err);
}

/* The recursion follows the column's type, whose depth the engine bounds. */
static upw_status append(job *j, upw_builder *builder, const upw_field *field, wire value) {
    upw_type type = upw_field_type(field);
    if (value.tag != WIRE_NULL && value.tag != WIRE_TEXT && value.tag != WIRE_BYTES &&
        holds_json(field))
        return append_json(j, builder, field, value);
    bool is_time = type == UPW_TYPE_DATE || type == UPW_TYPE_TIMESTAMP;
    if (value.tag == WIRE_NUMBER && type == UPW_TYPE_FLOAT)
        return upw_builder_append(builder, upw_float(wire_number(value)), &j->err);
    if (value.tag == WIRE_DATE || (value.tag == WIRE_NUMBER && is_time))
        return append_time(j, builder, field, wire_number(value));
    if (value.tag == WIRE_OBJECT && (type == UPW_TYPE_STRUCT || type == UPW_TYPE_MAP))
        return append_members(j, builder, field, value);
    if (type == UPW_TYPE_LIST || type == UPW_TYPE_FIXED_LIST) {
        if (value.tag == WIRE_LIST) {
            for (wire item; wire_next(&value, &item);)
                TRY(append_child(j, builder, field, 0, item));
            return upw_builder_end(builder, &j->err);
        }
        if (value.tag == WIRE_BYTES) {
            upw_builder *items = upw_builder_child(builder, 0);
            for (size_t i = 0; i < value.size; i++)
                TRY(upw_builder_append(items, upw_int((uint8_t)value.data[i]), &j->err));
            return upw_builder_end(builder, &j->err);
        }
    }
    if (value.tag == WIRE_LIST || value.tag == WIRE_OBJECT)
        return job_fail(j, UPW_INVALID, "column '%s' cannot hold an %s", upw_field_name(field),
                        value.tag == WIRE_LIST ? "array" : "object");
    upw_value scalar = wire_scalar(j, value);
    TRY(j->failure);
    return upw_builder_append_at(builder, &scalar, &j->err);
}

/* Narrows j->schema to the named columns, or to the key's if there is no list. An empty list, as
 * from no rows, keeps them all. */
static upw_status choose_columns(job *j) {
    const upw_field *root = upw_schema_root(j->schema);
    size_t count;
    const char *const *names = get_names(j, j->arguments, "columns", &count);
    const upw_field **fields = job_allocate(j, count + UPW_MAX_KEY_COLUMNS, sizeof *fields);
    if (!fields || j->failure || (names && !count)) return j->failure;
    for (size_t i = 0, index; names && i < count; i++) {
        TRY(upw_field_find(root, names[i], &index, &j->err));
        fields[i] = upw_field_child(root, index);
    }
    for (size_t i = 0; !names && i < upw_field_child_count(root); i++) {
        int32_t position = upw_field_key_position(upw_field_child(root, i));
        if (position < 1 || position > UPW_MAX_KEY_COLUMNS) continue;
        fields[position - 1] = upw_field_child(root, i);
        count++;
    }
    if (!names && !count) return job_fail(j, UPW_INVALID, "the table has no primary key");
    upw_schema *chosen;
    TRY(upw_schema_of(fields, count, &chosen, &j->err));
    upw_schema_free(j->schema);
    j->schema = chosen;
    return UPW_OK;
}

static upw_status build_rows(job *j, upw_builder *builder) {
    const upw_field *root = upw_schema_root(j->schema);
    size_t columns = upw_field_child_count(root);
    wire rows = wire_member(j->arguments, "rows");
    for (wire row, value; wire_next(&rows, &row);) {
        if (row.tag == WIRE_OBJECT) { /* It leaves out some of the columns. */
            TRY(append_members(j, builder, root, row));
            continue;
        }
        if (wire_count(row) != columns)
            return job_fail(j, UPW_INVALID, "expected %zu values in each row or key", columns);
        for (size_t i = 0; wire_next(&row, &value); i++)
            TRY(append_child(j, builder, root, i, value));
        TRY(upw_builder_end(builder, &j->err));
    }
    return upw_builder_finish(builder, &j->input, &j->err);
}

static upw_status copy_row(job *j, upw_builder *builder, const upw_field *field,
                           const upw_array *array, size_t row) {
    upw_type type = upw_field_type(field);
    if (upw_array_is_null(array, row)) return upw_builder_append(builder, (upw_value){0}, &j->err);
    if (type == UPW_TYPE_DECIMAL) {
        char text[UPW_VALUE_TEXT_BYTES];
        upw_array_text(field, array, row, text);
        return upw_builder_append(builder, upw_text(text), &j->err);
    }
    if (type < UPW_TYPE_LIST)
        return upw_builder_append(builder, upw_array_value(array, row), &j->err);
    size_t first = row, items = type == UPW_TYPE_STRUCT ? 1 : upw_array_items(array, row, &first);
    for (size_t c = 0; c < upw_field_child_count(field); c++)
        for (size_t i = 0; i < items; i++)
            TRY(copy_row(j, upw_builder_child(builder, c), upw_field_child(field, c),
                         upw_array_child(array, c), first + i));
    return upw_builder_end(builder, &j->err);
}

static upw_status copy_batch(job *j, upw_builder *builder, const upw_batch *batch) {
    const upw_field *root = upw_schema_root(upw_batch_schema(batch));
    for (size_t row = 0; row < upw_batch_rows(batch); row++) {
        for (size_t c = 0; c < upw_field_child_count(root); c++)
            TRY(copy_row(j, upw_builder_child(builder, c), upw_field_child(root, c),
                         upw_batch_column(batch, c), row));
        TRY(upw_builder_end(builder, &j->err));
    }
    return UPW_OK;
}

/* A write is atomic only as one batch, so a stream of several is joined. */
static upw_status read_stream(job *j, upw_ipc_reader *reader, upw_builder **builder) {
    TRY(upw_ipc_reader_next(reader, &j->input, &j->err));
    if (j->input && get_integer(j->arguments, "batches") == 1) return UPW_OK;
    TRY(upw_builder_new(upw_ipc_reader_schema(reader), builder, &j->err));
    while (j->input) {
        TRY(copy_batch(j, *builder, j->input));
        upw_batch_free(j->input);
        j->input = NULL;
        TRY(upw_ipc_reader_next(reader, &j->input, &j->err));
    }
    return upw_builder_finish(*builder, &j->input, &j->err);
}

upw_status read_rows(job *j) {
    upw_builder *builder = NULL;
    upw_status rc;
    wire ipc = wire_member(j->arguments, "ipc");
    if (ipc.tag == WIRE_BYTES) {
        upw_ipc_reader *reader;
        TRY(upw_ipc_reader_open(read_bytes, &ipc, &reader, &j->err));
        rc = read_stream(j, reader, &builder);
        upw_builder_free(builder);
        upw_ipc_reader_free(reader);
        return rc;
    }
    TRY(read_schema(j));
    if (!j->schema) TRY(upw_table_schema(j->target, &j->schema, &j->err));
    TRY(choose_columns(j));
    TRY(upw_builder_new(j->schema, &builder, &j->err));
    rc = build_rows(j, builder);
    upw_builder_free(builder);
    return rc;
}

static bool write_bytes(void *context, const void *from, size_t size) {
    job *j = context;
    if (size > j->ipc_capacity - j->ipc_size) {
        size_t capacity = 2 * (j->ipc_size + size);
        char *grown = realloc(j->ipc, capacity);
        if (!grown) return false;
        j->ipc = grown;
        j->ipc_capacity = capacity;
    }
    if (size) memcpy(j->ipc + j->ipc_size, from, size);
    j->ipc_size += size;
    return true;
}

/* apache-arrow has no large lists, which Polars makes of every list. They go as plain ones. */
typedef struct reply_stream {
    upw_ipc_writer *writer;
    upw_builder *narrower; /* NULL if the rows go as they are. */
} reply_stream;

static bool narrow_lists(struct ArrowSchema *type) {
    bool changed = strcmp(type->format, "+L") == 0;
    if (changed) type->format = "+l";
    for (int64_t i = 0; i < type->n_children; i++) changed |= narrow_lists(type->children[i]);
    return changed;
}

static upw_status open_reply(job *j, const upw_schema *schema, reply_stream *out) {
    struct ArrowSchema type;
    upw_schema *narrow = NULL;
    TRY(upw_schema_export(schema, &type, &j->err));
    upw_status rc = narrow_lists(&type) ? upw_schema_import(&type, &narrow, &j->err) : UPW_OK;
    type.release(&type);
    if (narrow) rc = upw_builder_new(narrow, &out->narrower, &j->err);
    if (rc == UPW_OK)
        rc = upw_ipc_writer_open(write_bytes, j, narrow ? narrow : schema, &out->writer, &j->err);
    upw_schema_free(narrow);
    return rc;
}

static upw_status send_rows(job *j, const reply_stream *s, const upw_batch *rows) {
    if (!s->narrower) return upw_ipc_writer_write(s->writer, rows, &j->err);
    upw_batch *copy;
    TRY(copy_batch(j, s->narrower, rows));
    TRY(upw_builder_finish(s->narrower, &copy, &j->err));
    upw_status rc = upw_ipc_writer_write(s->writer, copy, &j->err);
    upw_batch_free(copy);
    return rc;
}

static upw_status close_reply(job *j, const reply_stream *s, upw_status rc) {
    if (rc == UPW_OK) rc = upw_ipc_writer_finish(s->writer, &j->err);
    upw_ipc_writer_free(s->writer);
    upw_builder_free(s->narrower);
    return rc;
}

upw_status reply_rows(job *j, const upw_schema *schema) {
    reply_stream s = {0};
    upw_status rc = open_reply(j, schema, &s);
    if (rc == UPW_OK && j->output) rc = send_rows(j, &s, j->output);
    return close_reply(j, &s, rc);
}

upw_status reply_some_rows(job *j, upw_cursor *cursor, bool *ended) {
    enum { PART_BYTES = 16 << 20 };
    reply_stream s = {0};
    upw_status rc = open_reply(j, upw_cursor_schema(cursor), &s);
    for (*ended = false; rc == UPW_OK && !*ended && j->ipc_size < PART_BYTES;) {
        upw_batch *rows = NULL;
        rc = upw_cursor_next(cursor, &rows, &j->err);
        if (rows) rc = send_rows(j, &s, rows);
        *ended = !rows;
        upw_batch_free(rows);
    }
    return close_reply(j, &s, rc);
}

upw_status reply_text(job *j, const char *format, ...) {
    char *text = job_allocate(j, REPLY_BYTES, 1);
    if (!text) return UPW_NO_MEMORY;
    va_list values;
    va_start(values, format);
    vsnprintf(text, REPLY_BYTES, format, values);
    va_end(values);
    j->text = text;
    return UPW_OK;
}
