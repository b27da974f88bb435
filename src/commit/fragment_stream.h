/* Writes batches to the data files of new fragments, in bounded memory.
 *
 * It needs no open table and no commit. So rows that can be read only once, such as a caller's
 * stream, are written before any lock is taken, and the same files serve each attempt to commit
 * them, or the first version of a new table. */
#ifndef UPW_COMMIT_FRAGMENT_STREAM_H
#define UPW_COMMIT_FRAGMENT_STREAM_H

#include "segment/row_set.h"
#include "segment/seen_keys.h"

#define MAX_FRAGMENT_BYTES (UINT64_C(1) << 30)
enum { MAX_FRAGMENT_ROWS = 4 << 20 };

typedef struct streamed_fragment {
    data_file_ref file; /* Zeroed until it is finished. */
    char *path;
    uint64_t first_row; /* Among all that were appended. */
    uint32_t rows;
    row_set *deleted; /* The rows whose key came again. It may have all of them. */
} streamed_fragment;

/* Set the first members, which are borrowed, and zero the rest. */
typedef struct fragment_stream {
    store *store;
    env *env;
    const catalog *catalog; /* For the columns and the key. */
    file_version version;
    /* Of rows with the same key only the last stays. That takes memory for each key. */
    bool last_of_each_key;

    VEC(streamed_fragment) fragments;
    struct file_writer *writer;
    uint64_t rows, open_bytes;
    seen_keys seen;
    number_list deletions; /* The numbers in `seen` that are no row's. */
} fragment_stream;

/* `rows` is checked, and has the catalog's columns. The call notices an interrupt, however large
 * the batch is. After a failure the stream can only be freed. */
STATUS fragment_stream_append(fragment_stream *s, const array *rows, upw_error *err);
/* With last_of_each_key: deletes the rows so far that have the keys of these. */
STATUS fragment_stream_delete(fragment_stream *s, const array *rows, upw_error *err);
/* Afterwards every file is durable. */
STATUS fragment_stream_finish(fragment_stream *s, upw_error *err);
/* Unless a commit may refer to the files, pass `discard` to remove them. */
void fragment_stream_free(fragment_stream *s, bool discard);

#endif
