/* Functions that make a list from others, and array_position, which finds items as they do.
 *
 * An item that is given as an argument is bound as a list of one. That brings it to the list's type
 * as a second list would be, and lets it be NULL. Here a NULL item equals another. */
#include "base/sort.h"
#include "expr/convert.h"
#include "expr/functions.h"

/* ---- Binding ---- */

/* Casts the lists to one type of item, and gives the type of a list of those. */
static upw_status unify_lists(binder *b, term **lists, size_t count, const field **type) {
    const field *item = plain_type(TYPE_NULL);
    for (size_t i = 0; i < count; i++)
        if (lists[i]->op != OP_CONSTANT && term_kind(lists[i]) == KIND_LIST)
            TRY(wider_type(b, item, lists[i]->type->children, &item));
    TRY(list_type(b, item, type));
    for (size_t i = 0; i < count; i++) {
        TRY(bind_adapt(b, &lists[i], *type));
        if (term_kind(lists[i]) == KIND_LIST)
            TRY(wider_type(b, item, lists[i]->type->children, &item));
    }
    TRY(list_type(b, item, type));
    for (size_t i = 0; i < count; i++)
        if (term_kind(lists[i]) != KIND_LIST || !field_same_type(lists[i]->type->children, item))
            TRY(bind_cast(b, lists[i], *type, false, &lists[i]));
    return UPW_OK;
}

/* For a function whose first parameters are lists ('l') and items ('a'). */
static upw_status unify_arguments(binder *b, const sql_function *f, term **args,
                                  const field **type) {
    size_t lists = strspn(f->params, "la");
    for (size_t i = 0; i < lists; i++)
        if (f->params[i] == 'a') TRY(bind_list(b, &args[i], 1, &args[i]));
    return unify_lists(b, args, lists, type);
}

static upw_status bind_edit(binder *b, const sql_function *f, term **args, size_t count,
                            term **out) {
    const field *type;
    TRY(unify_arguments(b, f, args, &type));
    return bind_call(b, f->row, f->option, f->result ? plain_type(f->result) : type, args, count,
                     out);
}

static upw_status append_item(call *c, builder *list, const array *items, size_t row) {
    return append_span(c, list->children, (item_span){items, row, row + 1});
}

/* ---- Joining ---- */

static upw_status append_each(call *c, builder *list) {
    item_span lists = datum_items(&c->args[0]);
    c->is_null = c->term->call.option;
    for (size_t i = lists.start; i < lists.end; i++) {
        if (array_is_null(lists.items, i)) continue;
        c->is_null = false;
        TRY(append_span(c, list->children, datum_items(&(datum){.nested = {lists.items, i}})));
    }
    return UPW_OK;
}
/* With the option, it gives NULL if all of the inner lists are NULL. */
BUILT_BY(flatten, append_each)

static upw_status bind_flatten(binder *b, const sql_function *f, term **args, size_t count,
                               term **out) {
    const field *type = args[0]->type;
    *out = args[0];
    if (kind_of(type) != KIND_LIST || kind_of(type->children) != KIND_LIST) return UPW_OK;
    TRY(list_type(b, type->children->children, &type));
    return bind_call(b, flatten, f->option, type, args, count, out);
}

/* A NULL list counts as empty, so an item can be added to a row that has no list yet. */
static upw_status bind_concat(binder *b, const sql_function *f, term **args, size_t count,
                              term **out) {
    const field *type;
    TRY(strchr(f->params, '*') ? unify_lists(b, args, count, &type)
                               : unify_arguments(b, f, args, &type));
    term *all;
    TRY(bind_list(b, args, count, &all));
    return bind_call(b, flatten, true, type, &all, 1, out);
}

static upw_status append_copies(call *c, builder *list) {
    item_span item = datum_items(&c->args[0]);
    size_t times = (size_t)MAX(0, MIN(call_integer(c, 1, 0), SCRATCH_MOST_BYTES));
    TRY(scratch_check_room(c->run->chunk_memory, times * array_weight(item.items, item.start, 1),
                           c->err));
    for (size_t i = 0; i < times; i++) TRY(append_span(c, list->children, item));
    return UPW_OK;
}
BUILT_BY(repeat, append_copies)

/* ---- By place ---- */

enum { WHOLE, WITHOUT_FIRST, WITHOUT_LAST, BACKWARDS };

