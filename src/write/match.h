/* Pairing the rows of a batch with the stored rows that have the same values in some columns. */
#ifndef UPW_WRITE_MATCH_H
#define UPW_WRITE_MATCH_H

#include "write/groups.h"
#include "write/write_set.h"

/* Zeroed is safe to free. */
typedef struct matching {
    size_t *positions; /* Of the columns; in key order if they are the key. */
    size_t count;
    bool by_key;
    array **columns; /* The batch's, borrowed. */
    groups groups;   /* Of the batch's rows. */
    /* Each live row that matches, in order of view and row. `key` is the group. */
    key_rows found;
} matching;

/* Chooses the columns. Without names they are the key. */
STATUS matching_init(matching *m, const catalog *c, const char *const *names, size_t count,
                     upw_error *err);
/* `batch` has the columns of the snapshot, and must outlive `m`. */
STATUS matching_run(matching *m, const snapshot *s, const array *batch, upw_error *err);
void matching_free(matching *m);

/* Whether the table has a key, and matching on these columns is matching on it. */
bool names_are_key(const catalog *c, const char *const *names, size_t count);

#endif
