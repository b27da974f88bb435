/* Turning a change into the next manifest and the transaction that describes it. */
#ifndef UPW_LANCE_CHANGE_H
#define UPW_LANCE_CHANGE_H

#include "lance/commit.h"
#include "lance/manifest_file.h"

/* Gives the bytes of the manifest file. Nothing is read from or written to a store. */
STATUS change_apply(store *st, const manifest *base, const change *c, env *e, bool synced,
                    buffer **out, upw_error *err);

/* The rest is shared by change.c, change_schema.c and change_history.c. */

typedef struct fragment_list {
    Pb__Fragment **at;
    size_t count;
} fragment_list;

/* The next version, being made. */
typedef struct draft {
    const manifest *base; /* NULL when creating. */
    const change *change;
    store *store;
    env *env;
    pb_pool *pool;
    Pb__Manifest *manifest;
    Pb__IndexSection *section;
    Pb__Transaction *transaction;
    fragment_list added, updated, removed;
} draft;

/* Removes and updates the change's fragments. This comes before any is added. */
STATUS change_edit_fragments(draft *d, upw_error *err);
STATUS change_set_schema(draft *d, upw_error *err);

STATUS change_record_merge(draft *d, bool may_be_omitted, upw_error *err);
/* Each applies one kind of change, and records it in the transaction. */
STATUS change_merge(draft *d, upw_error *err);
STATUS change_project(draft *d, upw_error *err);
STATUS change_set_key(draft *d, upw_error *err);
STATUS change_config(draft *d, upw_error *err);

/* A NULL value removes the key. */
STATUS change_set_config(draft *d, setting entry, upw_error *err);
STATUS change_set_config_number(draft *d, const char *key, uint64_t number, upw_error *err);
/* For an overwrite: removes what our config says of the old rows, columns, indexes and spec. */
void change_forget_contents(draft *d);
/* Records in the config how the version came about. It comes after the change is applied. */
STATUS change_note_history(draft *d, upw_error *err);

#endif
