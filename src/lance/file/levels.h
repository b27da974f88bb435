/* Repetition and definition levels: how versions 2.1 and 2.2 store a leaf's nulls and lists. The
 * idea is Dremel's, as in Parquet, but Lance numbers both kinds of level from the leaf outwards.
 *
 * A page is a run of entries, each with two levels. Repetition level r starts a new list in each of
 * the r innermost lists, so the highest level starts a row. Definition level 0 is a present value;
 * the others are numbered from the leaf outwards, one for each field that may be null and one for
 * each list that may be empty. An entry has a value unless it stands for a null or empty list, or
 * for a null struct above a list. A null fixed list of structs repeats its level for every item. */
#ifndef UPW_LANCE_FILE_LEVELS_H
#define UPW_LANCE_FILE_LEVELS_H

#include "lance/file/leaf.h"

typedef enum {
    LAYER_ITEM = 1,
    LAYER_LIST = 2,
    LAYER_NULLABLE_ITEM = 3,
    LAYER_NULLABLE_LIST = 4,
    LAYER_EMPTIABLE_LIST = 5,
    LAYER_NULLABLE_EMPTIABLE_LIST = 6,
} layer_kind;

/* What the levels mean for one field of the path. */
typedef struct layer {
    uint8_t kind;
    uint8_t null_def, empty_def; /* 0 where there is no such level. */
    /* An entry is a row of this field if its levels are at least min_rep and at most max_def. */
    uint8_t min_rep, max_def;
} layer;

typedef struct layers {
    layer at[MAX_PATH_DEPTH]; /* Outermost first, like the path. */
    uint8_t max_rep, max_def;
    uint8_t max_value_def; /* The highest level of an entry that has a value. */
} layers;

/* Either kind is NULL when all its levels are 0. */
typedef struct levels {
    const uint16_t *rep, *def;
    size_t count;
} levels;

/* From the kinds that a page records, which run from the leaf outwards. */
STATUS layers_init(layers *out, const leaf *l, const uint32_t *kinds, size_t count, upw_error *err);

static inline levels levels_range(levels all, size_t start, size_t end) {
    return (levels){all.rep ? all.rep + start : NULL, all.def ? all.def + start : NULL,
                    end - start};
}

size_t levels_count_values(const layers *ls, levels lv);
/* The position of the entry that starts row number `row`, or the count if there is none. */
size_t levels_find_row(const layers *ls, levels lv, size_t row);

/* Gives `values`, which the caller alone holds, the nulls that the levels record. */
STATUS levels_mark_nulls(const leaf *l, const layers *ls, levels lv, array *values, upw_error *err);
/* Puts the parents around the values. Fails unless that makes a path array of `rows` rows. */
STATUS levels_wrap(const leaf *l, const layers *ls, levels lv, const array *values, size_t rows,
                   array **out, upw_error *err);

#endif
