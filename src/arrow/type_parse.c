/* Reads the grammar of type_text.h, by recursive descent. */
#include "arrow/extension.h"
#include "arrow/import.h"
#include "arrow/type_text.h"
#include "arrow/value.h"

typedef struct type_parser {
    const char *text, *at;
    size_t fields;
    int32_t keys;
    upw_error *err;
} type_parser;

static const struct {
    const char *word;
    type_id type;
} aliases[] = {
    {"boolean", TYPE_BOOL},
    {"tinyint", TYPE_INT8},
    {"smallint", TYPE_INT16},
    {"int", TYPE_INT32},
    {"integer", TYPE_INT32},
    {"bigint", TYPE_INT64},
    {"long", TYPE_INT64},
    {"half", TYPE_FLOAT16},
    {"halffloat", TYPE_FLOAT16},
    {"float", TYPE_FLOAT32},
    {"real", TYPE_FLOAT32},
    {"double", TYPE_FLOAT64},
    {"decimal128", TYPE_DECIMAL128},
    {"numeric", TYPE_DECIMAL128},
    {"date", TYPE_DATE32},
    {"time", TYPE_TIME64},
    {"datetime", TYPE_TIMESTAMP},
    {"timestamptz", TYPE_TIMESTAMP},
    {"text", TYPE_STRING},
    {"utf8", TYPE_STRING},
    {"str", TYPE_STRING},
    {"varchar", TYPE_STRING},
    {"large_utf8", TYPE_LARGE_STRING},
    {"bytes", TYPE_BINARY},
    {"blob", TYPE_BINARY},
    {"bytea", TYPE_BINARY},
    {"fixed_size_binary", TYPE_FIXED_BINARY},
    {"array", TYPE_LIST},
    {"fixed_size_list", TYPE_FIXED_LIST},
};

static void skip_space(type_parser *p) {
    p->at += strspn(p->at, " \t\r\n");
}

static bool in_word(char c, const char *also) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           (uint8_t)c >= 0x80 || (c && strchr(also, c));
}

static slice peek_word(type_parser *p, const char *also) {
    skip_space(p);
    size_t size = 0;
    while (in_word(p->at[size], also)) size++;
    return slice_of(p->at, size);
}

static bool take_word(type_parser *p, const char *lower) {
    slice word = peek_word(p, "");
    if (!is_word(word, lower)) return false;
    p->at += word.size;
    return true;
}

static bool take(type_parser *p, char c) {
    skip_space(p);
    if (*p->at != c) return false;
    p->at++;
    return true;
}

static upw_status expected(type_parser *p, const char *what) {
    slice word = peek_word(p, "");
    if (!*p->at) return FAIL(p->err, UPW_INVALID, "expected %s, but the text ends", what);
    return FAIL(p->err, UPW_INVALID, "expected %s, not '%.*s'", what,
                (int)MIN(MAX(word.size, 1), 100), p->at);
}

static upw_status expect(type_parser *p, char c) {
    const char quoted[] = {'\'', c, '\'', '\0'};
    return take(p, c) ? UPW_OK : expected(p, quoted);
}

static upw_status parse_quoted(type_parser *p, bytes *text) {
    char quote = *p->at;
    for (const char *c = p->at + 1; *c; c++) {
        if (*c == quote && *++c != quote) {
            p->at = c;
            return UPW_OK;
        }
        TRY(bytes_append(text, c, 1, p->err));
    }
    return FAIL(p->err, UPW_INVALID, "the quote is not closed");
}

static upw_status parse_name(type_parser *p, const char *what, const char *also, char **out) {
    slice word = peek_word(p, also);
    p->at += word.size;
    if (word.size) return import_copy_text(word, what, out, p->err);
    if (!*p->at || !strchr("`\"'", *p->at)) return expected(p, what);
    bytes text = {0};
    upw_status rc = parse_quoted(p, &text);
    if (rc == UPW_OK) rc = import_copy_text(bytes_slice(&text), what, out, p->err);
    bytes_free(&text);
    return rc;
}

static upw_status parse_number(type_parser *p, int32_t least, int32_t *out) {
    slice word = peek_word(p, "-");
    upw_value n;
    if (!parse_integer(word, &n) || n.kind != UPW_INT || n.as.integer < least ||
        n.as.integer > INT32_MAX)
        return expected(p, least > 0 ? "a positive number" : "a number");
    p->at += word.size;
    *out = (int32_t)n.as.integer;
    return UPW_OK;
}

static upw_status parse_keyword(type_parser *p, type_id *out) {
    for (*out = TYPE_NULL; *out <= TYPE_STRUCT; ++*out)
        if (take_word(p, type_keyword(*out))) return UPW_OK;
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        *out = aliases[i].type;
        if (take_word(p, aliases[i].word)) return UPW_OK;
    }
    return expected(p,
                    "a type such as int64, float64, bool, string, timestamp, vector(N) or list<T>");
}

