/* Data files that give existing fragments columns, for a CHANGE_MERGE. */
#ifndef UPW_LSM_COLUMN_FILES_H
#define UPW_LSM_COLUMN_FILES_H

#include "lsm/table.h"

enum { COLUMN_CHUNK_ROWS = 8192 };

/* Fills in the children of `out` for the view's rows from `first`, deleted ones included. */
typedef upw_status chunk_maker(const void *context, const view *v, uint32_t first, array *out,
                               upw_error *err);

typedef struct column_source {
    const schema *columns;
    chunk_maker *make;
    const void *context;
} column_source;

/* Zeroed is safe to free. */
typedef struct column_files {
    store *store;
    const snapshot *snapshot;
    base_edit *edit;
    size_t count;
    fragment_info *fragments; /* For change.updated. */
    data_file_ref *files;
} column_files;

STATUS column_files_init(column_files *out, store *st, const snapshot *s, base_edit *edit,
                         upw_error *err);
/* Writes the file of one base view. */
STATUS column_files_write(column_files *to, const view *v, column_source from, upw_error *err);
/* Writes the view's columns at those positions again, each cast to its field of `as`. */
STATUS column_files_rewrite(column_files *to, const view *v, const size_t *positions,
                            const field *as, size_t count, upw_error *err);
void column_files_free(column_files *files);

#endif
