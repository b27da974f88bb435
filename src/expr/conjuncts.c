#include "expr/conjuncts.h"

#include "expr/text_screen.h"

/* A filter with more is left whole. */
enum { MAX_CONJUNCTS = 16, MAX_COLUMNS = 64 };

/* ---- Splitting ---- */

/* A bit for each of the filter's columns that the term reads. */
static uint64_t columns_read(const expr *filter, const term *t) {
    uint64_t read = 0;
    for (size_t i = 0; t->op == OP_COLUMN && i < filter->column_count; i++)
        read |= (uint64_t)(filter->columns[i] == t->index) << i;
    for (size_t i = 0; i < t->arg_count; i++) read |= columns_read(filter, t->args[i]);
    return read;
}

/* Any call of constants has become a constant, unless it is one like random(). */
static bool is_volatile(const term *t) {
    if (t->op == OP_CONSTANT) return false;
    bool has_only_constants = t->op == OP_CALL;
    for (size_t i = 0; i < t->arg_count; i++) {
        if (is_volatile(t->args[i])) return true;
        has_only_constants &= t->args[i]->op == OP_CONSTANT;
    }
    return has_only_constants;
}

static upw_status add_conjunct(expr *filter, size_t first, size_t count, uint64_t read,
                               upw_error *err) {
    expr *e = &filter->conjuncts[filter->conjunct_count++];
    *e = (expr){.root = filter->root->args[first], .result = filter->result};
    if (count > 1) {
        term *all;
        TRY(TAKE(&filter->memory, all, 1, err));
        *all = *filter->root;
        all->args += first;
        all->arg_count = (uint32_t)count;
        e->root = all;
    }
    e->is_volatile = is_volatile(e->root);
    TRY(TAKE(&filter->memory, e->columns, filter->column_count, err));
    for (; read; read &= read - 1)
        e->columns[e->column_count++] = filter->columns[__builtin_ctzll(read)];
    return UPW_OK;
}

upw_status expr_find_conjuncts(expr *filter, upw_error *err) {
    const term *root = filter->root;
    filter->is_volatile = is_volatile(root);
    if (root->op != OP_AND || root->arg_count > MAX_CONJUNCTS || filter->column_count < 2 ||
        filter->column_count > MAX_COLUMNS)
        return UPW_OK;
    uint64_t read[MAX_CONJUNCTS];
    for (size_t i = 0; i < root->arg_count; i++) read[i] = columns_read(filter, root->args[i]);
    TRY(TAKE(&filter->memory, filter->conjuncts, root->arg_count, err));
    for (size_t first = 0, end = 0; first < root->arg_count; first = end) {
        while (end < root->arg_count && read[end] == read[first]) end++;
        TRY(add_conjunct(filter, first, end - first, read[first], err));
    }
    return UPW_OK;
}

size_t expr_conjunct_count(const expr *filter) {
    return MAX(filter->conjunct_count, 1);
}

const expr *expr_conjunct(const expr *filter, size_t index) {
    return filter->conjunct_count ? &filter->conjuncts[index] : filter;
}

/* ---- Ranges of stored bits ---- */

/* False if there is no room. */
static bool add_bits(number_ranges *to, uint64_t base, int128 least, int128 greatest) {
    if (least > greatest) return true;
    if (to->count == MAX_NUMBER_RANGES) return false;
    to->at[to->count++] = (struct number_range){base + (uint64_t)least, base + (uint64_t)greatest};
    return true;
}

/* Adds the bits of the values whose keys (sort_key.h) lie in the range. */
static bool add_keys(number_ranges *to, const field *f, const key_range *range) {
    int128 least, greatest, highest;
    sort_key_bounds(f, &least, &highest);
    greatest = highest;
    const cut *low = &range->low, *high = &range->high;
    if (low->side == CUT_LAST || high->side == CUT_FIRST) return true;
    if (low->side != CUT_FIRST) least = MAX(least, low->key.exact + (low->side == CUT_AFTER));
    if (high->side != CUT_LAST)
        greatest = MIN(greatest, high->key.exact - (high->side == CUT_BEFORE));
    if (least > greatest) return true;

    uint64_t sign = UINT64_C(1) << (8 * field_width(f) - 1);
    if (!type_is_float(f->type))
        return add_bits(to, 0, MAX(least, 0), greatest) &&
               add_bits(to, 2 * sign, least, MIN(greatest, -1));
    /* The highest key is that of every NaN, of either sign. */
    bool has_nan = greatest == highest;
    return add_bits(to, 0, MAX(least, 0), has_nan ? (int128)sign - 1 : greatest) &&
           add_bits(to, sign, MAX(-greatest, 0), -least) &&
           (!has_nan || add_bits(to, sign, highest, sign - 1));
}

static bool find_ranges(const term *t, number_ranges *out) {
    if ((t->op != OP_RANGE && t->op != OP_IN) || t->args[0]->op != OP_COLUMN) return false;
    const field *f = t->args[0]->type;
    if (!type_is_integer(f->type) && !type_is_float(f->type) && !type_is_temporal(f->type))
        return false;
    if (t->op == OP_RANGE) return add_keys(out, f, &t->range);
    for (const datum *key = t->set.keys; key < END_OF(t->set.keys, t->set.count); key++)
        if (!add_keys(out, f, &(key_range){{*key, CUT_BEFORE}, {*key, CUT_AFTER}})) return false;
    return true;
}

static slice find_substring(const term *t) {
    if (t->screen) return text_screen_literal(t->screen);
    if (t->op == OP_IN && t->args[0]->op == OP_COLUMN && t->set.by_bytes && t->set.count == 1)
        return t->set.keys->text;
    return t->op == OP_AND ? find_substring(t->args[0]) : (slice){0};
}

bool expr_value_test(const expr *filter, value_test *out) {
    if (filter->column_count != 1 || filter->is_volatile) return false;
    *out = (value_test){.substring = find_substring(filter->root)};
    out->has_ranges = find_ranges(filter->root, &out->ranges);
    return true;
}
