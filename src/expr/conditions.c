/* Binds conditions. Whatever compares a column with constants becomes OP_RANGE or OP_IN, under
 * OP_NOT if need be: those run fastest, and are what ranges.c understands. */
#include "expr/bind.h"
#include "expr/eval.h"
#include "expr/text_screen.h"

enum { ITEMS_BETWEEN_CHECKS = 1024 };

static upw_status new_condition(binder *b, term_op op, term *const *args, size_t count,
                                term **out) {
    return term_new(b, op, plain_type(TYPE_BOOL), args, count, out);
}

static upw_status bind_bool(binder *b, bool value, term **out) {
    return bind_constant(b, plain_type(TYPE_BOOL), (datum){.exact = value}, out);
}

static upw_status new_range(binder *b, term *operand, key_range range, term **out) {
    TRY(new_condition(b, OP_RANGE, &operand, 1, out));
    (*out)->range = range;
    return UPW_OK;
}

/* JSONB is left out. Its index may have been built while the column was still text, and would then
 * hold other bytes than the constant has. */
static bool is_keyed(const term *t) {
    return t->stored && type_has_keys(t->type->type) && !field_is_jsonb(t->type);
}

upw_status bind_condition(binder *b, term **t) {
    if (term_kind(*t) == KIND_NULL) return bind_null(b, plain_type(TYPE_BOOL), t);
    if (term_kind(*t) != KIND_BOOL)
        return REFUSE(b, "expected a condition, found a value of type %s",
                      field_type_name((*t)->type).text);
    datum yes = {.exact = 1};
    if (!(*t)->stored) return UPW_OK;
    return new_range(b, *t, (key_range){{yes, CUT_BEFORE}, {yes, CUT_AFTER}}, t);
}

upw_status bind_not(binder *b, term *t, term **out) {
    TRY(bind_condition(b, &t));
    if (t->op == OP_NOT) {
        *out = t->args[0];
        return UPW_OK;
    }
    TRY(new_condition(b, OP_NOT, &t, 1, out));
    return term_fold(b, out);
}

upw_status bind_is(binder *b, term_op op, term *t, term **out) {
    if (op == OP_IS_TRUE) TRY(bind_condition(b, &t));
    if (op == OP_IS_NULL && t->as_list) t = t->as_list;
    TRY(new_condition(b, op, &t, 1, out));
    return term_fold(b, out);
}

static bool same_stored(const term *x, const term *y) {
    if (!x->stored || x->op != y->op || x->index != y->index) return false;
    return x->op == OP_COLUMN || same_stored(x->args[0], y->args[0]);
}

/* The OP_IN that an argument of a junction can pool with others: x IN (...) under OR, and
 * x NOT IN (...) under AND. */
static const term *poolable(term_op junction, const term *t) {
    if (t && junction == OP_AND) t = t->op == OP_NOT ? t->args[0] : NULL;
    return t && t->op == OP_IN && is_keyed(t->args[0]) ? t : NULL;
}

/* Pools into args[0] the later lists on its column, and leaves NULL in their places. */
static upw_status pool_lists(binder *b, term_op junction, term **args, size_t count) {
    const term *first = poolable(junction, args[0]);
    if (!first) return UPW_OK;
    size_t lists = 0, keys = 0;
    for (size_t i = 0; i < count; i++) {
        const term *list = poolable(junction, args[i]);
        if (!list || !same_stored(first->args[0], list->args[0])) continue;
        lists++;
        keys += list->set.count;
    }
    if (lists == 1) return UPW_OK;

    term *pooled;
    TRY(new_condition(b, OP_IN, first->args, 1, &pooled));
    key_set *set = &pooled->set;
    set->by_bytes = first->set.by_bytes;
    TRY(TAKE(b->memory, set->keys, keys, b->err));
    for (size_t i = 0; i < count; i++) {
        const term *list = poolable(junction, args[i]);
        if (!list || !same_stored(first->args[0], list->args[0])) continue;
        memcpy(set->keys + set->count, list->set.keys, list->set.count * sizeof *set->keys);
        set->count += list->set.count;
        set->has_null |= list->set.has_null;
        args[i] = NULL;
    }
    TRY(key_set_finish(set, b->memory, b->err));
    args[0] = pooled;
    return junction == OP_AND ? bind_not(b, pooled, &args[0]) : UPW_OK;
}

