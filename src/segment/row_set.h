/* A shared set of a segment's rows, copied on write. NULL is the empty set. */
#ifndef UPW_SEGMENT_ROW_SET_H
#define UPW_SEGMENT_ROW_SET_H

#include "base/bits.h"
#include "base/error.h"
#include "base/refs.h"

typedef struct row_set {
    refcount refs;
    uint32_t count;
    size_t word_count;
    uint64_t change_id; /* Differs between any two states of any two sets. */
    uint64_t words[];
} row_set;

static inline bool row_set_has(const row_set *s, uint32_t row) {
    return s && bit_get(s->words, row);
}

static inline uint32_t row_set_count(const row_set *s) {
    return s ? s->count : 0;
}

/* Makes `*s` a set that nobody shares, with room for `rows` rows, and gives it a new change_id. */
STATUS row_set_edit(row_set **s, size_t rows, upw_error *err);

/* These need row_set_edit first. */
static inline void row_set_add(row_set *s, uint32_t row) {
    s->count += !bit_get(s->words, row);
    bit_set(s->words, row);
}
/* After writing to `words` directly. */
void row_set_recount(row_set *s);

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
