#include "lance/logical_type.h"

/* Each type's spelling, or the part of it before the parameters. */
static const char *const type_names[] = {
    [TYPE_NULL] = "null",
    [TYPE_BOOL] = "bool",
    [TYPE_INT8] = "int8",
    [TYPE_INT16] = "int16",
    [TYPE_INT32] = "int32",
    [TYPE_INT64] = "int64",
    [TYPE_UINT8] = "uint8",
    [TYPE_UINT16] = "uint16",
    [TYPE_UINT32] = "uint32",
    [TYPE_UINT64] = "uint64",
    [TYPE_FLOAT16] = "halffloat",
    [TYPE_FLOAT32] = "float",
    [TYPE_FLOAT64] = "double",
    [TYPE_DECIMAL128] = "decimal:128:",
    [TYPE_DECIMAL256] = "decimal:256:",
    [TYPE_DATE32] = "date32:day",
    [TYPE_DATE64] = "date64:ms",
    [TYPE_TIME32] = "time32:",
    [TYPE_TIME64] = "time64:",
    [TYPE_TIMESTAMP] = "timestamp:",
    [TYPE_DURATION] = "duration:",
    [TYPE_FIXED_BINARY] = "fixed_size_binary:",
    [TYPE_STRING] = "string",
    [TYPE_LARGE_STRING] = "large_string",
    [TYPE_BINARY] = "binary",
    [TYPE_LARGE_BINARY] = "large_binary",
    [TYPE_LIST] = "list",
    [TYPE_LARGE_LIST] = "large_list",
    [TYPE_MAP] = "map",
    [TYPE_FIXED_LIST] = "fixed_size_list:",
    [TYPE_STRUCT] = "struct",
};
static const char *const unit_names[] = {"s", "ms", "us", "ns"};
static const char bfloat16[] = "lance.bfloat16";

bool logical_type_fits_dictionary(type_id values) {
    return layout_of(values) < LAYOUT_LIST && !strchr(type_names[values], ':');
}

static bool is(slice text, const char *word) {
    return slice_equal(text, slice_of_text(word));
}

static bool skip_prefix(slice *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0) return false;
    *text = slice_of(text->data + size, text->size - size);
    return true;
}

/* Takes off what follows the last colon; without one, everything. */
static slice pop_last(slice *text) {
    size_t start = text->size;
    while (start && text->data[start - 1] != ':') start--;
    slice last = slice_of(text->data + start, text->size - start);
    text->size = start ? start - 1 : 0;
    return last;
}

static bool parse_number(slice text, int32_t least, int32_t most, int32_t *out) {
    bool negative = skip_prefix(&text, "-");
    if (text.size == 0 || text.size > 10) return false;
    int64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9') return false;
        value = value * 10 + (text.data[i] - '0');
    }
    if (negative) value = -value;
    *out = (int32_t)value;
    return value >= least && value <= most;
}

static bool parse_unit(slice *text, field *f) {
    for (size_t u = 0; u < COUNT_OF(unit_names); u++) {
        f->unit = (time_unit)u;
        if (skip_prefix(text, unit_names[u])) return true;
    }
    return false;
}

/* Finds the type that `text` starts with, and leaves the parameters. */
static bool parse_name(slice *text, type_id *type) {
    for (size_t t = 0; t < COUNT_OF(type_names); t++) {
        const char *name = type_names[t];
        bool has_parameters = name[strlen(name) - 1] == ':';
        *type = (type_id)t;
        if ((has_parameters || text->size == strlen(name)) && skip_prefix(text, name)) return true;
    }
    return false;
}

static bool parse_dictionary(slice text, field *f) {
    slice ordered = pop_last(&text), index = pop_last(&text);
    f->dictionary_ordered = is(ordered, "true");
    return (f->dictionary_ordered || is(ordered, "false")) &&
           parse_name(&index, &f->dictionary_index) && type_is_integer(f->dictionary_index) &&
           parse_name(&text, &f->type) && logical_type_fits_dictionary(f->type);
}

static upw_status known_if(bool known) {
    return known ? UPW_OK : UPW_UNSUPPORTED;
}

static upw_status parse_timestamp(slice text, field *f, upw_error *err) {
    if (!parse_unit(&text, f)) return UPW_UNSUPPORTED;
    if (text.size == 0 || is(text, ":-")) return UPW_OK;
    if (!skip_prefix(&text, ":")) return UPW_UNSUPPORTED;
    f->zone = mem_strndup((const char *)text.data, text.size);
    return f->zone ? UPW_OK : FAIL_MEMORY(err);
}

static upw_status parse(slice text, field *f, unsigned depth, upw_error *err);

