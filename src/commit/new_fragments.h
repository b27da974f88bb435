/* Fragments that have been written for a commit, and are in no version yet.
 *
 * Writing them and building their indexes is the long part of a commit, and is usually done without
 * commit_lock. They know where their rows came from, so they can be moved to a later version
 * (rebase.h). */
#ifndef UPW_COMMIT_NEW_FRAGMENTS_H
#define UPW_COMMIT_NEW_FRAGMENTS_H

#include "commit/fragment_stream.h"
#include "indexing/builds.h"

typedef struct new_fragment {
    /* The first has all the rows' columns, and any others have columns that changed meanwhile.
     * There is none if no row was left to copy. */
    VEC(data_file_ref) files;
    bool keeps_first_file; /* It is an SSTable's or a stream's, and so not ours to remove. */
    bool is_sstable;       /* Its rows are one SSTable's, under the same numbers. */
    uint32_t rows;
    row_set *deleted;
    VEC(row_origin) origins; /* With references of their own. Empty for a caller's rows. */
    view view;               /* With its indexes, once they are built. */
} new_fragment;

/* Set `res`, and zero the rest. */
typedef struct new_fragments {
    resources *res;
    catalog *catalog;     /* Whose columns they hold. */
    catalog *indexed_for; /* NULL until their indexes have been built. */
    VEC(new_fragment) list;
} new_fragments;

/* Whether a commit would add it. */
static inline bool new_fragment_has_rows(const new_fragment *f) {
    return row_set_count(f->deleted) < f->rows;
}

/* For a file that was written for a commit which does not have it. If that fails, clean-up takes
 * it. */
static inline void remove_uncommitted(const resources *res, const char *path) {
    if (store_remove(res->store, path, NULL) != UPW_OK)
        log_message(res, UPW_LOG_INFO, "%s is left for clean-up", path);
}

/* The most live rows that one fragment of the table should have, given rows like the view's. */
uint64_t fragment_row_limit(const catalog *c, const view *v);
bool has_vector_index(const catalog *c);

/* Adds one fragment with the origins' kept rows. It takes its own references. */
STATUS new_fragments_copy(new_fragments *to, const catalog *c, const row_origin *origins,
                          size_t count, upw_error *err);
/* Adds an SSTable's data file as a fragment, without copying it where the store can link. Its dead
 * rows become deleted ones. */
STATUS new_fragments_link(new_fragments *to, const catalog *c, const view *sstable, upw_error *err);
/* Adds those of a finished stream, whose files they stay. */
STATUS new_fragments_add_stream(new_fragments *to, const fragment_stream *s, upw_error *err);
/* Gives a fragment a further file, with the catalog's columns at those positions copied from its
 * origins, which must be bound to that catalog. */
STATUS new_fragment_copy_columns(resources *res, new_fragment *f, const catalog *c,
                                 const size_t *positions, size_t count, upw_error *err);

/* Unless they are deferred, a fragment gets its indexes before any search can find it. */
bool new_fragments_lack_indexes(const new_fragments *all, const catalog *c);
STATUS new_fragments_index(new_fragments *all, const catalog *c, upw_error *err);

/* Leaves the list empty and ready for use. It removes the files that no version can refer to. */
void new_fragments_clear(new_fragments *all, bool may_be_published);

#endif
