/* The write operations. Each goes through the LSM or commits to the base table, as the table's spec
 * and the options say, and fills in the call's result. */
#ifndef UPW_WRITE_WRITE_H
#define UPW_WRITE_WRITE_H

#include "table/table.h"

typedef struct write_call {
    table *table;
    upw_write_options options;
    upw_write_result result;
    bool is_partly_written; /* So it must not be tried again. */
} write_call;

/* A caller's batch, not yet matched to the table. */
typedef struct given_rows {
    const schema *schema;
    const array *rows;
    const bool *deletes; /* NULL: none is a deletion. */
    bool keys_only;      /* All are deletions, and columns outside the key are ignored. */
    const array *named;  /* Its mask (arrow/named.h). */
} given_rows;

/* Upserts and deletes by key, in order. */
STATUS write_by_key(write_call *call, const given_rows *given, upw_error *err);
STATUS write_append(write_call *call, const given_rows *given, upw_error *err);
STATUS write_overwrite(write_call *call, const given_rows *given, upw_error *err);
STATUS write_merge_insert(write_call *call, const given_rows *given, const upw_merge *merge,
                          upw_error *err);
STATUS write_update(write_call *call, const char *where, const upw_setting *assignments,
                    size_t count, upw_error *err);
STATUS write_delete_where(write_call *call, const char *where, upw_error *err);

#endif
