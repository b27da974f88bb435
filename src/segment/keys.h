/* A batch of primary keys, hashed once for every index that they are looked up in. */
#ifndef UPW_SEGMENT_KEYS_H
#define UPW_SEGMENT_KEYS_H

#include "catalog/catalog.h"

enum { KEYS_INLINE = 4 };

typedef struct keys {
    const array *columns[UPW_MAX_KEY_COLUMNS]; /* Borrowed, in key order and the table's types. */
    size_t column_count, count;
    /* Both are stored in sidecars, so they may never change. */
    uint32_t *tags;  /* The hash of each key. */
    uint64_t *marks; /* The bits that it sets in a word of a key index's filter. */
    uint32_t inline_tags[KEYS_INLINE];
    uint64_t inline_marks[KEYS_INLINE];
} keys;

/* `columns` is in key order. The struct must not be moved afterwards. Zeroed is safe to free. */
STATUS keys_init(keys *k, const array *const *columns, size_t column_count, upw_error *err);
/* The keys of a batch that has the catalog's columns. */
STATUS keys_of_batch(keys *k, const catalog *c, const array *batch, upw_error *err);
void keys_free(keys *k);

/* A key with a null in it equals no other. */
bool keys_is_null(const keys *k, size_t i);
/* Whether `row` of the key columns `stored` holds key i. */
STATUS keys_match(const keys *k, size_t i, column *const *stored, uint32_t row, bool *equal,
                  upw_error *err);

/* A key for messages, such as "id = 7". `columns` is in key order. A long one is cut short. */
typedef struct key_text {
    char text[160];
} key_text;
key_text key_text_of(const catalog *c, const array *const *columns, size_t row);

static inline uint64_t key_marks(uint32_t tag) {
    uint64_t mixed = tag * UINT64_C(0x9e3779b97f4a7c15), marks = 0;
    for (unsigned shift = 34; shift < 64; shift += 6) marks |= UINT64_C(1) << (mixed >> shift & 63);
    return marks;
}

#endif