/* Adds one argument of a junction, unless it changes nothing. */
static upw_status add_operand(binder *b, term_op junction, term *t, term_list *list) {
    bool constant = t->op == OP_CONSTANT && !t->constant.is_null;
    if (constant && t->constant.value.exact == (junction == OP_AND)) return UPW_OK;
    term **last = list->count ? &list->at[list->count - 1] : NULL;
    if (junction != OP_AND || !last || t->op != OP_RANGE || (*last)->op != OP_RANGE ||
        !same_stored(t->args[0], (*last)->args[0]))
        return term_list_push(b, list, t);

    bool by_bytes = keys_are_bytes(t->args[0]->type->type);
    key_range both = (*last)->range;
    if (cut_compare(by_bytes, &t->range.low, &both.low) > 0) both.low = t->range.low;
    if (cut_compare(by_bytes, &t->range.high, &both.high) < 0) both.high = t->range.high;
    return new_range(b, t->args[0], both, last);
}

upw_status bind_junction(binder *b, term_op op, term *const *args, size_t count, term **out) {
    term_list flat = {0};
    for (size_t i = 0; i < count; i++) {
        term *t = args[i];
        TRY(bind_condition(b, &t));
        if (t->op != op) TRY(add_operand(b, op, t, &flat));
        for (size_t j = 0; t->op == op && j < t->arg_count; j++)
            TRY(add_operand(b, op, t->args[j], &flat));
    }
    size_t kept = 0;
    for (size_t i = 0; i < flat.count; i++) {
        TRY(pool_lists(b, op, flat.at + i, flat.count - i));
        if (flat.at[i]) flat.at[kept++] = flat.at[i];
    }
    if (kept == 0) return bind_bool(b, op == OP_AND, out);
    if (kept == 1) {
        *out = flat.at[0];
        return UPW_OK;
    }
    TRY(new_condition(b, op, flat.at, kept, out));
    return term_fold(b, out);
}

static upw_status compare_with_range(binder *b, unsigned when, term *column, key_range equal,
                                     term **out) {
    key_range range = {when & WHEN_EQUAL ? equal.low : equal.high,
                       when & WHEN_EQUAL ? equal.high : equal.low};
    if (when & WHEN_LESS) range.low = (cut){.side = CUT_FIRST};
    if (when & WHEN_GREATER) range.high = (cut){.side = CUT_LAST};
    return new_range(b, column, range, out);
}

static bool holds_one_key(const field *f, const key_range *equal) {
    return equal->high.side == CUT_AFTER &&
           keys_equal(keys_are_bytes(f->type), &equal->low.key, &equal->high.key);
}

static upw_status compare_with_key(binder *b, term *column, const datum *key, term **out) {
    TRY(new_condition(b, OP_IN, &column, 1, out));
    key_set *set = &(*out)->set;
    TRY(TAKE(b->memory, set->keys, 1, b->err));
    set->keys[set->count++] = *key;
    set->by_bytes = keys_are_bytes(column->type->type);
    return UPW_OK;
}

static unsigned mirrored(unsigned when) {
    return (when & WHEN_EQUAL) | (when & WHEN_LESS ? WHEN_GREATER : 0) |
           (when & WHEN_GREATER ? WHEN_LESS : 0);
}

upw_status bind_compare(binder *b, unsigned when, term *left, term *right, term **out) {
    if (when == (WHEN_LESS | WHEN_GREATER)) {
        TRY(bind_compare(b, WHEN_EQUAL, left, right, out));
        return bind_not(b, *out, out);
    }
    if (term_kind(left) == KIND_NULL || term_kind(right) == KIND_NULL)
        return bind_null(b, plain_type(TYPE_BOOL), out);
    if (left->op == OP_CONSTANT && right->op != OP_CONSTANT)
        return bind_compare(b, mirrored(when), right, left, out);
    if (when == WHEN_EQUAL && left->op != OP_CONSTANT) {
        term *respelt;
        TRY(bind_other_spelling(b, right, left->type, &respelt));
        if (respelt) return bind_in(b, left, &right, 1, out);
    }
    ordering order;
    TRY(bind_comparable(b, &left, &right, when == WHEN_EQUAL, &order));

    if (is_keyed(left) && right->op == OP_CONSTANT && !right->constant.is_null) {
        key_range equal = keys_equal_to(left->type, right->type, &right->constant.value);
        if (when == WHEN_EQUAL && holds_one_key(left->type, &equal))
            return compare_with_key(b, left, &equal.low.key, out);
        return compare_with_range(b, when, left, equal, out);
    }
    TRY(new_condition(b, OP_COMPARE, (term *[]){left, right}, 2, out));
    (*out)->compare.order = order;
    (*out)->compare.when = when;
    if (when == WHEN_EQUAL) TRY(text_screen_by_argument(b, *out, PLACE_FIXED));
    return term_fold(b, out);
}

