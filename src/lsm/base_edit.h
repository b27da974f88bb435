/* What compaction and merging add to the base_edit of table.h. */
#ifndef UPW_LSM_BASE_EDIT_H
#define UPW_LSM_BASE_EDIT_H

#include "lsm/fragment_stream.h"
#include "lsm/indexes.h"
#include "lsm/table.h"

typedef struct new_fragment {
    data_file_ref file;
    uint32_t rows;
    row_set *deleted;
    const view *adopted; /* The SSTable whose file it is, or NULL. */
    VEC(index_origin) origins;
} new_fragment;

struct base_edit {
    table *table;
    const snapshot *snapshot;
    row_set *
        *deleted; /* For each base view: all its deleted rows, or NULL if they are as before. */
    struct file_writer *writer;
    fragment_stream appended;
    bool has_added_appended, defers_indexes;
    VEC(new_fragment) fragments;
    VEC(char *) written; /* Paths to remove unless the commit is published. */

    /* Made when the edit is sealed, for the change to point to. */
    VEC(view) prepared;
    VEC(fragment_info) added, updated;
    VEC(uint64_t) removed;
};

/* Adds one fragment with the origins' kept rows, if there are any. The origins' views and sets must
 * last until the commit is over. */
STATUS base_edit_rewrite(base_edit *e, const index_origin *origins, size_t count, upw_error *err);
/* Adds an SSTable's data file as a fragment, without copying it where the store can link. */
STATUS base_edit_adopt(base_edit *e, const view *sstable, const row_set *deleted, upw_error *err);
/* Adds the fragments of a finished stream of the snapshot's columns. Its files stay the stream's,
 * so they outlast an attempt that loses its race. */
STATUS base_edit_add_stream(base_edit *e, const fragment_stream *s, upw_error *err);
/* Replaces all the deleted rows of a base view. */
STATUS base_edit_set_deleted(base_edit *e, uint32_t view_index, const row_set *deleted,
                             upw_error *err);
STATUS base_edit_remove(base_edit *e, uint32_t view_index, upw_error *err);

/* Finishes the files, builds their indexes, and puts the fragments in `c`. */
STATUS base_edit_seal(base_edit *e, change *c, upw_error *err);
/* After sealing. UPW_CONFLICT if clean-up has taken one of its files for an orphan. */
STATUS base_edit_confirm_files(const base_edit *e, upw_error *err);
/* After a scope's commit has lost the race, moves the edit to the latest snapshot, to be sealed
 * again; unless the winner touched the scope. `latest` must last as long as the edit has it. */
STATUS base_edit_rebase(base_edit *e, const snapshot *latest, bool *moved, upw_error *err);
/* With `discard`, removes what it wrote. */
void base_edit_free(base_edit *e, bool discard);

/* The most live rows that one fragment of the table should have, given rows of this size. */
uint64_t fragment_row_limit(const table *t, const catalog *c, uint64_t row_bytes);

#endif
