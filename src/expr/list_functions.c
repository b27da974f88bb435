/* Lists and maps: literals, subscripts, membership and measures. Null items are members of nothing.
 */
#include <math.h>

#include "expr/functions.h"

upw_status bind_list(binder *b, term **items, size_t count, term **out) {
    const field *type;
    term **written;
    TRY(TAKE(b->memory, written, count, b->err));
    if (count) memcpy(written, items, count * sizeof *items);
    TRY(bind_common_type(b, items, count, &type));
    TRY(list_type(b, type, &type));
    return bind_container(b, type, items, written, count, out);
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
        TRY(eval_spend(c->run, 1));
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
        TRY(eval_spend(c->run, 1));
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
    for (size_t i = span.start; i < span.end && !has && !eval_stops(c->run, 1); i++) {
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

/* Refuses constants that no item of the type can equal. */
static upw_status check_wanted(binder *b, const field *item, const term *wanted, bool several) {
    if (!several) return check_can_equal(b, item, wanted);
    if (wanted->op != OP_CONSTANT || term_is_null(wanted) || !kind_is_bytes(kind_of(item)))
        return UPW_OK;
    term_list items = {0};
    TRY(constant_items(b, wanted, &items));
    for (size_t i = 0; i < items.count; i++) TRY(check_can_equal(b, item, items.at[i]));
    return UPW_OK;
}

static upw_status cast_items(binder *b, term **list, const field *item) {
    if (item == (*list)->type->children) return UPW_OK;
    TRY(list_type(b, item, &item));
    return bind_cast(b, *list, item, false, list);
}

/* array_has(?, x) is x IN (...) without the list's NULLs, and so can use an index. */
static upw_status bind_as_in(binder *b, const term *list, term *wanted, term **out) {
    term_list items = {0};
    TRY(constant_items(b, list, &items));
    size_t known = 0;
    for (size_t i = 0; i < items.count; i++)
        if (!term_is_null(items.at[i])) items.at[known++] = items.at[i];
    return bind_in(b, wanted, items.at, known, out);
}

static upw_status bind_has(binder *b, const sql_function *f, term **args, size_t count,
                           term **out) {
    (void)count;
    const field *result = plain_type(TYPE_BOOL);
    if (term_kind(args[0]) == KIND_NULL || term_kind(args[1]) == KIND_NULL)
        return bind_null(b, result, out);
    bool several = f->row == has_items;
    if (!several && args[0]->op == OP_CONSTANT && !term_is_null(args[0]) &&
        args[1]->op != OP_CONSTANT)
        return bind_as_in(b, args[0], args[1], out);
    if (several && !f->option && args[0]->op == OP_CONSTANT && args[1]->op != OP_CONSTANT)
        return bind_has(b, f, (term *[]){args[1], args[0]}, 2, out);
    if (several && args[1]->op != OP_CONSTANT) TRY(bind_adapt(b, &args[0], args[1]->type));
    const field *item = args[0]->type->children;
    TRY(bind_adapt(b, &args[1], several ? args[0]->type : item));
    TRY(check_wanted(b, item, args[1], several));
    const field *wanted = several ? args[1]->type->children : args[1]->type;
    TRY(comparable_types(b, &item, &wanted));
    TRY(cast_items(b, &args[0], item));
    TRY(several ? cast_items(b, &args[1], wanted) : bind_cast(b, args[1], wanted, false, &args[1]));
    bool any_constant =
        several && !f->option && args[1]->op == OP_CONSTANT && !term_is_null(args[1]);
    TRY(bind_search(b, (item_search){f->row, f->option, result, item, wanted}, args, out));
    return any_constant && (*out)->op == OP_CALL ? use_key_set(b, *out) : UPW_OK;
}

upw_status bind_subscript(binder *b, term *container, term *key, term **out) {
    if (container->as_list) container = container->as_list;
    const field *type = container->type;
    if (kind_of(type) == KIND_LIST && (type_is_integer(key->type->type) || term_is_null(key)))
        return bind_call(b, list_item, 0, type->children, (term *[]){container, key}, 2, out);
    if (type->type == TYPE_MAP) {
        const field *keys = &type->children->children[0], *values = &type->children->children[1];
        TRY(bind_adapt(b, &key, keys));
        TRY(check_can_equal(b, keys, key));
        const field *own = keys, *wanted = key->type;
        TRY(comparable_types(b, &own, &wanted));
        TRY(bind_cast(b, key, own == keys ? wanted : keys, false, &key));
        return bind_search(b, (item_search){map_value, 0, values, keys, key->type},
                           (term *[]){container, key}, out);
    }
    if (type->type != TYPE_STRUCT || key->op != OP_CONSTANT || key->constant.is_null ||
        term_kind(key) != KIND_TEXT)
        return REFUSE(b, "cannot subscript %s with %s", field_type_name(type).text,
                      field_type_name(key->type).text);
    char *name;
    TRY(constant_name(b, key, "a field's name", &name));
    return bind_field(b, container, name, out);
}

static upw_status bind_element(binder *b, const sql_function *f, term **args, size_t count,
                               term **out) {
    (void)f, (void)count;
    if (term_kind(args[0]) == KIND_NULL) return bind_null(b, args[0]->type, out);
    return bind_subscript(b, args[0], args[1], out);
}

static upw_status count_items(call *c) {
    c->result->exact = span_size(datum_items(&c->args[0]));
    return UPW_OK;
}

static upw_status is_empty(call *c) {
    c->result->exact = span_size(datum_items(&c->args[0])) == 0;
    return UPW_OK;
}

/* The items of the innermost lists, or a map's entries. */
static size_t count_leaves(call *c, const field *type, const datum *list) {
    item_span span = datum_items(list);
    if (kind_of(type->children) != KIND_LIST) return span_size(span);
    size_t count = 0;
    for (size_t i = span.start; i < span.end && !eval_stops(c->run, 1); i++)
        if (!array_is_null(span.items, i))
            count += count_leaves(c, type->children, &(datum){.nested = {span.items, i}});
    return count;
}

static upw_status cardinality(call *c) {
    c->result->exact = count_leaves(c, c->term->args[0]->type, &c->args[0]);
    return UPW_OK;
}

static upw_status bind_cardinality(binder *b, const sql_function *f, term **args, size_t count,
                                   term **out) {
    datum_kind kind = term_kind(args[0]);
    if (kind != KIND_LIST && kind != KIND_MAP && kind != KIND_NULL)
        return REFUSE(b, "%s takes a list or a map, not %s", f->name,
                      field_type_name(args[0]->type).text);
    return bind_call(b, cardinality, 0, plain_type(TYPE_INT64), args, count, out);
}

/* The least item if the option is -1, the greatest if it is 1, and the first if it is 0. */
static upw_status choose_item(call *c) {
    item_span span = datum_items(&c->args[0]);
    size_t best = span.end;
    for (size_t i = span.start; i < span.end && !eval_stops(c->run, 1); i++)
        if (!array_is_null(span.items, i) &&
            (best == span.end ||
             c->term->call.option * value_compare(span.items, i, span.items, best) > 0))
            best = i;
    c->is_null = best == span.end;
    return c->is_null ? UPW_OK : give_item(c, span.items, best);
}

static upw_status bind_choose_item(binder *b, const sql_function *f, term **args, size_t count,
                                   term **out) {
    const field *list = args[0]->type;
    return bind_call(b, choose_item, f->option, list->children ? list->children : list, args, count,
                     out);
}

enum { EUCLIDEAN, COSINE, INNER_PRODUCT };

static upw_status load_number(call *c, size_t arg, size_t index, double *out) {
    const field *type = c->term->args[arg]->type->children;
    item_span span = datum_items(&c->args[arg]);
    datum item = {0};
    c->is_null |= array_is_null(span.items, span.start + index);
    if (!c->is_null) TRY(datum_load(type, span.items, span.start + index, &item, c->err));
    *out = kind_of(type) == KIND_REAL ? item.real : exact_to_real(item.exact, scale_of(type));
    return eval_spend(c->run, 1);
}

/* NULL if an item is, and for the cosine of a vector of zeros. */
static upw_status distance(call *c) {
    size_t size = span_size(datum_items(&c->args[0]));
    if (size != span_size(datum_items(&c->args[1])))
        return FAIL(c->err, UPW_INVALID, "the vectors have %zu and %zu items", size,
                    span_size(datum_items(&c->args[1])));
    double x, y, xx = 0, yy = 0, xy = 0, apart = 0;
    for (size_t i = 0; i < size; i++) {
        TRY(load_number(c, 0, i, &x));
        TRY(load_number(c, 1, i, &y));
        xx += x * x;
        yy += y * y;
        xy += x * y;
        apart += (x - y) * (x - y);
    }
    int64_t measure = c->term->call.option;
    c->is_null |= measure == COSINE && (xx == 0 || yy == 0);
    c->result->real = measure == EUCLIDEAN ? sqrt(apart)
                      : measure == COSINE  ? 1 - xy / (sqrt(xx) * sqrt(yy))
                                           : xy;
    return UPW_OK;
}

static upw_status bind_distance(binder *b, const sql_function *f, term **args, size_t count,
                                term **out) {
    for (size_t i = 0; i < count; i++) {
        const field *item = args[i]->type->children;
        if (item && item->type != TYPE_NULL && !kind_is_number(kind_of(item)))
            return REFUSE(b, "%s takes lists of numbers, not %s", f->name,
                          field_type_name(args[i]->type).text);
    }
    return bind_call(b, distance, f->option, plain_type(TYPE_FLOAT64), args, count, out);
}

static upw_status bind_make_array(binder *b, const sql_function *f, term **args, size_t count,
                                  term **out) {
    (void)f;
    return bind_list(b, args, count, out);
}

const sql_function list_functions[] = {
    {"array_has", "la", .row = has_item, .bind = bind_has},
    {"array_contains", "la", .row = has_item, .bind = bind_has},
    {"array_has_any", "ll", .row = has_items, false, bind_has},
    {"arrays_overlap", "ll", .row = has_items, false, bind_has},
    {"array_has_all", "ll", .row = has_items, true, bind_has},
    {"array_element", "li", .bind = bind_element},
    {"array_extract", "li", .bind = bind_element},
    {"array_length", "l", TYPE_INT64, count_items},
    {"cardinality", "a", .bind = bind_cardinality},
    {"empty", "l", TYPE_BOOL, is_empty},
    {"array_empty", "l", TYPE_BOOL, is_empty},
    {"array_min", "l", .option = -1, bind_choose_item},
    {"array_max", "l", .option = 1, bind_choose_item},
    {"array_any_value", "l", .option = 0, bind_choose_item},
    {"array_distance", "ll", .option = EUCLIDEAN, bind_distance},
    {"cosine_distance", "ll", .option = COSINE, bind_distance},
    {"inner_product", "ll", .option = INNER_PRODUCT, bind_distance},
    {"dot_product", "ll", .option = INNER_PRODUCT, bind_distance},
    {"make_array", "|a*", .bind = bind_make_array},
    {"make_list", "|a*", .bind = bind_make_array},
    {0},
};
