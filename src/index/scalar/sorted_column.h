/* A column's rows in order of value, from which a scalar index is written. */
#ifndef UPW_INDEX_SCALAR_SORTED_COLUMN_H
#define UPW_INDEX_SCALAR_SORTED_COLUMN_H

#include "arrow/column.h"
#include "expr/sort_key.h"
#include "index/hits.h"

typedef struct sort_entry {
    uint64_t digit; /* The part of the key that is being sorted on. */
    uint32_t row;
} sort_entry;

/* Zeroed is safe to free. */
typedef struct sorted_column {
    sort_entry *entries; /* One for each row: the nulls, then by value and then by row. */
    size_t nulls;
    uint64_t *starts_value; /* A bit for each entry whose value differs from the one before. */
    /* The rest is private. A key of at most 8 bytes is the entry's digit + `least`. */
    int128 least;
    datum *keys; /* Of each row, for longer keys. */
    VEC(array *) pages;
} sorted_column;

/* The column's type has keys, and it has at most UINT32_MAX rows. */
STATUS sorted_column_build(column *c, const build_control *control, sorted_column *out,
                           upw_error *err);
void sorted_column_free(sorted_column *s);

static inline datum sorted_column_key(const sorted_column *s, size_t entry) {
    if (s->keys) return s->keys[s->entries[entry].row];
    return (datum){.exact = s->least + s->entries[entry].digit};
}

#endif