/* Takes "(" or, as pyarrow writes some parameters, "[". Returns what closes it, or 0. */
static char take_opening(type_parser *p) {
    if (take(p, '(')) return ')';
    return p->at[0] == '[' && p->at[1] != ']' && take(p, '[') ? ']' : '\0';
}

static upw_status parse_unit(type_parser *p, field *f) {
    f->unit = f->type == TYPE_TIME32 ? UNIT_MILLI : UNIT_MICRO;
    char closing = take_opening(p);
    if (!closing) return UPW_OK;
    for (f->unit = UNIT_SECOND; !take_word(p, time_unit_name(f->unit)); f->unit++)
        if (f->unit == UNIT_NANO) return expected(p, "s, ms, us or ns");
    if (f->type == TYPE_TIMESTAMP && take(p, ',')) {
        if (take_word(p, "tz")) TRY(expect(p, '='));
        TRY(parse_name(p, "a time zone", "/+-:", &f->zone));
        if (!*f->zone) return FAIL(p->err, UPW_INVALID, "the time zone is empty");
    }
    return expect(p, closing);
}

static upw_status parse_sizes(type_parser *p, field *f) {
    char closing = take_opening(p);
    if (!closing) return expect(p, '(');
    bool is_decimal = type_is_decimal(f->type);
    TRY(parse_number(p, 0, is_decimal ? &f->precision : &f->size));
    if (is_decimal && take(p, ',')) TRY(parse_number(p, INT32_MIN, &f->scale));
    return expect(p, closing);
}

/* The child is valid until the next one is added. */
static upw_status add_child(type_parser *p, field *parent, const char *name, size_t depth,
                            field **out) {
    TRY(import_count_fields(1, depth, &p->fields, p->err));
    field child = {.id = NO_FIELD_ID, .nullable = true};
    if (name) TRY(STRDUP(child.name, name, p->err));
    TRY(field_add_child(parent, &child, p->err));
    *out = &parent->children[parent->child_count - 1];
    return UPW_OK;
}

static upw_status parse_item(type_parser *p, field *f, size_t depth);

static upw_status parse_child(type_parser *p, field *parent, const char *name, size_t depth) {
    field *child;
    TRY(add_child(p, parent, name, depth, &child));
    return parse_item(p, child, depth + 1);
}

static upw_status parse_columns(type_parser *p, field *parent, size_t depth) {
    do {
        field *child;
        TRY(add_child(p, parent, NULL, depth, &child));
        TRY(parse_name(p, "a name", "", &child->name));

        take(p, ':');
        TRY(import_name_field(parse_item(p, child, depth + 1), child->name, depth + 1, p->err));
        if (depth == 0 && take_word(p, "primary")) {
            if (!take_word(p, "key")) return expected(p, "'key'");
            child->key_position = ++p->keys;
            child->nullable = false;
        }
    } while (take(p, ','));
    const char *name;
    TRY(field_repeated_name(parent, &name, p->err));
    return name ? FAIL(p->err, UPW_INVALID, "the name '%s' is used twice", name) : UPW_OK;
}

static upw_status parse_children(type_parser *p, field *f, size_t depth) {
    TRY(expect(p, '<'));
    if (f->type == TYPE_STRUCT) {
        if (take(p, '>')) return UPW_OK;
        TRY(parse_columns(p, f, depth));
    } else if (f->type == TYPE_MAP) {
        field *entries;
        TRY(add_child(p, f, "entries", depth, &entries));
        entries->type = TYPE_STRUCT;
        TRY(parse_child(p, entries, "key", depth + 1));
        TRY(expect(p, ','));
        TRY(parse_child(p, entries, "value", depth + 1));
    } else {
        if (take_word(p, "item")) TRY(expect(p, ':'));
        TRY(parse_child(p, f, "item", depth));
    }
    if (f->type == TYPE_FIXED_LIST) {
        TRY(expect(p, ','));
        TRY(parse_number(p, 0, &f->size));
    }
    return expect(p, '>');
}

static upw_status parse_vector(type_parser *p, field *f, size_t depth) {
    field *item;
    f->type = TYPE_FIXED_LIST;
    TRY(expect(p, '('));
    TRY(parse_number(p, 1, &f->size));
    TRY(add_child(p, f, "item", depth, &item));
    item->type = TYPE_FLOAT32;
    if (take(p, ',')) TRY(parse_keyword(p, &item->type));
    if (!field_is_vector(f))
        return FAIL(p->err, UPW_INVALID, "a vector holds float16, float32, float64 or uint8");
    return expect(p, ')');
}

