/* Conditions. A filter asks only which rows are TRUE, so a condition takes a set of rows and
 * narrows it to those with a given truth value. Under SQL's three values, NOT x is TRUE just where
 * x is FALSE, so NOT only changes which value is asked for. Datums are made only where a condition
 * is used as a value. */
#include "expr/narrow_numbers.h"
#include "expr/scan.h"
#include "expr/text_screen.h"

/* Each test narrows `rows` to those with a known answer, and sets the TRUE ones in `hits`, which
 * starts empty and may gain other rows too. */

static upw_status test_is_null(evaluation *run, const term *t, const chunk_rows *rows,
                               chunk_rows *hits) {
    chunk_rows known = *rows;
    if (t->args[0]->stored) {
        eval_stored(run, t->args[0], &known);
    } else {
        datum *values;
        TRY(eval_borrow(run, &values));
        TRY(eval_values(run, t->args[0], &known, values));
        eval_give_back(run, values);
    }
    *hits = *rows;
    rows_drop(hits, &known);
    return UPW_OK;
}

static inline void mark(chunk_rows *hits, size_t row, bool hit) {
    hits->words[row / 64] |= (uint64_t)hit << row % 64;
}

static void test_range(const evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits) {
    const array *a = eval_stored(run, t->args[0], rows);
    if (keys_are_bytes(a->type))
        scan_byte_range(a, run->start, run->count, &t->range, rows->words, hits->words);
    else
        scan_range(t->args[0]->type, a, run->start, run->count, &t->range, hits->words);
}

/* A scan for each of a few keys beats a lookup for each row. */
static bool is_scanned(const term *t) {
    type_id type = t->args[0]->type->type;
    if (!t->args[0]->stored || !type_has_keys(type)) return false;
    if (type == TYPE_STRING || type == TYPE_BINARY) return t->set.count <= FEW_KEYS / 2;
    return !keys_are_bytes(type) && t->set.count <= FEW_KEYS;
}

static void scan_keys(const evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits) {
    const array *a = eval_stored(run, t->args[0], rows);
    for (const datum *key = t->set.keys; key < END_OF(t->set.keys, t->set.count); key++) {
        if (t->set.by_bytes) {
            scan_equal_bytes(a, run->start, run->count, key->text, hits->words);
        } else {
            key_range point = {{*key, CUT_BEFORE}, {*key, CUT_AFTER}};
            scan_range(t->args[0]->type, a, run->start, run->count, &point, hits->words);
        }
    }
}

static upw_status look_up_keys(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits) {
    const term *operand = t->args[0];
    type_id type = operand->type->type;
    datum *keys;
    TRY(eval_borrow(run, &keys));
    if (operand->stored && type_has_keys(type)) {
        sort_keys_load(eval_stored(run, operand, rows), run->start, run->count, keys);
    } else {
        TRY(eval_values(run, operand, rows, keys));
        if (type_is_float(type) || type_is_temporal(type))
            FOR_EACH_ROW(i, rows) keys[i] = sort_key_of(operand->type, &keys[i]);
    }
    const key_set set = t->set; /* A copy cannot alias `hits`, so it stays in registers. */
    FOR_EACH_ROW(i, rows) {
        if (set.by_bytes) TRY(eval_spend(run, keys[i].text.size));
        if (key_set_has(&set, &keys[i])) mark(hits, i, true);
    }
    eval_give_back(run, keys);
    return UPW_OK;
}

static upw_status test_in(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits) {
    if (is_scanned(t))
        scan_keys(run, t, rows, hits);
    else
        TRY(look_up_keys(run, t, rows, hits));
    if (t->set.has_null) rows_keep(rows, hits);
    return UPW_OK;
}

static size_t comparison_work(const ordering *order, const datum *value) {
    if (order->method == BY_ITEMS) return array_weight(value->nested.array, value->nested.row, 1);
    return order->method == BY_BYTES ? value->text.size : 1;
}

static upw_status test_compare(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits) {
    datum *left, *right;
    bool done;
    TRY(narrow_compare(run, t, rows, hits, &done));
    if (done) return UPW_OK;
    TRY(eval_borrow(run, &left));
    TRY(eval_values(run, t->args[0], rows, left));
    TRY(eval_borrow(run, &right));
    TRY(eval_values(run, t->args[1], rows, right));
    const ordering *order = &t->compare.order;
    unsigned when = t->compare.when;
    bool exact = order->method == BY_EXACT;
    for (size_t word = 0; word < CHUNK_WORDS; word++) {
        uint64_t passing = 0;
        for (uint64_t bits = rows->words[word]; bits; bits &= bits - 1) {
            size_t bit = (size_t)__builtin_ctzll(bits), i = word * 64 + bit;
            if (!exact) TRY(eval_spend(run, comparison_work(order, &left[i])));
            int outcome = exact ? sort_key_compare(false, &left[i], &right[i])
                                : datum_compare(order, &left[i], &right[i]);
            passing |= (uint64_t)(when >> (outcome + 1) & 1) << bit;
        }
        hits->words[word] = passing;
    }
    eval_give_back(run, right);
    eval_give_back(run, left);
    return UPW_OK;
}

