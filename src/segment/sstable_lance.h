/* The files in an SSTable's directory `root` that only LanceDB reads. Without them it would fail,
 * or silently miss rows. `v` holds the SSTable's rows, and every file is put with PUT_SYNC. */
#ifndef UPW_SEGMENT_SSTABLE_LANCE_H
#define UPW_SEGMENT_SSTABLE_LANCE_H

#include "lance/commit.h"
#include "segment/segment.h"

/* _pk_index/: the key of every row, hidden rows and tombstones included. LanceDB hides the older
 * rows of these keys, so a key that another tool overruled is left out. Nothing without a key. */
STATUS sstable_write_pk_index(store *st, const char *root, const catalog *c, const view *v,
                              upw_error *err);

/* A flat index for each strict index (lance/maintained.h) that the SSTable lacks, to be committed
 * with it. The names are borrowed from the catalog's manifest. Free `*out`, which may be NULL.
 */
STATUS sstable_write_vector_indexes(store *st, env *e, const char *root, const catalog *c,
                                    const view *v, new_index **out, size_t *count, upw_error *err);

#endif