static upw_status make_extension(type_parser *p, field *f, extension_id extension) {
    if (f->dictionary_index != TYPE_NULL)
        return FAIL(p->err, UPW_INVALID, "a dictionary cannot hold json or uuid");
    f->type = extension == EXTENSION_JSON ? TYPE_STRING : TYPE_FIXED_BINARY;
    if (extension == EXTENSION_UUID) f->size = UUID_BYTES;
    return field_set_extension(f, extension, p->err);
}

static upw_status parse_plain_type(type_parser *p, field *f, size_t depth) {
    if (take_word(p, "json") || take_word(p, "jsonb")) return make_extension(p, f, EXTENSION_JSON);
    if (take_word(p, "uuid")) return make_extension(p, f, EXTENSION_UUID);
    if (take_word(p, "vector")) return parse_vector(p, f, depth);
    slice word = peek_word(p, "");
    TRY(parse_keyword(p, &f->type));
    if (f->type >= TYPE_LIST) TRY(parse_children(p, f, depth));
    if (f->type == TYPE_FIXED_BINARY || type_is_decimal(f->type)) TRY(parse_sizes(p, f));
    if (f->type >= TYPE_TIME32 && f->type <= TYPE_DURATION) TRY(parse_unit(p, f));
    if (is_word(word, "time") && f->unit <= UNIT_MILLI) f->type = TYPE_TIME32;
    if (is_word(word, "timestamptz") && !f->zone) TRY(STRDUP(f->zone, "UTC", p->err));
    if (is_word(word, "double")) take_word(p, "precision");
    return import_finish_type(f, p->err);
}

static size_t height_of(const field *f) {
    size_t below = 0;
    for (size_t i = 0; i < f->child_count; i++) {
        size_t height = height_of(&f->children[i]);
        below = MAX(below, height);
    }
    return below + 1;
}

/* T[]: the field becomes a list of what it was. */
static upw_status wrap_in_list(type_parser *p, field *f, size_t depth) {
    TRY(import_count_fields(1, depth + height_of(f) - 1, &p->fields, p->err));
    field item = *f;
    *f = (field){.name = item.name, .id = NO_FIELD_ID, .type = TYPE_LIST, .nullable = true};
    item.name = NULL;
    TRY(field_add_child(f, &item, p->err));
    return STRDUP(f->children[0].name, "item", p->err);
}

static upw_status parse_item(type_parser *p, field *f, size_t depth) {
    bool dictionary = take_word(p, "dictionary");
    if (dictionary) {
        TRY(expect(p, '<'));
        TRY(parse_keyword(p, &f->dictionary_index));
        if (!type_is_integer(f->dictionary_index))
            return FAIL(p->err, UPW_INVALID, "a dictionary's indices must be integers");
        TRY(expect(p, ','));
    }
    TRY(parse_plain_type(p, f, depth));
    if (dictionary) TRY(expect(p, '>'));
    while (take(p, '[')) {
        TRY(expect(p, ']'));
        TRY(wrap_in_list(p, f, depth));
    }
    f->nullable = !take_word(p, "not");
    return take_word(p, "null") || f->nullable ? UPW_OK : expected(p, "'null'");
}

static upw_status finish(type_parser *p, upw_status rc, const char *continuation) {
    skip_space(p);
    if (rc == UPW_OK && *p->at) rc = expected(p, continuation);
    if (rc != UPW_OK && rc != UPW_NO_MEMORY)
        error_append(p->err, " (at position %zu)", (size_t)(p->at - p->text) + 1);
    return rc;
}

upw_status schema_parse(const char *text, schema **out, upw_error *err) {
    type_parser p = {text, text, .err = err};
    schema *s;
    TRY(schema_new(&s, err));
    upw_status rc = finish(&p, parse_columns(&p, &s->root, 0), "',' or the end");
    if (rc == UPW_OK)
        *out = s;
    else
        schema_unref(s);
    return rc;
}

upw_status field_parse(const char *name, const char *type, field *out, upw_error *err) {
    type_parser p = {type, type, .fields = 1, .err = err};
    TRY(field_init(out, name, TYPE_NULL, true, err));
    upw_status rc = finish(&p, parse_item(&p, out, 1), "the end");
    if (rc != UPW_OK) field_free(out);
    return rc;
}

upw_status field_is_of_type(const field *f, const char *type, bool *out, upw_error *err) {
    *out = strcmp(type, field_type_name(f).text) == 0;
    if (*out) return UPW_OK;
    field named;
    upw_status rc = field_parse("", type, &named, NULL);
    if (rc != UPW_OK) return rc == UPW_NO_MEMORY ? FAIL_MEMORY(err) : UPW_OK;
    *out = field_same_type(f, &named);
    field_free(&named);
    return UPW_OK;
}
