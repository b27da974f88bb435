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

/* The messages of the next version, while a change is applied to them. */
typedef struct manifest_draft {
    const manifest *base; /* NULL when creating. */
    const change *change;
    store *store;
    env *env;
    pb_pool *pool;
    Pb__Manifest *manifest;
    Pb__IndexSection *section;
    Pb__Transaction *transaction;
    fragment_list added, updated, removed;
} manifest_draft;

/* Removes and updates the change's fragments. This comes before any is added. */
STATUS change_edit_fragments(manifest_draft *d, upw_error *err);
STATUS change_set_schema(manifest_draft *d, upw_error *err);

STATUS change_record_lance_merge(manifest_draft *d, bool may_be_omitted, upw_error *err);
/* Each applies one kind of change, and records it in the transaction. */
STATUS change_add_columns(manifest_draft *d, upw_error *err);
STATUS change_project(manifest_draft *d, upw_error *err);
STATUS change_set_key(manifest_draft *d, upw_error *err);
STATUS change_config(manifest_draft *d, upw_error *err);

/* A NULL value removes the key. */
STATUS change_set_config(manifest_draft *d, setting entry, upw_error *err);
STATUS change_set_config_number(manifest_draft *d, const char *key, uint64_t number,
                                upw_error *err);
/* For an overwrite: removes what our config says of the old rows, columns, indexes and spec. */
void change_forget_contents(manifest_draft *d);
/* Records in the config how the version came about. It comes after the change is applied. */
STATUS change_note_history(manifest_draft *d, upw_error *err);

#endif
