/* What a write asks of the log. */
#ifndef UPW_SHARD_ROW_CHANGES_H
#define UPW_SHARD_ROW_CHANGES_H

#include "catalog/catalog.h"
#include "snapshot/write_counts.h"

/* Some rows of a checked batch, which has all the columns of a catalog. Zeroed is empty. */
typedef struct row_list {
    const array *batch;
    const uint32_t *rows; /* NULL: all of them. */
    size_t count;
    bool owned; /* The batch shares no memory with a caller or a file, so it need not be copied. */
} row_list;

static inline row_list row_list_of(const array *batch) {
    return (row_list){batch, .count = batch ? batch->length : 0};
}

/* The deletions come first. Only their keys count, and their other columns should be null. */
typedef struct row_changes {
    const catalog *catalog;
    row_list deletions, upserts;
} row_changes;

typedef struct log_options {
    upw_durability durability;
    bool no_wait;
    write_counts *counts;    /* May be NULL. */
    bool *is_partly_written; /* Set if it fails and must not be made again, since some shards have
                                it. */
} log_options;

#endif
