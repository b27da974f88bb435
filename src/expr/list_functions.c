/* Lists and maps: literals, subscripts and membership. Null items are members of nothing. */
#include "expr/functions.h"

upw_status bind_list(binder *b, term **items, size_t count, term **out) {
    const field *type;
    term **written;
    TRY(TAKE(b->memory, written, count, b->err));
    if (count) memcpy(written, items, count * sizeof *items);
    TRY(bind_common_type(b, items, count, &type));
    TRY(list_type(b, type, &type));
    TRY(term_new(b, OP_LIST, type, items, count, out));
    TRY(term_fold(b, out));
    if ((*out)->op == OP_CONSTANT) { /* For bind_adapt, which reads the items again. */
        (*out)->args = written;
        (*out)->arg_count = (uint32_t)count;
    }
    return UPW_OK;
}

static upw_status give_item(call *c, const array *items, size_t row) {
    c->is_null = array_is_null(items, row);
    return c->is_null ? UPW_OK : datum_load(c->term->type, items, row, c->result, c->err);
}

/* From 1, or from -1 at the end. */
static upw_status list_item(call *c) {
    item_span span = datum_items(&c->args[0]);
    int64_t size = (int64_t)(span.end - span.start), number = call_integer(c, 1, 0);
    int64_t index = number < 0 ? size + number : number - 1;
    c->is_null = index < 0 || index >= size;
    return c->is_null ? UPW_OK : give_item(c, span.items, span.start + (size_t)index);
}

/* Finds the first item that equals `wanted`, or gives the span's end. */
static upw_status find_item(call *c, const field *type, item_span span, const datum *wanted,
                            size_t *found) {
    for (*found = span.start; *found < span.end; ++*found) {
        datum item;
        if (array_is_null(span.items, *found)) continue;
        TRY(datum_load(type, span.items, *found, &item, c->err));
        if (datum_compare(c->term->call.state, &item, wanted) == 0) break;
    }
    return UPW_OK;
}

static upw_status map_value(call *c) {
    item_span entries = datum_items(&c->args[0]), keys = entries;
    keys.items = entries.items->children[0];
    size_t found;
    TRY(find_item(c, c->term->args[0]->type->children->children, keys, &c->args[1], &found));
    c->is_null = found == keys.end;
    return c->is_null ? UPW_OK : give_item(c, entries.items->children[1], found);
}

static upw_status has_item(call *c) {
    item_span span = datum_items(&c->args[0]);
    size_t found;
    TRY(find_item(c, c->term->args[0]->type->children, span, &c->args[1], &found));
    c->result->exact = found < span.end;
    return UPW_OK;
}

/* The option says whether all of the second list's items are needed, or any. */
static upw_status has_items(call *c) {
    item_span span = datum_items(&c->args[0]), wanted = datum_items(&c->args[1]);
    bool all = c->term->call.option, has = all;
    for (size_t i = wanted.start; i < wanted.end && has == all; i++) {
        datum item;
        size_t found;
        if (array_is_null(wanted.items, i)) continue;
        TRY(datum_load(c->term->args[1]->type->children, wanted.items, i, &item, c->err));
        TRY(find_item(c, c->term->args[0]->type->children, span, &item, &found));
        has = found < span.end;
    }
    c->result->exact = has;
    return UPW_OK;
}

static upw_status has_any_key(call *c) {
    item_span span = datum_items(&c->args[0]);
    bool has = false;
    for (size_t i = span.start; i < span.end && !has; i++) {
        datum key;
        sort_keys_load(span.items, i, 1, &key);
        has = !array_is_null(span.items, i) && key_set_has(c->term->call.state, &key);
    }
    c->result->exact = has;
    return UPW_OK;
}

/* Makes a call of has_items on a constant list look its items up, as IN does. */
static upw_status use_key_set(binder *b, term *t) {
    const field *type = t->args[0]->type->children, *wanted_type = t->args[1]->type->children;
    if (!type_has_keys(type->type)) return UPW_OK;
    item_span wanted = datum_items(&t->args[1]->constant.value);
    key_set *set;
    TRY(TAKE(b->memory, set, 1, b->err));
    *set = (key_set){.by_bytes = keys_are_bytes(type->type)};
    TRY(TAKE(b->memory, set->keys, wanted.end - wanted.start, b->err));
    for (size_t i = wanted.start; i < wanted.end; i++) {
        datum item;
        if (array_is_null(wanted.items, i)) continue;
        TRY(datum_load(wanted_type, wanted.items, i, &item, b->err));
        if (!key_set_add(set, type, wanted_type, &item)) return UPW_OK;
    }
    TRY(key_set_finish(set, b->memory, b->err));
    t->call.function = has_any_key;
    t->call.state = set;
    return UPW_OK;
}