/* Places count from 1, or from -1 at the end, and both ends are included. */
static upw_status append_slice(call *c, builder *list) {
    item_span span = datum_items(&c->args[0]);
    int64_t size = (int64_t)span_size(span), part = c->term->call.option;
    int64_t first = call_integer(c, 1, part == BACKWARDS ? -1 : 1 + (part == WITHOUT_FIRST));
    int64_t last = call_integer(c, 2, part == BACKWARDS ? 1 : -1 - (part == WITHOUT_LAST));
    int64_t step = call_integer(c, 3, part == BACKWARDS ? -1 : 1);
    if (step == 0) return FAIL(c->err, UPW_INVALID, "a slice's step cannot be 0");
    if (first < 0) first += size + 1;
    if (last < 0) last += size + 1;
    for (int64_t at = step > 0 ? MAX(first, 1) : MIN(first, size);
         step > 0 ? at <= MIN(last, size) : at >= MAX(last, 1); at += step)
        TRY(append_item(c, list, span.items, span.start + (size_t)at - 1));
    return UPW_OK;
}
BUILT_BY(slice_list, append_slice)

/* ---- By value ---- */

static bool is_wanted(const call *c, const array *items, size_t row) {
    item_span wanted = datum_items(&c->args[1]);
    return value_compare(items, row, wanted.items, wanted.start) == 0;
}

static upw_status position(call *c) {
    item_span span = datum_items(&c->args[0]);
    size_t at = (size_t)MAX(call_integer(c, 2, 1), 1) - 1;
    for (; at < span_size(span) && !is_wanted(c, span.items, span.start + at); at++)
        TRY(eval_spend(c->run, 1));
    c->is_null = at >= span_size(span);
    c->result->exact = (int64_t)at + 1;
    return UPW_OK;
}

/* The option says how many to change, unless an argument does. They are replaced or removed. */
static upw_status append_changed(call *c, builder *list, bool replaces) {
    item_span span = datum_items(&c->args[0]);
    int64_t left = call_integer(c, replaces ? 3 : 2, c->term->call.option);
    for (size_t i = span.start; i < span.end; i++) {
        if (left <= 0 || !is_wanted(c, span.items, i)) {
            TRY(append_item(c, list, span.items, i));
            continue;
        }
        left--;
        TRY(replaces ? append_span(c, list->children, datum_items(&c->args[2]))
                     : eval_spend(c->run, 1));
        TRY(scratch_check_room(c->run->chunk_memory, builder_bytes(list), c->err));
    }
    return UPW_OK;
}

static upw_status append_without(call *c, builder *list) {
    return append_changed(c, list, false);
}
BUILT_BY(remove_items, append_without)

static upw_status append_replaced(call *c, builder *list) {
    return append_changed(c, list, true);
}
BUILT_BY(replace_items, append_replaced)

/* ---- Sorting, and lists as sets ---- */

typedef struct placed_item {
    const array *items;
    size_t row;
    size_t place; /* Among the items of all the arguments, end to end. */
} placed_item;

static int compare_values(const placed_item *x, const placed_item *y) {
    return value_compare(x->items, x->row, y->items, y->row);
}

static int by_value_and_place(const void *left, const void *right) {
    const placed_item *x = left, *y = right;
    int order = compare_values(x, y);
    return order ? order : (x->place > y->place) - (x->place < y->place);
}

/* The items of the first `lists` arguments, rising, with NULLs last. */
static upw_status sort_items(call *c, size_t lists, placed_item **out, size_t *count) {
    size_t total = 0;
    for (size_t arg = 0; arg < lists; arg++) total += span_size(datum_items(&c->args[arg]));
    TRY(TAKE(c->run->chunk_memory, *out, total, c->err));
    *count = 0;
    for (size_t arg = 0; arg < lists; arg++) {
        item_span span = datum_items(&c->args[arg]);
        for (size_t i = span.start; i < span.end; i++, ++*count) {
            (*out)[*count] = (placed_item){span.items, i, *count};
            TRY(eval_spend(c->run, CALL_WORK));
        }
    }
    return sort_interruptibly(*out, *count, sizeof **out, by_value_and_place, c->err);
}

enum { DESCENDING = 1, NULLS_LAST = 2 };

static upw_status append_sorted(call *c, builder *list) {
    placed_item *sorted;
    size_t count;
    TRY(sort_items(c, 1, &sorted, &count));
    size_t known = count;
    while (known && array_is_null(sorted[known - 1].items, sorted[known - 1].row)) known--;
    int64_t how = c->term->call.option;
    if (!(how & NULLS_LAST)) TRY(builder_append_nulls(list->children, count - known, c->err));
    for (size_t i = 0; i < known; i++) {
        const placed_item *next = &sorted[how & DESCENDING ? known - 1 - i : i];
        TRY(append_item(c, list, next->items, next->row));
    }
    return builder_append_nulls(list->children, count - list->children->length, c->err);
}
BUILT_BY(sort_list, append_sorted)

