/* Keys that are live twice, with different values in the sharding column.
 *
 * shard/placement.h keeps that from happening. But release 0.1.0 and LanceDB's writers do not look
 * at the other shards, and a writer on S3 may die before it has looked again. Rows that repeat a
 * key with the same value were in the table before it had a write spec, and are the user's own. */
#ifndef UPW_REPAIR_DUPLICATES_H
#define UPW_REPAIR_DUPLICATES_H

#include "table/table.h"

/* Zeroed is safe to free. */
typedef struct duplicate_survey {
    table *table; /* NULL if the table's keys cannot move, which leaves the rest empty. */
    snapshot *snapshot;
    key_rows rows; /* Each duplicate but the one that a lookup finds, in order of view and row. */
    /* If there are any: the latest version's manifest, and a sentence about them. */
    store_path path;
    upw_error problem;
} duplicate_survey;

/* Opens the table, without background work, and reads its keys. Free it whatever the outcome. */
STATUS duplicate_survey_take(store *st, env *e, upw_open_options options, duplicate_survey *out,
                             upw_error *err);
void duplicate_survey_free(duplicate_survey *s);
/* Checkpoints, and deletes the rows that a survey would then list. */
STATUS table_delete_duplicates(table *t, upw_error *err);

#endif
