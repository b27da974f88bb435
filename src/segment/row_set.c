#include "segment/row_set.h"

#include <string.h>

#include "base/mem.h"

static atomic_uint_fast64_t last_change_id;

/* ---- Pages ---- */

/* A set points to the `words`. */
typedef struct counted_page {
    refcount refs;
    uint64_t words[];
} counted_page;

/* Stands for every page that has had no row yet. It is never written, and has no count. */
static uint64_t empty_page[BIT_PAGE_WORDS];

static refcount *refs_of(const uint64_t *page) {
    return (refcount *)((const uint8_t *)page - offsetof(counted_page, words));
}

static const uint64_t *page_ref(const uint64_t *page) {
    if (page != empty_page) refs_add(refs_of(page));
    return page;
}

static void page_unref(const uint64_t *page) {
    if (page != empty_page && refs_drop(refs_of(page))) mem_free(refs_of(page));
}

static size_t page_count(const row_set *s) {
    return s ? bit_pages(s->word_count * 64) : 0;
}

static size_t page_words(const row_set *s) {
    return MIN(s->word_count, BIT_PAGE_WORDS);
}

/* How many words of that page hold rows below `rows`. */
static size_t words_below(size_t page, size_t rows) {
    return MIN(bit_words(rows) - page * BIT_PAGE_WORDS, BIT_PAGE_WORDS);
}

static const uint64_t *page_of(const row_set *s, size_t page) {
    return s && page < page_count(s) ? s->pages[page] : empty_page;
}

/* Replaces a page by one of the set's own, which begins with these words. */
static upw_status fill_page(row_set *s, size_t page, const uint64_t *words, size_t count,
                            upw_error *err) {
    counted_page *made = mem_alloc(1, sizeof *made + page_words(s) * sizeof *words);
    if (!made) return FAIL_MEMORY(err);
    refs_init(&made->refs);
    memcpy(made->words, words, count * sizeof *words);
    memset(made->words + count, 0, (page_words(s) - count) * sizeof *words);
    page_unref(s->pages[page]);
    s->pages[page] = made->words;
    return UPW_OK;
}

static upw_status own_page(row_set *s, size_t page, upw_error *err) {
    const uint64_t *words = s->pages[page];
    if (words != empty_page && refs_sole(refs_of(words))) return UPW_OK;
    return fill_page(s, page, words, page_words(s), err);
}

/* ---- Changing a set ---- */

static upw_status copy_set(const row_set *old, size_t words, row_set **out, upw_error *err) {
    size_t pages = bit_pages(words * 64);
    row_set *s = mem_alloc(1, sizeof *s + pages * sizeof *s->pages);
    if (!s) return FAIL_MEMORY(err);
    refs_init(&s->refs);
    s->count = row_set_count(old);
    s->word_count = pages > 1 ? pages * BIT_PAGE_WORDS : words;
    for (size_t page = 0; page < pages; page++) s->pages[page] = page_ref(page_of(old, page));
    bool is_short = page_of(old, 0) != empty_page && page_words(old) < page_words(s);
    upw_status rc = is_short ? fill_page(s, 0, old->pages[0], page_words(old), err) : UPW_OK;
    if (rc == UPW_OK)
        *out = s;
    else
        row_set_unref(s);
    return rc;
}

upw_status row_set_reserve(row_set **s, size_t rows, upw_error *err) {
    row_set *old = *s;
    size_t have = old ? old->word_count : 0, need = bit_words(rows);
    if (!old || have < need || !refs_sole(&old->refs)) {
        TRY(copy_set(old, have < need ? MAX(need, MIN(have * 2, BIT_PAGE_WORDS)) : have, s, err));
        row_set_unref(old);
    }
    (*s)->change_id = atomic_fetch_add_explicit(&last_change_id, 1, memory_order_relaxed) + 1;
    return UPW_OK;
}

upw_status row_set_own_row(row_set *s, uint32_t row, upw_error *err) {
    return own_page(s, row / BIT_PAGE_BITS, err);
}

upw_status row_set_edit_row(row_set **s, size_t rows, uint32_t row, upw_error *err) {
    TRY(row_set_reserve(s, rows, err));
    return row_set_own_row(*s, row, err);
}

upw_status row_set_edit(row_set **s, size_t rows, upw_error *err) {
    TRY(row_set_reserve(s, rows, err));
    for (size_t page = 0; page < bit_pages(rows); page++) TRY(own_page(*s, page, err));
    return UPW_OK;
}

/* ---- Whole sets ---- */

static void recount(row_set *s) {
    s->count = 0;
    for (size_t page = 0; page < page_count(s); page++)
        if (s->pages[page] != empty_page)
            s->count += (uint32_t)bits_count(s->pages[page], 0, page_words(s) * 64);
}

