/* Random filters, as SQL and as a test of the model's rows. */
#include <stdio.h>
#include <string.h>

#include "support/model.h"

static struct model_term random_term(uint64_t *seed, const model *m) {
    struct model_term term = {.slot = random_slot(seed, model_columns(m) & ~SLOT_BIT(SLOT_VECTOR))};
    bool ordered = term.slot == SLOT_NUMBER || term.slot >= SLOT_EXTRA;
    model_test first = ordered                  ? TEST_AT_LEAST
                       : term.slot == SLOT_TEXT ? TEST_IS_NULL
                                                : TEST_EQUALS;
    term.test = first + (model_test)random_below(seed, TEST_IN + 1 - first);
    for (size_t i = 0; i < COUNT_OF(term.cells); i++) {
        int key = (int)random_below(seed, MODEL_KEYS);
        model_row sample = m->rows[key].live ? m->rows[key] : model_blank_row(m, key);
        term.cells[i] = sample.cells[term.slot];
    }
    return term;
}

static void append_sql(const model *m, const struct model_term *term, model_text *sql) {
    const char *name = m->names[term->slot];
    char *to = sql->text + strlen(sql->text);
    model_text first = model_literal(m, term->slot, term->cells[0]);
    switch (term->test) {
    case TEST_AT_LEAST: sprintf(to, "%s >= %.24s", name, first.text); break;
    case TEST_NOT_BELOW: sprintf(to, "NOT (%s < %.24s)", name, first.text); break;
    case TEST_IS_NULL: sprintf(to, "%s IS NULL", name); break;
    case TEST_EQUALS: sprintf(to, "%s = %.24s", name, first.text); break;
    case TEST_IN:
        sprintf(to, "%s IN (%.24s, %.24s, %.24s)", name, first.text,
                model_literal(m, term->slot, term->cells[1]).text,
                model_literal(m, term->slot, term->cells[2]).text);
    }
}

model_filter random_filter(uint64_t *seed, const model *m) {
    model_filter f = {.count = random_below(seed, COUNT_OF(f.terms) + 1)};
    f.either = one_in(seed, 2);
    for (size_t i = 0; i < f.count; i++) {
        f.terms[i] = random_term(seed, m);
        if (i) sprintf(f.sql.text + strlen(f.sql.text), f.either ? " OR " : " AND ");
        append_sql(m, &f.terms[i], &f.sql);
    }
    return f;
}

const char *filter_sql(const model_filter *f) {
    return f->count ? f->sql.text : NULL;
}

static bool term_passes(const struct model_term *term, const model_row *row) {
    int32_t cell = row->cells[term->slot];
    if (term->test == TEST_IS_NULL) return cell == NULL_CELL;
    if (cell == NULL_CELL) return false;
    if (term->test == TEST_EQUALS) return cell == term->cells[0];
    if (term->test == TEST_IN)
        return cell == term->cells[0] || cell == term->cells[1] || cell == term->cells[2];
    return term->cells[0] != NULL_CELL && cell >= term->cells[0];
}

bool filter_passes(const model_filter *f, const model_row *row) {
    size_t passed = 0;
    for (size_t i = 0; i < f->count; i++) passed += term_passes(&f->terms[i], row);
    return row->live && (passed == f->count || (f->either && passed));
}
