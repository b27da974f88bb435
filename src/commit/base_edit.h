/* The rows that one attempt at a commit adds to the base table and deletes from it. */
#ifndef UPW_COMMIT_BASE_EDIT_H
#define UPW_COMMIT_BASE_EDIT_H

#include "commit/new_fragments.h"
#include "lance/commit.h"

typedef struct base_edit {
    resources *res;
    const snapshot *snapshot;

    /* `own_fragments`, unless the plan points this at a list that outlasts the attempt. */
    new_fragments *fragments;
    new_fragments own_fragments;
    fragment_stream appended;
    bool has_added_appended;
    /* For each base view: all its deleted rows, or NULL if they are as before. */
    row_set **deleted;
    VEC(uint64_t) removed; /* Ids of fragments. */

    /* Made when the edit is finalized. */
    VEC(fragment_info) added, updated;
    VEC(view) views; /* Of `added`, and borrowed. */
} base_edit;

/* It must not be moved afterwards. */
void base_edit_init(base_edit *e, resources *res, const snapshot *s);

/* ---- For a plan ---- */

/* Adds rows of the snapshot's schema as new fragments. */
STATUS base_edit_append(base_edit *e, const array *rows, upw_error *err);
/* From now on, of appended rows with the same key only the last stays. */
void base_edit_keep_last_of_each_key(base_edit *e);
/* Deletes a row of a base view. */
STATUS base_edit_delete(base_edit *e, uint32_t view_index, uint32_t row, upw_error *err);
/* Replaces all the deleted rows of a base view. */
STATUS base_edit_set_deleted(base_edit *e, uint32_t view_index, const row_set *deleted,
                             upw_error *err);
STATUS base_edit_remove(base_edit *e, uint32_t view_index, upw_error *err);

/* ---- For the transaction ---- */

bool base_edit_has_building_left(const base_edit *e);
/* The long step: finishes the files, and builds their indexes. */
STATUS base_edit_build(base_edit *e, upw_error *err);
/* The quick step: numbers the fragments, writes the deletion files, and puts it all in `c`. */
STATUS base_edit_finalize(base_edit *e, change *c, upw_error *err);
/* Undoes that. */
void base_edit_reopen(base_edit *e);
/* Unless `may_be_published`, it removes what it wrote. */
void base_edit_free(base_edit *e, bool may_be_published);

#endif
