#include "lance/file/verdicts.h"

#include "lance/file/bit_packing.h"

/* False if there are too many. */
static bool ranges_of_bits(const uint64_t *bits, size_t count, number_ranges *out) {
    size_t edges = 0;
    uint64_t before = 0;
    for (size_t w = 0; w <= count / 64; w++) {
        uint64_t word = w < count / 64 ? bits[w] : count % 64 ? bits[w] & low_bits(count % 64) : 0;
        for (uint64_t changes = word ^ (word << 1 | before); changes; changes &= changes - 1) {
            uint64_t at = w * 64 + (size_t)__builtin_ctzll(changes);
            if (edges == 2 * (size_t)MAX_NUMBER_RANGES) return false;
            if (edges % 2)
                out->at[edges / 2].greatest = at - 1;
            else
                out->at[edges / 2].least = at;
            edges++;
        }
        before = word >> 63;
    }
    out->count = edges / 2;
    return true;
}

static upw_status judge_null(const field *type, const value_test *t, uint64_t *passing,
                             upw_error *err) {
    array *null;
    TRY(array_nulls(type, 1, &null, err));
    upw_status rc = t->evaluate(t->filter, null, passing, err);
    array_unref(null);
    return rc;
}

/* Indices that pass are best given as a few ranges, and otherwise as a table. */
static upw_status verdicts_of_bits(const uint64_t *passing, size_t count, verdicts **out,
                                   upw_error *err) {
    number_ranges ranges;
    size_t size = ranges_of_bits(passing, count, &ranges) ? 0 : verdict_table_size(count);
    verdicts *v = *out = mem_zalloc(1, sizeof *v + size);
    if (!v) return FAIL_MEMORY(err);
    refs_init(&v->refs);
    v->indices = size ? (number_test){.verdicts = v->table, .last_verdict = size - 1}
                      : (number_test){ranges};
    for (size_t w = 0; size && w < bit_words(count); w++)
        for (uint64_t bits = passing[w] & low_bits(MIN(count - w * 64, 64)); bits; bits &= bits - 1)
            v->table[w * 64 + (size_t)__builtin_ctzll(bits)] = 1;
    return UPW_OK;
}

upw_status verdicts_new(const void *page, array *entries, const field *type, bool has_nulls,
                        const value_test *t, verdicts **out, upw_error *err) {
    uint64_t *passing, of_null = 0;
    upw_error failure;
    TRY(NEW(passing, bit_words(entries->length), err));
    upw_status rc = t->evaluate(t->filter, entries, passing, &failure);
    if (rc == UPW_OK && has_nulls) rc = judge_null(type, t, &of_null, &failure);
    bool is_known = rc == UPW_OK;
    if (is_known || rc == UPW_INVALID || rc == UPW_LIMIT || rc == UPW_UNSUPPORTED)
        rc = verdicts_of_bits(passing, is_known ? entries->length : 0, out, err);
    else
        rc = error_copy(err, &failure);
    mem_free(passing);
    TRY(rc);
    (*out)->page = page;
    (*out)->filter = t->filter;
    (*out)->is_known = is_known;
    (*out)->null_passes = of_null & 1;
    return UPW_OK;
}

void verdicts_unref(verdicts *v) {
    if (v && refs_drop(&v->refs)) mem_free(v);
}

void verdict_memo_init(verdict_memo *m) {
    *m = (verdict_memo){0};
    mutex_init(&m->lock);
}

void verdict_memo_free(verdict_memo *m) {
    for (size_t i = 0; i < MIN(m->kept, COUNT_OF(m->recent)); i++) verdicts_unref(m->recent[i]);
}

verdicts *verdict_memo_find(verdict_memo *m, const void *page, const value_test *t) {
    verdicts *found = NULL;
    mutex_lock(&m->lock);
    for (size_t i = 0; !found && i < MIN(m->kept, COUNT_OF(m->recent)); i++)
        if (m->recent[i]->page == page && m->recent[i]->filter == t->filter) found = m->recent[i];
    if (found) refs_add(&found->refs);
    mutex_unlock(&m->lock);
    return found;
}

void verdict_memo_keep(verdict_memo *m, verdicts *v) {
    refs_add(&v->refs);
    mutex_lock(&m->lock);
    verdicts **slot = &m->recent[m->kept++ % COUNT_OF(m->recent)], *oldest = *slot;
    *slot = v;
    mutex_unlock(&m->lock);
    verdicts_unref(oldest);
}
