/* What a version's commit did to the rows, as its transaction tells. */
#ifndef UPW_LANCE_COMMIT_EFFECT_H
#define UPW_LANCE_COMMIT_EFFECT_H

#include "lance/manifest.h"

typedef enum {
    /* It has no transaction, or one that we do not know. Only the rows themselves tell. */
    EFFECT_UNKNOWN,
    /* The rows are the same, though they may have moved: a rewrite, an index, a column change. */
    EFFECT_NONE,
    /* It moved a MemWAL's rows into the base table. */
    EFFECT_COMPACTS,
    /* Each row that it added or deleted was written by a user, and so was each value it changed. */
    EFFECT_WRITES,
    /* An overwrite or a restore: nothing that was written before it counts any more. */
    EFFECT_REPLACES_ALL,
} effect_kind;

typedef struct commit_effect {
    effect_kind kind;
    mem_wal_directory compacted; /* For EFFECT_COMPACTS. */
} commit_effect;

STATUS commit_effect_of(store *st, const manifest *m, commit_effect *out, upw_error *err);

#endif
