/* Structs and maps: making them, and taking them apart. */
#include <stdio.h>

#include "expr/functions.h"

upw_status bind_struct(binder *b, char *const *names, term **values, size_t count, term **out) {
    field *children;
    const field *type;
    TRY(TAKE(b->memory, children, count, b->err));
    for (size_t i = 0; i < count; i++) children[i] = member_type(values[i]->type, names[i]);
    TRY(struct_type(b, children, count, &type));
    return bind_container(b, type, values, values, count, out);
}

/* named_struct('a', x, 'b', y) */
static upw_status bind_named_struct(binder *b, const sql_function *f, term **args, size_t count,
                                    term **out) {
    if (count % 2) return REFUSE(b, "%s takes names and values in pairs", f->name);
    char **names;
    term **values;
    TRY(TAKE(b->memory, names, count / 2, b->err));
    TRY(TAKE(b->memory, values, count / 2, b->err));
    for (size_t i = 0; i < count / 2; i++) {
        TRY(constant_name(b, args[2 * i], "a field's name", &names[i]));
        values[i] = args[2 * i + 1];
    }
    return bind_struct(b, names, values, count / 2, out);
}

/* struct(x, y), whose fields are c0 and c1. */
static upw_status bind_numbered_struct(binder *b, const sql_function *f, term **args, size_t count,
                                       term **out) {
    (void)f;
    char **names;
    TRY(TAKE(b->memory, names, count, b->err));
    for (size_t i = 0; i < count; i++) {
        TRY(TAKE(b->memory, names[i], NUMBER_TEXT_BYTES, b->err));
        snprintf(names[i], NUMBER_TEXT_BYTES, "c%zu", i);
    }
    return bind_struct(b, names, args, count, out);
}

/* map_extract, whose option is set, gives the value in a list of one. */
static upw_status bind_get(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    (void)count;
    TRY(bind_subscript(b, args[0], args[1], out));
    return f->option ? bind_list(b, out, 1, out) : UPW_OK;
}

enum { MAP_KEYS, MAP_VALUES, MAP_ENTRIES };

static upw_status append_map_part(call *c, builder *list) {
    item_span span = datum_items(&c->args[0]);
    int64_t part = c->term->call.option;
    if (part != MAP_ENTRIES) span.items = span.items->children[part];
    return append_span(c, list->children, span);
}
BUILT_BY(map_part, append_map_part)

static upw_status bind_map_part(binder *b, const sql_function *f, term **args, size_t count,
                                term **out) {
    if (term_kind(args[0]) == KIND_NULL) return bind_null(b, args[0]->type, out);
    const field *entry = args[0]->type->children, *type;
    TRY(list_type(b, f->option == MAP_ENTRIES ? entry : &entry->children[f->option], &type));
    return bind_call(b, map_part, f->option, type, args, count, out);
}

static upw_status append_entries(call *c, builder *map) {
    item_span keys = datum_items(&c->args[0]), values = datum_items(&c->args[1]);
    if (span_size(keys) != span_size(values))
        return FAIL(c->err, UPW_INVALID, "a map needs as many values as keys");
    TRY(append_span(c, &map->children->children[0], keys));
    TRY(append_span(c, &map->children->children[1], values));
    if (map->children->children[0].null_count)
        return FAIL(c->err, UPW_INVALID, "a map's key cannot be NULL");
    for (size_t i = 0; i < span_size(keys); i++) TRY(builder_close_row(map->children, c->err));
    return UPW_OK;
}
BUILT_BY(make_map, append_entries)

/* map(keys, values) */
static upw_status bind_map(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    (void)f;
    if (term_kind(args[0]) == KIND_NULL || term_kind(args[1]) == KIND_NULL)
        return bind_null(b, plain_type(TYPE_NULL), out);
    const field *type;
    TRY(map_type(b, args[0]->type->children, args[1]->type->children, &type));
    return bind_call(b, make_map, 0, type, args, count, out);
}

const sql_function struct_functions[] = {
    {"named_struct", "|a*", .bind = bind_named_struct},
    {"struct", "a*", .bind = bind_numbered_struct},
    {"get_field", "aa", .bind = bind_get},
    {"map", "ll", .bind = bind_map},
    {"map_keys", "m", .option = MAP_KEYS, bind_map_part},
    {"map_values", "m", .option = MAP_VALUES, bind_map_part},
    {"map_entries", "m", .option = MAP_ENTRIES, bind_map_part},
    {"map_extract", "ma", .option = true, bind_get},
    {"element_at", "ma", .option = true, bind_get},
    {0},
};
