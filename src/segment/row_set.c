#include "segment/row_set.h"

#include <string.h>

#include "base/mem.h"

static atomic_uint_fast64_t last_change_id;

upw_status row_set_edit(row_set **s, size_t rows, upw_error *err) {
    row_set *old = *s;
    size_t have = old ? old->word_count : 0, need = bit_words(rows);
    if (!old || have < need || !refs_sole(&old->refs)) {
        size_t words = have < need ? MAX(need, have * 2) : have;
        row_set *copy = mem_alloc(1, sizeof *copy + words * sizeof(uint64_t));
        if (!copy) return FAIL_MEMORY(err);
        refs_init(&copy->refs);
        copy->count = row_set_count(old);
        copy->word_count = words;
        if (old) memcpy(copy->words, old->words, old->word_count * sizeof(uint64_t));
        memset(copy->words + have, 0, (words - have) * sizeof(uint64_t));
        row_set_unref(old);
        *s = copy;
    }
    (*s)->change_id = atomic_fetch_add_explicit(&last_change_id, 1, memory_order_relaxed) + 1;
    return UPW_OK;
}

void row_set_recount(row_set *s) {
    s->count = (uint32_t)bits_count(s->words, 0, s->word_count * 64);
}

upw_status row_set_unite(row_set **to, const row_set *from, size_t rows, upw_error *err) {
    if (!row_set_count(from)) return UPW_OK;
    if (!*to) {
        *to = row_set_ref(from);
        return UPW_OK;
    }
    TRY(row_set_edit(to, rows, err));
    for (size_t w = 0; w < bit_words(rows); w++) (*to)->words[w] |= from->words[w];
    row_set_recount(*to);
    return UPW_OK;
}

static void subtract(row_set *from, const row_set *less, size_t rows) {
    for (size_t w = 0; less && w < bit_words(rows); w++) from->words[w] &= ~less->words[w];
    row_set_recount(from);
}

upw_status row_set_difference(const row_set *all, const row_set *less, size_t rows, row_set **out,
                              upw_error *err) {
    *out = NULL;
    if (!row_set_count(all)) return UPW_OK;
    TRY(row_set_edit(out, rows, err));
    memcpy((*out)->words, all->words, bit_words(rows) * sizeof *all->words);
    subtract(*out, less, rows);
    return UPW_OK;
}

upw_status row_set_complement(const row_set *less, size_t rows, row_set **out, upw_error *err) {
    *out = NULL;
    TRY(row_set_edit(out, rows, err));
    bits_fill((*out)->words, 0, rows, true);
    subtract(*out, less, rows);
    return UPW_OK;
}

bool row_set_contains(const row_set *all, const row_set *some, size_t rows) {
    if (!row_set_count(some)) return true;
    if (!all) return false;
    for (size_t w = 0; w < bit_words(rows); w++)
        if (some->words[w] & ~all->words[w]) return false;
    return true;
}

row_set *row_set_ref(const row_set *s) {
    if (s) refs_add(&((row_set *)s)->refs);
    return (row_set *)s;
}

void row_set_unref(row_set *s) {
    if (s && refs_drop(&s->refs)) mem_free(s);
}
