#include "expr/value_path.h"

#include <inttypes.h>
#include <stdio.h>

#include "arrow/column_path.h"
#include "arrow/extension.h"
#include "arrow/type_text.h"
#include "arrow/utf8.h"
#include "expr/bind.h"
#include "expr/convert.h"
#include "expr/json_path.h"
#include "expr/known_calls.h"

static bool locate_from(value_path *path, uint32_t depth, const field *f, int32_t id) {
    path->depth = depth;
    if (f->id == id) return true;
    if (f->type != TYPE_STRUCT || depth == MAX_PATH_FIELDS) return false;
    for (uint32_t i = 0; i < f->child_count; i++) {
        path->children[depth] = i;
        if (locate_from(path, depth + 1, &f->children[i], id)) return true;
    }
    return false;
}

bool value_path_locate(value_path *path, const field *top, int32_t id) {
    return locate_from(path, 0, top, id);
}

/* ---- Steps into JSON ---- */

enum { STEP_HEADER_BYTES = 2 };

typedef struct json_step {
    bool to_item;
    slice key;
} json_step;

/* Gives how many there are. */
static size_t unpack(const json_steps *steps, json_step out[MAX_JSON_STEPS]) {
    size_t count = 0;
    for (const uint8_t *at = steps->bytes; at < steps->bytes + steps->size;
         at += STEP_HEADER_BYTES + at[1])
        out[count++] = (json_step){at[0], slice_of(at + STEP_HEADER_BYTES, at[1])};
    return count;
}

static bool is_one_item(const path_range *r) {
    return r && !r->next && !r->first.from_last && !r->last.from_last && r->first.offset >= 0 &&
           r->first.offset == r->last.offset;
}

typedef enum { PACKED, NOT_ONE_VALUE, TOO_LONG } packing;

static packing pack(const json_path *path, json_steps *out) {
    out->size = 0;
    if (path->kind != PATH_FROM_ROOT || !path->steps) return NOT_ONE_VALUE;
    size_t count = 0;
    for (const path_step *step = path->steps; step; step = step->next) {
        char digits[24];
        slice key = step->name;
        bool to_item = step->kind == TO_ITEMS && is_one_item(step->ranges);
        if (!to_item && step->kind != TO_MEMBER) return NOT_ONE_VALUE;
        if (to_item) {
            snprintf(digits, sizeof digits, "%" PRId64, step->ranges->first.offset);
            key = slice_of_text(digits);
        }
        size_t end = out->size + STEP_HEADER_BYTES + key.size;
        if (++count > MAX_JSON_STEPS || end > MAX_JSON_STEP_BYTES) return TOO_LONG;
        uint8_t *to = out->bytes + out->size;
        to[0] = to_item;
        to[1] = (uint8_t)key.size;
        if (key.size) memcpy(to + STEP_HEADER_BYTES, key.data, key.size);
        out->size = (uint8_t)end;
    }
    return PACKED;
}

upw_status json_steps_parse(const char *text, json_steps *out, upw_error *err) {
    slice whole = slice_of_text(text);
    if (!utf8_is_valid(whole)) return FAIL(err, UPW_INVALID, "the JSON path is not UTF-8");
    scratch memory = {0};
    const json_path *path;
    upw_status rc = json_path_parse(whole, &memory, &path, err);
    packing outcome = rc == UPW_OK ? pack(path, out) : PACKED;
    scratch_free(&memory);
    if (outcome == NOT_ONE_VALUE)
        return FAIL(err, UPW_INVALID,
                    "the JSON path '%.*s' must name one member or item, as $.user.name and "
                    "$.tags[0] do",
                    quoted_size(whole), text);
    if (outcome == TOO_LONG)
        return FAIL(err, UPW_LIMIT,
                    "the JSON path of an index has at most %d steps and %d bytes, of which each "
                    "step takes %d besides its name",
                    MAX_JSON_STEPS, MAX_JSON_STEP_BYTES, STEP_HEADER_BYTES);
    return rc;
}

static upw_status format_member(slice name, bytes *to, upw_error *err) {
    if (is_plain_name(name)) return bytes_format(to, err, ".%.*s", (int)name.size, name.data);
    TRY(bytes_format(to, err, ".\""));
    for (size_t i = 0; i < name.size; i++) {
        uint8_t byte = name.data[i];
        const char *format = byte < ' ' ? "\\u%04x" : byte == '"' || byte == '\\' ? "\\%c" : "%c";
        TRY(bytes_format(to, err, format, byte));
    }
    return bytes_format(to, err, "\"");
}

