/* Writes types in the grammar of type_text.h. */
#include <stdio.h>

#include "arrow/type_text.h"

/* Like snprintf's: it stores what fits, and counts everything. */
typedef struct sink {
    char *text;
    size_t capacity, size;
} sink;

const char *type_keyword(type_id type) {
    static const char *const keywords[] = {
        "null",    "bool",         "int8",       "int16",        "int32",   "int64",
        "uint8",   "uint16",       "uint32",     "uint64",       "float16", "float32",
        "float64", "decimal",      "decimal256", "date32",       "date64",  "time32",
        "time64",  "timestamp",    "duration",   "fixed_binary", "string",  "large_string",
        "binary",  "large_binary", "list",       "large_list",   "map",     "fixed_list",
        "struct",
    };
    _Static_assert(COUNT_OF(keywords) == TYPE_STRUCT + 1, "one for each type");
    return keywords[type];
}

const char *time_unit_name(time_unit unit) {
    static const char *const names[] = {"s", "ms", "us", "ns"};
    return names[unit];
}

static void put_char(sink *to, char c) {
    if (to->size < to->capacity) to->text[to->size] = c;
    to->size++;
}

static void put(sink *to, const char *text) {
    while (*text) put_char(to, *text++);
}

static void put_number(sink *to, const char *before, int32_t number, const char *after) {
    char text[32];
    snprintf(text, sizeof text, "%s%d%s", before, number, after);
    put(to, text);
}

/* Bare if it is made of letters, digits and `also`; otherwise in backticks. */
static void put_word(sink *to, const char *word, const char *also) {
    bool bare = *word != '\0';
    for (const char *c = word; *c && bare; c++)
        bare = (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (*c >= '0' && *c <= '9') ||
               strchr(also, *c);
    if (!bare) put_char(to, '`');
    for (; *word; word++) {
        if (*word == '`') put_char(to, '`');
        put_char(to, *word);
    }
    if (!bare) put_char(to, '`');
}

static void put_type(sink *to, const field *f);

static void put_item(sink *to, const field *f) {
    put_type(to, f);
    if (!f->nullable) put(to, " not null");
}

static void put_columns(sink *to, const field *parent) {
    for (size_t i = 0; i < parent->child_count; i++) {
        if (i) put(to, ", ");
        put_word(to, parent->children[i].name, "_");
        put(to, ": ");
        put_item(to, &parent->children[i]);
    }
}

static void put_children(sink *to, const field *f) {
    put_char(to, '<');
    if (f->type == TYPE_STRUCT) {
        put_columns(to, f);
    } else if (f->type == TYPE_MAP) {
        put_type(to, &f->children[0].children[0]);
        put(to, ", ");
        put_item(to, &f->children[0].children[1]);
    } else {
        put_item(to, &f->children[0]);
        if (f->type == TYPE_FIXED_LIST) put_number(to, ", ", f->size, "");
    }
    put_char(to, '>');
}

static void put_plain_type(sink *to, const field *f) {
    if (f->extension != EXTENSION_NONE) {
        put(to, field_is_json(f) ? "json" : "uuid");
        return;
    }
    if (field_is_vector(f) && f->children[0].dictionary_index == TYPE_NULL) {
        bool usual = f->children[0].type == TYPE_FLOAT32;
        put_number(to, "vector(", f->size, usual ? "" : ", ");
        if (!usual) put(to, type_keyword(f->children[0].type));
        put_char(to, ')');
        return;
    }
    put(to, type_keyword(f->type));
    if (f->type >= TYPE_LIST) {
        put_children(to, f);
    } else if (f->type == TYPE_FIXED_BINARY) {
        put_number(to, "(", f->size, ")");
    } else if (type_is_decimal(f->type)) {
        put_number(to, "(", f->precision, ", ");
        put_number(to, "", f->scale, ")");
    } else if (f->type >= TYPE_TIME32 && f->type <= TYPE_DURATION) {
        put_char(to, '(');
        put(to, time_unit_name(f->unit));
        if (f->zone && *f->zone) {
            put(to, ", ");
            put_word(to, f->zone, "_/+-:");
        }
        put_char(to, ')');
    }
}

static void put_type(sink *to, const field *f) {
    bool dictionary = f->dictionary_index != TYPE_NULL;
    if (dictionary) {
        put(to, "dictionary<");
        put(to, type_keyword(f->dictionary_index));
        put(to, ", ");
    }
    put_plain_type(to, f);
    if (dictionary) put_char(to, '>');
}

type_name field_type_name(const field *f) {
    type_name name;
    sink to = {name.text, sizeof name.text - 1, 0};
    put_type(&to, f);
    name.text[MIN(to.size, to.capacity)] = '\0';
    if (to.size > to.capacity) memset(name.text + to.capacity - 3, '.', 3);
    return name;
}

upw_status field_type_format(const field *f, bytes *to, upw_error *err) {
    sink measured = {0};
    put_type(&measured, f);
    TRY(bytes_reserve(to, measured.size + 1, err));
    sink room = {(char *)to->data + to->size, measured.size + 1, 0};
    put_type(&room, f);
    put_char(&room, '\0');
    to->size += measured.size;
    return UPW_OK;
}
