/* Takes rows apart into one leaf's levels and values (levels.h). */
#ifndef UPW_LANCE_FILE_SHRED_H
#define UPW_LANCE_FILE_SHRED_H

#include "lance/file/levels.h"

/* Zeroed is safe to free. */
typedef struct shredded {
    const leaf *leaf;
    size_t length; /* The page's: rows, or with fixed lists of structs their items. */
    uint32_t kinds[MAX_PATH_DEPTH]; /* From the leaf outwards. */
    layers layers;
    levels levels;
    array *values; /* One for each entry that has a value. Only the levels say which are null. */
    VEC(uint16_t) rep, def;
} shredded;

/* `arrays` has the array of each field on the leaf's path, whole; the rows are the first one's. */
STATUS shred(shredded *s, const leaf *l, const array *const *arrays, size_t start, size_t count,
             upw_error *err);
void shredded_free(shredded *s);

#endif
