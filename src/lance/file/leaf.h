/* A leaf: the values that one column of a file holds, and the fields above them.
 *
 * Structs, lists, maps and fixed lists of structs are parents. Anything else is a leaf, a fixed
 * list of plain values included. A leaf's rows are read and written as a "path array": the
 * top-level column with every child left out that does not lead to the leaf. */
#ifndef UPW_LANCE_FILE_LEAF_H
#define UPW_LANCE_FILE_LEAF_H

#include "arrow/array.h"

enum { MAX_PATH_DEPTH = UPW_MAX_NESTING + 1, MAX_LIST_DEPTH = 8, MAX_VALUE_BYTES = 64 << 20 };

/* A leaf's value, seen as fixed lists around plain items. */
typedef struct value_shape {
    const field *item;
    type_layout layout; /* Of the item. */
    unsigned list_depth;
    uint32_t items[MAX_LIST_DEPTH + 1]; /* items[d] lie in one value beneath d fixed lists. */
    uint32_t item_bits, bits;           /* Of an item and a value; 0 unless they are fixed. */
} value_shape;

typedef struct leaf {
    /* The type of the path array: shallow copies, outermost first, each the only child of the one
     * before. A map becomes a list, since its entries lose a child. The fields that they copy must
     * outlive them. */
    field *path;
    unsigned depth;
    unsigned lists; /* Lists and maps among the parents. */
    uint32_t scale; /* Values in a row, where fixed lists of structs are among the parents. */
    value_shape shape;
} leaf;

static inline const field *leaf_field(const leaf *l) {
    return &l->path[l->depth - 1];
}

/* Both are UPW_UNSUPPORTED for a type that Lance cannot store. */
STATUS value_shape_of(const field *f, value_shape *out, upw_error *err);
STATUS leaf_init(leaf *l, const field *const *path, unsigned depth, upw_error *err);
void leaf_free(leaf *l);

/* Gives the list `to` the offsets of `from`, less the first, in the width of its own type. */
STATUS list_rebase_offsets(const array *from, array *to, upw_error *err);

/* The names on its path, with dots between. */
type_name leaf_name(const leaf *l);

#endif