static upw_status parse_fixed_list(slice text, field *f, unsigned depth, upw_error *err) {
    if (depth >= UPW_MAX_NESTING || !parse_number(pop_last(&text), 1, INT32_MAX, &f->size))
        return UPW_UNSUPPORTED;
    if (is(text, "struct")) return known_if(depth == 0);
    field item = {0};
    upw_status rc;
    CHECK(field_init(&item, "item", TYPE_FIXED_BINARY, true, err));
    if (is(text, bfloat16)) {
        item.size = 2;
        CHECK(metadata_set(&item.meta, EXTENSION_NAME_KEY, text, err));
        CHECK(metadata_set(&item.meta, EXTENSION_METADATA_KEY, slice_of_text(""), err));
    } else {
        CHECK(parse(text, &item, depth + 1, err));
        CHECK(known_if(layout_of(item.type) != LAYOUT_LIST));
    }
    rc = field_add_child(f, &item, err);
done:
    field_free(&item);
    return rc;
}

/* Gives UPW_UNSUPPORTED without a message. */
static upw_status parse(slice text, field *f, unsigned depth, upw_error *err) {
    if (skip_prefix(&text, "dict:")) return known_if(parse_dictionary(text, f));
    if (is(text, "json")) text = slice_of_text(type_names[TYPE_LARGE_BINARY]);
    if (is(text, "list.struct") || is(text, "large_list.struct")) text.size -= strlen(".struct");
    if (!parse_name(&text, &f->type)) return UPW_UNSUPPORTED;
    switch (f->type) {
    case TYPE_DECIMAL128:
    case TYPE_DECIMAL256: {
        slice scale = pop_last(&text);
        return known_if(parse_number(scale, INT8_MIN, INT8_MAX, &f->scale) &&
                        parse_number(text, 1, f->type == TYPE_DECIMAL128 ? 38 : 76, &f->precision));
    }
    case TYPE_TIME32:
    case TYPE_TIME64:
        return known_if(parse_unit(&text, f) && text.size == 0 &&
                        (f->unit <= UNIT_MILLI) == (f->type == TYPE_TIME32));
    case TYPE_DURATION: return known_if(parse_unit(&text, f) && text.size == 0);
    case TYPE_TIMESTAMP: return parse_timestamp(text, f, err);
    case TYPE_FIXED_BINARY: return known_if(parse_number(text, 0, INT32_MAX, &f->size));
    case TYPE_FIXED_LIST: return parse_fixed_list(text, f, depth, err);
    default: return UPW_OK;
    }
}

upw_status logical_type_parse(slice text, field *f, upw_error *err) {
    upw_status rc = parse(text, f, 0, err);
    if (rc != UPW_UNSUPPORTED) return rc;
    return FAIL(err, UPW_UNSUPPORTED,
                "column \"%s\" has the Lance type \"%.*s\", which is not supported", f->name,
                (int)MIN(text.size, 200), (const char *)text.data);
}

static upw_status format_fixed_list(const field *f, bytes *out, upw_error *err) {
    const field *item = &f->children[0];
    if (item->type == TYPE_FIXED_BINARY && item->size == 2 && field_has_extension(item, bfloat16))
        TRY(bytes_format(out, err, "%s", bfloat16));
    else
        TRY(logical_type_format(item, out, err));
    return bytes_format(out, err, ":%d", f->size);
}

upw_status logical_type_format(const field *f, bytes *out, upw_error *err) {
    const char *name = type_names[f->type];
    if (f->dictionary_index != TYPE_NULL)
        return bytes_format(out, err, "dict:%s:%s:false", name, type_names[f->dictionary_index]);
    if (field_is_jsonb(f)) name = "json";
    TRY(bytes_format(out, err, "%s", name));
    switch (f->type) {
    case TYPE_DECIMAL128:
    case TYPE_DECIMAL256: return bytes_format(out, err, "%d:%d", f->precision, f->scale);
    case TYPE_TIME32:
    case TYPE_TIME64:
    case TYPE_DURATION: return bytes_format(out, err, "%s", unit_names[f->unit]);
    case TYPE_TIMESTAMP:
        return bytes_format(out, err, "%s:%s", unit_names[f->unit], f->zone ? f->zone : "-");
    case TYPE_FIXED_BINARY: return bytes_format(out, err, "%d", f->size);
    case TYPE_LIST:
    case TYPE_LARGE_LIST:
        return f->children[0].type == TYPE_STRUCT ? bytes_format(out, err, ".struct") : UPW_OK;
    case TYPE_FIXED_LIST: return format_fixed_list(f, out, err);
    default: return UPW_OK;
    }
}

bool logical_type_is_upgrade(const char *from, const char *to) {
    slice old = slice_of_text(from), new = slice_of_text(to);
    field before = {0}, after = {0};
    if (is(new, "json")) return is(old, "string") || is(old, "large_string");
    return skip_prefix(&old, "dict:") && parse_dictionary(old, &before) &&
           skip_prefix(&new, "dict:") && parse_dictionary(new, &after) &&
           before.type == after.type && after.dictionary_index == TYPE_INT32;
}