upw_status bind_not_distinct(binder *b, term *left, term *right, term **out) {
    if (term_is_null(left) || term_is_null(right))
        return bind_is(b, OP_IS_NULL, term_is_null(left) ? right : left, out);
    term *cases[2], *nulls[2];
    TRY(bind_compare(b, WHEN_EQUAL, left, right, &cases[0]));
    if (left->op == OP_CONSTANT || right->op == OP_CONSTANT)
        return bind_is(b, OP_IS_TRUE, cases[0], out);
    TRY(bind_is(b, OP_IS_TRUE, cases[0], &cases[0]));
    TRY(bind_is(b, OP_IS_NULL, left, &nulls[0]));
    TRY(bind_is(b, OP_IS_NULL, right, &nulls[1]));
    TRY(bind_junction(b, OP_AND, nulls, 2, &cases[1]));
    return bind_junction(b, OP_OR, cases, 2, out);
}

/* Adds an item to the list's keys, or else its comparison to `others`. */
static upw_status add_item(binder *b, term *list, term *item, term_list *others) {
    term *operand = list->args[0];
    if (term_is_null(item)) {
        list->set.has_null = true;
        return UPW_OK;
    }
    b->position = item->position;
    if (item->op == OP_CONSTANT && operand->op != OP_CONSTANT && !field_is_jsonb(operand->type) &&
        !kind_is_nested(term_kind(operand))) {
        ordering order;
        term *left = operand, *key = item, *respelt;
        TRY(bind_other_spelling(b, item, operand->type, &respelt));
        if (respelt)
            key_set_add(&list->set, operand->type, respelt->type, &respelt->constant.value);
        TRY(bind_comparable(b, &left, &key, true, &order));
        if (left == operand && key->op == OP_CONSTANT &&
            key_set_add(&list->set, operand->type, key->type, &key->constant.value))
            return UPW_OK;
    }
    TRY(bind_compare(b, WHEN_EQUAL, operand, item, &item));
    return term_list_push(b, others, item);
}

upw_status bind_in(binder *b, term *operand, term *const *items, size_t count, term **out) {
    if (term_kind(operand) == KIND_NULL) return bind_null(b, plain_type(TYPE_BOOL), out);
    term *list;
    term_list parts = {0};
    TRY(new_condition(b, OP_IN, &operand, 1, &list));
    TRY(term_list_push(b, &parts, list));
    list->set.by_bytes = keys_are_bytes(operand->type->type);
    /* Bytes may have two spellings. */
    TRY(TAKE(b->memory, list->set.keys, list->set.by_bytes ? 2 * count : count, b->err));
    for (size_t i = 0; i < count; i++) {
        if (i % ITEMS_BETWEEN_CHECKS == ITEMS_BETWEEN_CHECKS - 1) TRY(interrupt_check(b->err));
        TRY(add_item(b, list, items[i], &parts));
    }
    TRY(key_set_finish(&list->set, b->memory, b->err));
    b->position = list->position;
    TRY(term_fold(b, &parts.at[0]));
    return bind_junction(b, OP_OR, parts.at, parts.count, out);
}

static upw_status starts_with(call *c) {
    slice text = c->args[0].text, prefix = c->args[1].text;
    c->result->exact = slice_equal(slice_of(text.data, MIN(text.size, prefix.size)), prefix);
    return UPW_OK;
}

upw_status bind_prefix(binder *b, term *text, term *prefix, term **out) {
    if (!is_keyed(text) || prefix->op != OP_CONSTANT || prefix->constant.is_null) {
        TRY(bind_call(b, starts_with, 0, plain_type(TYPE_BOOL), (term *[]){text, prefix}, 2, out));
        return text_screen_by_argument(b, *out, PLACE_FIXED);
    }

    /* What starts with "ab" lies from "ab" up to "ac". */
    key_range range = {{prefix->constant.value, CUT_BEFORE}, {.side = CUT_LAST}};
    slice stem = prefix->constant.value.text;
    while (stem.size && stem.data[stem.size - 1] == UINT8_MAX) stem.size--;
    if (stem.size) {
        uint8_t *next;
        TRY(TAKE(b->memory, next, stem.size, b->err));
        memcpy(next, stem.data, stem.size);
        next[stem.size - 1]++;
        range.high = (cut){{.text = slice_of(next, stem.size)}, CUT_BEFORE};
    }
    return new_range(b, text, range, out);
}