static upw_status bind_sort(binder *b, const sql_function *f, term **args, size_t count,
                            term **out) {
    static const char *const choices[][2] = {{"asc", "desc"}, {"nulls first", "nulls last"}};
    int64_t how = 0;
    for (size_t i = 0; i + 1 < count && i < COUNT_OF(choices); i++) {
        char *given;
        TRY(constant_name(b, args[i + 1], "the order", &given));
        if (text_is_word(slice_of_text(given), choices[i][1]))
            how |= i ? NULLS_LAST : DESCENDING;
        else if (!text_is_word(slice_of_text(given), choices[i][0]))
            return REFUSE(b, "argument %zu of %s must be '%s' or '%s'", i + 2, f->name,
                          choices[i][0], choices[i][1]);
    }
    const field *type;
    TRY(unify_lists(b, args, 1, &type));
    return bind_call(b, sort_list, how, type, args, 1, out);
}

/* Where a value may be found. The option is a set of these. */
enum { IN_FIRST_ONLY = 1, IN_SECOND_ONLY = 2, IN_BOTH = 4 };

/* Each value that is found where the option says, once, in the order of its first appearance. */
static upw_status append_set(call *c, builder *list) {
    placed_item *sorted;
    const placed_item **kept;
    size_t count, in_first = span_size(datum_items(&c->args[0]));
    TRY(sort_items(c, c->term->arg_count, &sorted, &count));
    TRY(TAKE(c->run->chunk_memory, kept, count, c->err));
    memset(kept, 0, count * sizeof *kept);
    for (size_t start = 0, end = 0; start < count; start = end) {
        do TRY(eval_spend(c->run, CALL_WORK));
        while (++end < count && compare_values(&sorted[start], &sorted[end]) == 0);
        int found = sorted[start].place >= in_first    ? IN_SECOND_ONLY
                    : sorted[end - 1].place < in_first ? IN_FIRST_ONLY
                                                       : IN_BOTH;
        if (c->term->call.option & found) kept[sorted[start].place] = &sorted[start];
    }
    for (size_t i = 0; i < count; i++)
        if (kept[i]) TRY(append_item(c, list, kept[i]->items, kept[i]->row));
    return UPW_OK;
}
BUILT_BY(combine_sets, append_set)

const sql_function list_edit_functions[] = {
    {"array_concat", "l*", .bind = bind_concat},
    {"array_cat", "l*", .bind = bind_concat},
    {"array_append", "la", .bind = bind_concat},
    {"array_push_back", "la", .bind = bind_concat},
    {"array_prepend", "al", .bind = bind_concat},
    {"array_push_front", "al", .bind = bind_concat},
    {"flatten", "l", .bind = bind_flatten},
    {"array_repeat", "ai", .row = repeat, .bind = bind_edit},
    {"array_slice", "lii|i", .row = slice_list, WHOLE, bind_edit},
    {"array_pop_front", "l", .row = slice_list, WITHOUT_FIRST, bind_edit},
    {"array_pop_back", "l", .row = slice_list, WITHOUT_LAST, bind_edit},
    {"array_reverse", "l", .row = slice_list, BACKWARDS, bind_edit},
    {"array_position", "la|i", TYPE_INT64, position, .bind = bind_edit},
    {"array_indexof", "la|i", TYPE_INT64, position, .bind = bind_edit},
    {"array_remove", "la", .row = remove_items, 1, bind_edit},
    {"array_remove_n", "lai", .row = remove_items, .bind = bind_edit},
    {"array_remove_all", "la", .row = remove_items, INT64_MAX, bind_edit},
    {"array_replace", "laa", .row = replace_items, 1, bind_edit},
    {"array_replace_n", "laai", .row = replace_items, .bind = bind_edit},
    {"array_replace_all", "laa", .row = replace_items, INT64_MAX, bind_edit},
    {"array_sort", "l|tt", .bind = bind_sort},
    {"array_distinct", "l", .row = combine_sets, IN_FIRST_ONLY, bind_edit},
    {"array_union", "ll", .row = combine_sets, IN_FIRST_ONLY | IN_SECOND_ONLY | IN_BOTH, bind_edit},
    {"array_intersect", "ll", .row = combine_sets, IN_BOTH, bind_edit},
    {"array_except", "ll", .row = combine_sets, IN_FIRST_ONLY, bind_edit},
    {0},
};