/* The end of making a new set: counts its rows, or after a failure releases it. */
static upw_status conclude(row_set **s, upw_status rc) {
    if (rc == UPW_OK) {
        recount(*s);
    } else {
        row_set_unref(*s);
        *s = NULL;
    }
    return rc;
}

static bool page_contains(const uint64_t *all, const uint64_t *some, size_t words) {
    uint64_t lacking = 0;
    if (some == all || some == empty_page) return true;
    for (size_t w = 0; w < words; w++) lacking |= some[w] & ~all[w];
    return !lacking;
}

upw_status row_set_of_words(const uint64_t *words, size_t rows, row_set **out, upw_error *err) {
    *out = NULL;
    upw_status rc = row_set_reserve(out, rows, err);
    for (size_t page = 0; rc == UPW_OK && page < bit_pages(rows); page++) {
        const uint64_t *from = words + page * BIT_PAGE_WORDS;
        if (!page_contains(empty_page, from, words_below(page, rows)))
            rc = fill_page(*out, page, from, words_below(page, rows), err);
    }
    return conclude(out, rc);
}

upw_status row_set_flatten(const row_set *s, size_t rows, uint64_t **out, upw_error *err) {
    *out = NULL;
    if (!s) return UPW_OK;
    TRY(ALLOC(*out, bit_words(rows), err));
    for (size_t page = 0; page < bit_pages(rows); page++)
        memcpy(*out + page * BIT_PAGE_WORDS, s->pages[page],
               words_below(page, rows) * sizeof **out);
    return UPW_OK;
}

void row_set_write_absent(const row_set *s, size_t rows, uint64_t *out) {
    for (size_t page = 0; page < bit_pages(rows); page++) {
        const uint64_t *from = page_of(s, page);
        uint64_t *to = out + page * BIT_PAGE_WORDS;
        size_t words = words_below(page, rows);
        if (from == empty_page)
            memset(to, 0xff, words * sizeof *to);
        else
            for (size_t w = 0; w < words; w++) to[w] = ~from[w];
    }
    if (rows % 64) out[rows / 64] &= (UINT64_C(1) << rows % 64) - 1;
}

upw_status row_set_unite(row_set **to, const row_set *from, size_t rows, upw_error *err) {
    if (!row_set_count(from)) return UPW_OK;
    if (!*to) {
        *to = row_set_ref(from);
        return UPW_OK;
    }
    TRY(row_set_reserve(to, rows, err));
    row_set *s = *to;
    for (size_t page = 0; page < bit_pages(rows); page++)
        if (!page_contains(s->pages[page], from->pages[page], words_below(page, rows)))
            TRY(own_page(s, page, err));
    for (size_t page = 0; page < bit_pages(rows); page++) {
        uint64_t *words = (uint64_t *)s->pages[page];
        size_t count = words_below(page, rows);
        if (page_contains(words, from->pages[page], count)) continue;
        for (size_t w = 0; w < count; w++) words[w] |= from->pages[page][w];
    }
    recount(s);
    return UPW_OK;
}

upw_status row_set_difference(const row_set *all, const row_set *less, size_t rows, row_set **out,
                              upw_error *err) {
    *out = NULL;
    if (!row_set_count(all)) return UPW_OK;
    upw_status rc = row_set_reserve(out, rows, err);
    for (size_t page = 0; rc == UPW_OK && page < bit_pages(rows); page++) {
        const uint64_t *dropped = page_of(less, page);
        size_t count = words_below(page, rows);
        if (page_contains(dropped, all->pages[page], count)) continue;
        rc = fill_page(*out, page, all->pages[page], count, err);
        uint64_t *words = (uint64_t *)(*out)->pages[page];
        for (size_t w = 0; rc == UPW_OK && w < count; w++) words[w] &= ~dropped[w];
    }
    return conclude(out, rc);
}

upw_status row_set_complement(const row_set *less, size_t rows, row_set **out, upw_error *err) {
    uint64_t *words;
    *out = NULL;
    TRY(ALLOC(words, bit_words(rows), err));
    row_set_write_absent(less, rows, words);
    upw_status rc = row_set_of_words(words, rows, out, err);
    mem_free(words);
    return rc;
}

bool row_set_contains(const row_set *all, const row_set *some, size_t rows) {
    if (!row_set_count(some)) return true;
    for (size_t page = 0; page < bit_pages(rows); page++)
        if (!page_contains(page_of(all, page), some->pages[page], words_below(page, rows)))
            return false;
    return true;
}

row_set *row_set_ref(const row_set *s) {
    if (s) refs_add(&((row_set *)s)->refs);
    return (row_set *)s;
}

void row_set_unref(row_set *s) {
    if (!s || !refs_drop(&s->refs)) return;
    for (size_t page = 0; page < page_count(s); page++) page_unref(s->pages[page]);
    mem_free(s);
}
