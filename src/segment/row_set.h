/* A shared set of a segment's rows. NULL is the empty set.
 *
 * It is a bitmap in pages, and is copied on write page by page. Say that a reader holds the dead
 * rows of a ten-million-row fragment, and a write kills one more. The writer gets a new table of
 * 153 pages and a copy of one of them, 8 kB. The two sets share the other 152. */
#ifndef UPW_SEGMENT_ROW_SET_H
#define UPW_SEGMENT_ROW_SET_H

#include "base/error.h"
#include "base/paged_bits.h"
#include "base/refs.h"

typedef struct row_set {
    refcount refs;
    uint32_t count;
    size_t word_count;  /* Whole pages, or else one short page. */
    uint64_t change_id; /* Differs between any two states of any two sets. */
    const uint64_t *pages[];
} row_set;

static inline bool row_set_has(const row_set *s, uint32_t row) {
    return s && paged_get(s->pages, row);
}

/* The 64 rows from 64 * `word` on. */
static inline uint64_t row_set_word(const row_set *s, size_t word) {
    return s ? paged_word(s->pages, word) : 0;
}

static inline uint32_t row_set_count(const row_set *s) {
    return s ? s->count : 0;
}

/* ---- Changing a set ----
 *
 * What may fail comes first, and leaves the rows as they are. Adding rows then cannot fail. */

/* Makes `*s` a set that nobody shares, with room for `rows` rows, and gives it a new change_id. Its
 * pages may still be shared. */
STATUS row_set_reserve(row_set **s, size_t rows, upw_error *err);
/* After row_set_reserve: lets that row be added. */
STATUS row_set_own_row(row_set *s, uint32_t row, upw_error *err);
/* Both of those. */
STATUS row_set_edit_row(row_set **s, size_t rows, uint32_t row, upw_error *err);
/* The same for every row below `rows`, which leaves no page shared. */
STATUS row_set_edit(row_set **s, size_t rows, upw_error *err);

static inline void row_set_add(row_set *s, uint32_t row) {
    s->count += !paged_get(s->pages, row);
    bit_set((uint64_t *)s->pages[row / BIT_PAGE_BITS], row % BIT_PAGE_BITS);
}

/* ---- Whole sets ---- */

/* A new set from a flat bitmap, which has no bit set past `rows`. */
STATUS row_set_of_words(const uint64_t *words, size_t rows, row_set **out, upw_error *err);
/* A flat bitmap over `rows` rows, to be freed with mem_free. NULL if `s` is. */
STATUS row_set_flatten(const row_set *s, size_t rows, uint64_t **out, upw_error *err);
/* Writes a flat bitmap of the rows below `rows` that the set lacks. */
void row_set_write_absent(const row_set *s, size_t rows, uint64_t *out);

/* Adds the rows of `from`, both being sets over `rows` rows. */
STATUS row_set_unite(row_set **to, const row_set *from, size_t rows, upw_error *err);
/* A new set: the rows of `all` that `less` lacks. */
STATUS row_set_difference(const row_set *all, const row_set *less, size_t rows, row_set **out,
                          upw_error *err);
/* A new set: the rows that `less` lacks. */
STATUS row_set_complement(const row_set *less, size_t rows, row_set **out, upw_error *err);
bool row_set_contains(const row_set *all, const row_set *some, size_t rows);

row_set *row_set_ref(const row_set *s);
void row_set_unref(row_set *s);

#endif
