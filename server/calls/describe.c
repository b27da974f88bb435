/* A table's schema, in the JSON that LanceDB's clients read, and its statistics. */
#include <stdio.h>

#include "calls/calls.h"
#include "reply.h"

enum { SMALL_FRAGMENT_ROWS = 100000 }; /* As LanceDB counts them. */

/* By the format strings of Arrow's C data interface. Parameters follow those that end in a colon.
 */
static const upw_setting type_names[] = {
    {"n", "null"},
    {"b", "bool"},
    {"c", "int8"},
    {"s", "int16"},
    {"i", "int32"},
    {"l", "int64"},
    {"C", "uint8"},
    {"S", "uint16"},
    {"I", "uint32"},
    {"L", "uint64"},
    {"e", "halffloat"},
    {"f", "float"},
    {"g", "double"},
    {"u", "string"},
    {"U", "large_string"},
    {"z", "binary"},
    {"Z", "large_binary"},
    {"w:", "fixed_size_binary"},
    {"tdD", "date32:day"},
    {"tdm", "date64:ms"},
    {"tts", "time32:s"},
    {"ttm", "time32:ms"},
    {"ttu", "time64:us"},
    {"ttn", "time64:ns"},
    {"tDs", "duration:s"},
    {"tDm", "duration:ms"},
    {"tDu", "duration:us"},
    {"tDn", "duration:ns"},
    {"tss:", "timestamp:s"},
    {"tsm:", "timestamp:ms"},
    {"tsu:", "timestamp:us"},
    {"tsn:", "timestamp:ns"},
    {"d:", "decimal"},
    {"+l", "list"},
    {"+L", "large_list"},
    {"+w:", "fixed_size_list"},
    {"+s", "struct"},
    {"+m", "map"},
};

static const char *name_of_format(const char *format) {
    for (size_t i = 0; i < COUNT_OF(type_names); i++)
        if (span_starts(span_of(format), type_names[i].key)) return type_names[i].value;
    return format;
}

/* "d:PRECISION,SCALE" or "d:PRECISION,SCALE,BITS". */
static json_t *decimal_name(const char *format) {
    char *end;
    long precision = strtol(format + 2, &end, 10), scale = strtol(end + 1, &end, 10);
    return json_sprintf("decimal:%s:%ld:%ld", *end ? end + 1 : "128", precision, scale);
}

static json_t *type_name(const struct ArrowSchema *s) {
    const char *name = name_of_format(s->format);
    if (s->dictionary)
        return json_sprintf("dict:%s:%s:false", name_of_format(s->dictionary->format), name);
    if (strcmp(name, "decimal") == 0) return decimal_name(s->format);
    if (!span_starts(span_of(name), "timestamp")) return json_string(name);
    return json_sprintf("%s:%s", name, s->format[4] ? s->format + 4 : "-");
}

static span next_piece(const char **at) {
    int32_t size;
    memcpy(&size, *at, sizeof size);
    *at += sizeof size + (size_t)size;
    return (span){*at - size, (size_t)size};
}

/* JSON cannot hold an entry that is not UTF-8, so Jansson leaves it out. */
static json_t *describe_metadata(const char *at) {
    json_t *object = json_object();
    int32_t count = 0;
    if (at) memcpy(&count, at, sizeof count);
    if (at) at += sizeof count;
    for (int32_t i = 0; i < count; i++) {
        span key = next_piece(&at), value = next_piece(&at);
        char *name = span_copy(key);
        json_object_set_new(object, name, json_stringn(value.data, value.size));
        free(name);
    }
    return object;
}

static json_t *describe_children(const struct ArrowSchema *s, const upw_field *field);

static json_t *describe_field(const struct ArrowSchema *s, const upw_field *field) {
    json_t *type = json_pack("{so}", "type", type_name(s));
    if (upw_field_type(field) >= UPW_TYPE_LIST)
        json_object_set_new(type, "fields", describe_children(s, field));
    if (span_starts(span_of(s->format), "w:") || span_starts(span_of(s->format), "+w:"))
        json_object_set_new(type, "length", json_integer((json_int_t)upw_field_width(field)));
    json_t *metadata = describe_metadata(s->metadata);
    int32_t position = upw_field_key_position(field);
    if (position) {
        json_object_set_new(metadata, KEY_METADATA, json_string("true"));
        json_object_set_new(metadata, KEY_METADATA ":position", json_sprintf("%d", position));
    }
    return json_pack("{ss so sb so}", "name", s->name, "type", type, "nullable",
                     upw_field_nullable(field), "metadata", metadata);
}

/* A field that JSON cannot hold fails the whole. */
static json_t *describe_children(const struct ArrowSchema *s, const upw_field *field) {
    json_t *list = json_array();
    for (int64_t i = 0; i < s->n_children; i++) {
        json_t *child = describe_field(s->children[i], upw_field_child(field, (size_t)i));
        if (json_array_append_new(list, child) == 0) continue;
        json_decref(list);
        return NULL;
    }
    return list;
}

upw_status call_describe(request *r, upw_error *err) {
    uint64_t version;
    upw_schema *schema;
    struct ArrowSchema exported;
    TRY(request_choose_version(r, &r->options, err));
    TRY(upw_table_version(r->table, &version, err));
    TRY(upw_table_schema(r->table, &schema, err));
    upw_status rc;
    CHECK(upw_schema_export(schema, &exported, err));
    json_t *description = json_pack("{sI so* s{so so}}", "version", (json_int_t)version, "location",
                                    json_string(r->lease->uri), "schema", "fields",
                                    describe_children(&exported, upw_schema_root(schema)),
                                    "metadata", describe_metadata(exported.metadata));
    exported.release(&exported);
    rc = reply_json(r, description, err);
done:
    upw_schema_free(schema);
    return rc;
}

static int compare_lengths(const void *a, const void *b) {
    json_int_t x = *(const json_int_t *)a, y = *(const json_int_t *)b;
    return (x > y) - (x < y);
}

static json_t *describe_fragments(request *r, const json_t *rows) {
    size_t count = json_array_size(rows);
    json_int_t *lengths = scratch_allocate(&r->scratch, count, sizeof *lengths), sum = 0, small = 0;
    for (size_t i = 0; i < count; i++) {
        sum += lengths[i] = json_integer_value(json_array_get(rows, i));
        small += lengths[i] < SMALL_FRAGMENT_ROWS;
    }
    qsort(lengths, count, sizeof *lengths, compare_lengths);
    return json_pack("{sI sI s{sI sI sI sI sI sI sI}}", "num_fragments", (json_int_t)count,
                     "num_small_fragments", small, "lengths", "min", lengths[0], "max",
                     lengths[MAX(count, 1) - 1], "mean", sum / (json_int_t)MAX(count, 1), "p25",
                     lengths[count / 4], "p50", lengths[count / 2], "p75", lengths[count * 3 / 4],
                     "p99", lengths[count * 99 / 100]);
}

upw_status call_stats(request *r, upw_error *err) {
    json_t *stats;
    TRY(request_choose_version(r, &r->options, err));
    TRY(fetch_report(r, upw_stats, &stats, err));
    const json_t *total = json_object_get(stats, "total"), *base = json_object_get(stats, "base");
    json_int_t indexes = (json_int_t)json_object_size(json_object_get(total, "indexed_rows"));
    return reply_json(r,
                      json_pack("{sI sI sI so}", "total_bytes", integer_at(total, "bytes"),
                                "num_rows", integer_at(stats, "rows"), "num_indices", indexes,
                                "fragment_stats",
                                describe_fragments(r, json_object_get(base, "fragment_rows"))),
                      err);
}