static upw_status test_value(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits) {
    datum *values;
    TRY(eval_borrow(run, &values));
    TRY(eval_values(run, t, rows, values));
    FOR_EACH_ROW(i, rows) mark(hits, i, values[i].exact != 0);
    eval_give_back(run, values);
    return UPW_OK;
}

/* Such a condition is NULL only where its column is. */
static upw_status test_screened(evaluation *run, const term *t, chunk_rows *rows,
                                chunk_rows *hits) {
    chunk_rows likely = {0};
    bool decided;
    TRY(text_screen_run(run, t->screen, rows, &likely, &decided));
    if (decided)
        *hits = likely;
    else if (rows_any(&likely))
        TRY((t->op == OP_COMPARE ? test_compare : test_value)(run, t, &likely, hits));
    return UPW_OK;
}

static upw_status test(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits);

/* FALSE decides an AND and TRUE an OR; failing that, any NULL makes the answer NULL. */
static upw_status test_junction(evaluation *run, const term *t, chunk_rows *rows,
                                chunk_rows *hits) {
    uint64_t flip = t->op == OP_AND ? UINT64_MAX : 0;
    chunk_rows open = *rows, nulls = {0};
    for (size_t arg = 0; arg < t->arg_count && rows_any(&open); arg++) {
        chunk_rows known = open, trues = {0};
        TRY(test(run, t->args[arg], &known, &trues));
        for (size_t i = 0; i < CHUNK_WORDS; i++) {
            nulls.words[i] |= open.words[i] & ~known.words[i];
            open.words[i] &= ~(known.words[i] & (trues.words[i] ^ flip));
        }
    }
    rows_keep(&nulls, &open);
    rows_drop(rows, &nulls);
    for (size_t i = 0; i < CHUNK_WORDS; i++) hits->words[i] = ~open.words[i] ^ flip;
    return UPW_OK;
}

static upw_status test(evaluation *run, const term *t, chunk_rows *rows, chunk_rows *hits) {
    TRY(eval_spend(run, run->count));
    if (t->screen) return test_screened(run, t, rows, hits);
    switch (t->op) {
    case OP_AND:
    case OP_OR: return test_junction(run, t, rows, hits);
    case OP_NOT:
        TRY(test(run, t->args[0], rows, hits));
        for (size_t i = 0; i < CHUNK_WORDS; i++) hits->words[i] = ~hits->words[i];
        return UPW_OK;
    case OP_IS_TRUE: *hits = *rows; return eval_select(run, t->args[0], true, hits);
    case OP_IS_NULL: return test_is_null(run, t, rows, hits);
    case OP_RANGE: test_range(run, t, rows, hits); return UPW_OK;
    case OP_IN: return test_in(run, t, rows, hits);
    case OP_COMPARE: return test_compare(run, t, rows, hits);
    default: return test_value(run, t, rows, hits);
    }
}

upw_status eval_condition(evaluation *run, const term *t, chunk_rows *rows, datum *values) {
    chunk_rows hits = {0};
    TRY(test(run, t, rows, &hits));
    FOR_EACH_ROW(i, rows) values[i].exact = bit_get(hits.words, i);
    return UPW_OK;
}

static upw_status select_where_all(evaluation *run, const term *t, bool truth, chunk_rows *rows) {
    for (size_t i = 0; i < t->arg_count && rows_any(rows); i++)
        TRY(eval_select(run, t->args[i], truth, rows));
    return UPW_OK;
}

static upw_status select_where_any(evaluation *run, const term *t, bool truth, chunk_rows *rows) {
    chunk_rows rest = *rows;
    for (size_t i = 0; i < t->arg_count && rows_any(&rest); i++) {
        chunk_rows found = rest;
        TRY(eval_select(run, t->args[i], truth, &found));
        rows_drop(&rest, &found);
    }
    rows_drop(rows, &rest);
    return UPW_OK;
}

upw_status eval_select(evaluation *run, const term *t, bool truth, chunk_rows *rows) {
    if (t->op == OP_NOT) return eval_select(run, t->args[0], !truth, rows);
    if (t->op == (truth ? OP_AND : OP_OR)) return select_where_all(run, t, truth, rows);
    if (t->op == (truth ? OP_OR : OP_AND)) return select_where_any(run, t, truth, rows);
    chunk_rows hits = {0};
    TRY(test(run, t, rows, &hits));
    if (truth)
        rows_keep(rows, &hits);
    else
        rows_drop(rows, &hits);
    return UPW_OK;
}