/* A call that compares items of the first argument with values that come from the second. */
typedef struct item_search {
    row_function *row;
    int64_t option;
    const field *result, *item, *wanted;
} item_search;

static upw_status bind_search(binder *b, item_search search, term **args, term **out) {
    ordering *order;
    TRY(TAKE(b->memory, order, 1, b->err));
    if (!ordering_between(search.item, search.wanted, order) && search.item->type != TYPE_NULL &&
        search.wanted->type != TYPE_NULL)
        return REFUSE(b, "cannot look for %s among items of %s",
                      field_type_name(search.wanted).text, field_type_name(search.item).text);
    TRY(term_new(b, OP_CALL, search.result, args, 2, out));
    (*out)->call.function = search.row;
    (*out)->call.option = search.option;
    (*out)->call.state = order;
    return term_fold(b, out);
}

static upw_status bind_has(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    (void)count;
    const field *result = plain_type(TYPE_BOOL), *list = args[0]->type;
    if (list->type == TYPE_NULL || term_kind(args[1]) == KIND_NULL)
        return bind_null(b, result, out);
    bool several = f->row == has_items;
    TRY(bind_adapt(b, &args[1], several ? list : list->children));
    const field *wanted = several ? args[1]->type->children : args[1]->type;
    bool any_constant =
        several && !f->option && args[1]->op == OP_CONSTANT && !term_is_null(args[1]);
    TRY(bind_search(b, (item_search){f->row, f->option, result, list->children, wanted}, args,
                    out));
    return any_constant && (*out)->op == OP_CALL ? use_key_set(b, *out) : UPW_OK;
}

upw_status bind_subscript(binder *b, term *container, term *key, term **out) {
    const field *type = container->type;
    if (kind_of(type) == KIND_LIST && (type_is_integer(key->type->type) || term_is_null(key)))
        return bind_call(b, list_item, 0, type->children, (term *[]){container, key}, 2, out);
    if (type->type == TYPE_MAP) {
        const field *keys = &type->children->children[0], *values = &type->children->children[1];
        TRY(bind_adapt(b, &key, keys));
        return bind_search(b, (item_search){map_value, 0, values, keys, key->type},
                           (term *[]){container, key}, out);
    }
    if (type->type != TYPE_STRUCT || key->op != OP_CONSTANT || key->constant.is_null ||
        term_kind(key) != KIND_TEXT)
        return REFUSE(b, "cannot subscript %s with %s", field_type_name(type).text,
                      field_type_name(key->type).text);
    slice text = key->constant.value.text;
    char *name;
    if (memchr(text.data, '\0', text.size)) return REFUSE(b, "a field's name cannot hold a NUL");
    TRY(TAKE(b->memory, name, text.size + 1, b->err));
    memcpy(name, text.data, text.size);
    name[text.size] = '\0';
    return bind_field(b, container, name, out);
}

static upw_status count_items(call *c) {
    item_span span = datum_items(&c->args[0]);
    c->result->exact = span.end - span.start;
    return UPW_OK;
}

static upw_status bind_make_array(binder *b, const sql_function *f, term **args, size_t count,
                                  term **out) {
    (void)f;
    return bind_list(b, args, count, out);
}

const sql_function list_functions[] = {
    {"array_has", "la", .row = has_item, .bind = bind_has},
    {"array_contains", "la", .row = has_item, .bind = bind_has},
    {"list_has", "la", .row = has_item, .bind = bind_has},
    {"list_contains", "la", .row = has_item, .bind = bind_has},
    {"array_has_any", "ll", .row = has_items, false, bind_has},
    {"list_has_any", "ll", .row = has_items, false, bind_has},
    {"array_has_all", "ll", .row = has_items, true, bind_has},
    {"list_has_all", "ll", .row = has_items, true, bind_has},
    {"array_length", "l", TYPE_INT64, count_items},
    {"list_length", "l", TYPE_INT64, count_items},
    {"make_array", "|a*", .bind = bind_make_array},
    {0},
};
