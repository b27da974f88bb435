/* Data files that give existing fragments columns, for a CHANGE_ADD_COLUMNS.
 *
 * They outlast an attempt that loses its race. If the winner left the columns as they were, the
 * next attempt writes files only for the fragments that are new. */
#ifndef UPW_COMMIT_COLUMN_FILES_H
#define UPW_COMMIT_COLUMN_FILES_H

#include "commit/transaction.h"

enum { COLUMN_CHUNK_ROWS = 8192 };

/* Fills in the children of `out` for the view's rows from `first`, deleted ones included. */
typedef upw_status chunk_maker(const void *context, const view *v, uint32_t first, array *out,
                               upw_error *err);

typedef struct column_source {
    const schema *columns;
    chunk_maker *make;
    const void *context;
} column_source;

typedef struct column_file {
    view made_for;
    data_file_ref file;
    bool is_used; /* By the current attempt. */
} column_file;

/* Zeroed is safe to free, and ready for a first attempt. */
typedef struct column_files {
    resources *res;
    transaction *tx;
    const snapshot *snapshot;
    catalog *catalog; /* That the files were written for. */
    VEC(column_file) written;
    size_t earlier_count;         /* Of those, how many are from earlier attempts. */
    VEC(fragment_info) fragments; /* For change.updated. */
} column_files;

/* Call it in each attempt. `*kept`, which may be NULL, says whether the columns are as in the last.
 */
STATUS column_files_begin(column_files *files, transaction *tx, bool *kept, upw_error *err);
/* Writes the file of one base view, with the transaction unlocked. A view can have only one. */
STATUS column_files_write(column_files *to, const view *v, column_source from, upw_error *err);
/* Writes the view's columns at those positions again, each cast to its field of `as`. */
STATUS column_files_rewrite(column_files *to, const view *v, const size_t *positions,
                            const field *as, size_t count, upw_error *err);
/* It removes the files that no version can refer to. */
void column_files_free(column_files *files, bool may_be_published);

/* The schema of such a file. Its columns are nullable, since a deleted row may be null in any. */
STATUS schema_for_column_file(const field *columns, size_t count, schema **out, upw_error *err);

#endif