upw_status json_steps_format(const json_steps *steps, bytes *to, upw_error *err) {
    json_step each[MAX_JSON_STEPS];
    TRY(bytes_format(to, err, "$"));
    for (size_t i = 0, count = unpack(steps, each); i < count; i++) {
        slice key = each[i].key;
        TRY(each[i].to_item ? bytes_format(to, err, "[%.*s]", (int)key.size, key.data)
                            : format_member(key, to, err));
    }
    return UPW_OK;
}

/* ---- Readings ---- */

static const struct {
    const char *function;
    type_id type;
    known_call call;
} readings[JSON_READINGS] = {
    [READ_BY_GET_STRING] = {"json_get_string", TYPE_STRING, CALL_JSON_GET_STRING},
    [READ_BY_GET_INT] = {"json_get_int", TYPE_INT64, CALL_JSON_GET_INT},
    [READ_BY_GET_FLOAT] = {"json_get_float", TYPE_FLOAT64, CALL_JSON_GET_FLOAT},
    [READ_BY_GET_BOOL] = {"json_get_bool", TYPE_BOOL, CALL_JSON_GET_BOOL},
    [READ_BY_EXTRACT] = {"json_extract", TYPE_STRING, CALL_JSON_EXTRACT},
};

const field *json_reading_type(json_reading reading) {
    return plain_type(readings[reading].type);
}

upw_status json_reading_compile(const json_steps *steps, json_reading reading, expr **out,
                                upw_error *err) {
    upw_status rc;
    bytes text = {0}, path = {0};
    schema *columns = NULL;
    json_step each[MAX_JSON_STEPS];
    upw_value keys[MAX_JSON_STEPS];
    size_t count = unpack(steps, each);
    for (size_t i = 0; i < count; i++) keys[i] = value_of_text(each[i].key);
    if (reading == READ_BY_EXTRACT) {
        CHECK(json_steps_format(steps, &path, err));
        keys[0] = value_of_text(bytes_slice(&path));
        count = 1;
    }
    /* Two keys give json_get_int(json_get(j, ?), ?). */
    for (size_t i = 0; i < count; i++)
        CHECK(bytes_format(&text, err, "%s(", i ? "json_get" : readings[reading].function));
    for (size_t i = 0; i < count; i++) CHECK(bytes_format(&text, err, i ? ", ?)" : "j, ?)"));
    CHECK(schema_parse("j json", &columns, err));
    CHECK(field_take_form(&columns->root, FORM_STORED, err));
    rc = expr_compile_value(&(expr_input){(char *)text.data, keys, count, columns}, NULL, out, err);
done:
    schema_unref(columns);
    bytes_free(&path);
    bytes_free(&text);
    return rc;
}

/* ---- Matching terms ---- */

static bool is_field(const term *t, const filter_operand *o) {
    for (uint32_t depth = o->path ? o->path->depth : 0; depth; depth--, t = t->args[0])
        if (t->op != OP_FIELD || t->index != o->path->children[depth - 1]) return false;
    return t->op == OP_COLUMN && t->index == o->column;
}

static bool is_extraction(const term *t, const filter_operand *o) {
    const json_path *path = t->call.state; /* NULL unless it is constant. */
    const json_steps *wanted = &o->path->json;
    json_steps own;
    return path && is_field(t->args[0], o) && pack(path, &own) == PACKED &&
           slice_equal(slice_of(own.bytes, own.size), slice_of(wanted->bytes, wanted->size));
}

/* The outermost call has the last key. */
static bool is_chain_of_gets(const term *t, const filter_operand *o) {
    json_step each[MAX_JSON_STEPS];
    for (size_t left = unpack(&o->path->json, each); left; left--) {
        const term *key = t->args[1];
        if (key->op != OP_CONSTANT || key->constant.is_null ||
            !slice_equal(key->constant.value.text, each[left - 1].key))
            return false;
        t = t->args[0];
        if (left > 1 && !term_is_call(t, CALL_JSON_GET)) return false;
    }
    return is_field(t, o);
}

bool term_is_operand(const term *t, const filter_operand *o) {
    if (!o->path || !o->path->json.size) return is_field(t, o);
    if (!term_is_call(t, readings[o->reading].call)) return false;
    return o->reading == READ_BY_EXTRACT ? is_extraction(t, o) : is_chain_of_gets(t, o);
}
