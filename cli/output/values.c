#include "output/values.h"

#include "base64.h"
#include "extensions.h"
#include "input/json.h"
#include "output/csv_text.h"

static span bytes_at(const upw_array *array, size_t row) {
    upw_value value = upw_array_value(array, row);
    return (span){value.as.bytes.size ? value.as.bytes.data : "", value.as.bytes.size};
}

static void put_scalar(buffer *to, const upw_field *field, const upw_array *array, size_t row) {
    char *room = buffer_room(to, UPW_VALUE_TEXT_BYTES);
    to->size += upw_array_text(field, array, row, room);
}

void put_json_string(buffer *to, span text) {
    buffer_put_char(to, '"');
    const char *start = text.data, *end = start + text.size;
    for (const char *at = start; at < end; at++) {
        uint8_t c = (uint8_t)*at;
        if (c >= ' ' && c != '"' && c != '\\' && c != 0x7f) continue;
        buffer_add(to, span_between(start, at));
        start = at + 1;
        if (c == '\n' || c == '\r' || c == '\t')
            buffer_put(to, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (c == '"' || c == '\\')
            buffer_put(to, c == '"' ? "\\\"" : "\\\\");
        else
            buffer_printf(to, "\\u%04x", c);
    }
    buffer_add(to, span_between(start, end));
    buffer_put_char(to, '"');
}

static void put_json_struct(buffer *to, const upw_field *field, const upw_array *array,
                            size_t row) {
    buffer_put_char(to, '{');
    for (size_t i = 0; i < upw_field_child_count(field); i++) {
        const upw_field *child = upw_field_child(field, i);
        if (i) buffer_put_char(to, ',');
        put_json_string(to, span_of(upw_field_name(child)));
        buffer_put_char(to, ':');
        put_json_value(to, child, upw_array_child(array, i), row);
    }
    buffer_put_char(to, '}');
}

/* A map whose keys are text is an object. Any other is a list of its entries. */
static void put_json_items(buffer *to, const upw_field *field, const upw_array *array, size_t row) {
    const upw_field *item = upw_field_child(field, 0);
    const upw_array *items = upw_array_child(array, 0);
    bool object = upw_field_type(field) == UPW_TYPE_MAP &&
                  upw_field_type(upw_field_child(item, 0)) == UPW_TYPE_STRING;
    size_t first, count = upw_array_items(array, row, &first);
    buffer_put_char(to, object ? '{' : '[');
    for (size_t i = first; i < first + count; i++) {
        if (i > first) buffer_put_char(to, ',');
        if (object) {
            put_json_string(to, bytes_at(upw_array_child(items, 0), i));
            buffer_put_char(to, ':');
            put_json_value(to, upw_field_child(item, 1), upw_array_child(items, 1), i);
        } else {
            put_json_value(to, item, items, i);
        }
    }
    buffer_put_char(to, object ? '}' : ']');
}

/* A table that has yet to be upgraded may hold any text in a JSON column, line breaks included. */
static void put_json_text(buffer *to, span text) {
    buffer unescaped = {0};
    upw_error ignored;
    json_scanner j = json_scan(text, &unescaped, false);
    bool is_json = json_skip(&j, &ignored) == UPW_OK && !json_peek(&j) && j.at == j.end;
    buffer_free(&unescaped);
    if (!is_json) {
        put_json_string(to, text);
        return;
    }
    size_t start = to->size;
    buffer_add(to, text);
    for (char *at = to->data + start; at < to->data + to->size; at++)
        if (*at == '\n' || *at == '\r') *at = ' ';
}

static bool is_shown_in_base64(const upw_field *field) {
    return upw_field_type(field) == UPW_TYPE_BINARY && !holds_uuids(field);
}

/* JSON has no number for NaN and the infinities. */
static bool is_bare_in_json(upw_type type, const upw_array *array, size_t row) {
    if (type == UPW_TYPE_FLOAT) return __builtin_isfinite(upw_array_value(array, row).as.real);
    return type <= UPW_TYPE_DECIMAL;
}

void put_json_value(buffer *to, const upw_field *field, const upw_array *array, size_t row) {
    upw_type type = upw_field_type(field);
    if (upw_array_is_null(array, row)) {
        buffer_put(to, "null");
    } else if (type == UPW_TYPE_STRING) {
        (holds_json(field) ? put_json_text : put_json_string)(to, bytes_at(array, row));
    } else if (type == UPW_TYPE_STRUCT) {
        put_json_struct(to, field, array, row);
    } else if (type >= UPW_TYPE_LIST) {
        put_json_items(to, field, array, row);
    } else if (is_bare_in_json(type, array, row)) {
        put_scalar(to, field, array, row);
    } else {
        buffer_put_char(to, '"');
        if (is_shown_in_base64(field))
            base64_encode(bytes_at(array, row), to);
        else
            put_scalar(to, field, array, row);
        buffer_put_char(to, '"');
    }
}

void put_csv_value(buffer *to, const upw_field *field, const upw_array *array, size_t row,
                   buffer *room) {
    if (upw_array_is_null(array, row)) return;
    upw_type type = upw_field_type(field);
    room->size = 0;
    if (is_shown_in_base64(field))
        base64_encode(bytes_at(array, row), room);
    else if (type >= UPW_TYPE_LIST)
        put_json_value(room, field, array, row);
    else if (type != UPW_TYPE_STRING)
        put_scalar(room, field, array, row);
    span text = type == UPW_TYPE_STRING ? bytes_at(array, row) : buffer_span(room);
    if (type <= UPW_TYPE_DECIMAL)
        buffer_add(to, text);
    else
        put_csv_text(to, text);
}

static void put_brief_vector(buffer *to, const upw_field *field, const upw_array *array,
                             size_t row) {
    enum { SHOWN = 3 };
    size_t first, count = upw_array_items(array, row, &first);
    size_t shown = count <= SHOWN + 1 ? count : SHOWN;
    const upw_array *items = upw_array_child(array, 0);
    buffer_put_char(to, '[');
    for (size_t i = 0; i < shown; i++) {
        upw_value item = upw_array_value(items, first + i);
        if (i) buffer_put(to, ", ");
        if (item.kind == UPW_FLOAT)
            buffer_printf(to, "%.4g", item.as.real);
        else
            put_json_value(to, upw_field_child(field, 0), items, first + i);
    }
    if (shown < count) buffer_printf(to, ", … +%zu", count - shown);
    buffer_put_char(to, ']');
}

void put_brief_value(buffer *to, const upw_field *field, const upw_array *array, size_t row) {
    enum { SHOWN_BYTES = 24 };
    upw_type type = upw_field_type(field);
    if (upw_array_is_null(array, row)) {
        buffer_put(to, "null");
    } else if (type == UPW_TYPE_STRING) {
        buffer_add(to, bytes_at(array, row));
    } else if (is_shown_in_base64(field)) {
        span bytes = bytes_at(array, row);
        base64_encode((span){bytes.data, MIN(bytes.size, SHOWN_BYTES)}, to);
        if (bytes.size > SHOWN_BYTES) buffer_printf(to, "… (%s)", byte_size(bytes.size).text);
    } else if (type == UPW_TYPE_FIXED_LIST) {
        put_brief_vector(to, field, array, row);
    } else if (type >= UPW_TYPE_LIST) {
        put_json_value(to, field, array, row);
    } else {
        put_scalar(to, field, array, row);
    }
}
