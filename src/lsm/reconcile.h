/* Reading rows that were written under an earlier schema.
 *
 * One plan serves every use. It is the table's schema in which each field has the id that the
 * source knows it by, or NO_FIELD_ID where the source has nothing for it, and so reads as null.
 *
 * Lance reuses field ids, so an id proves little alone. A source is first tied to a version of the
 * base table: by its stamp if we wrote it, else by the latest version that has its columns. An id
 * then counts only if every version from there on has it. Where versions are missing and another
 * tool may have made one, an id counts if it has the same name on both sides of the gap; with
 * another name it is refused. */
#ifndef UPW_LSM_RECONCILE_H
#define UPW_LSM_RECONCILE_H

#include "base/thread.h"
#include "lsm/catalog.h"

/* The stamp: in an SSTable's config, and in a WAL entry's schema metadata. */
#define BASE_VERSION_KEY "upwell.base_version"

typedef struct past_version {
    uint64_t version, foreign_version;
    int64_t timestamp_ns;
    const schema *schema; /* NULL if the version is gone. */
} past_version;

/* The schemas of base versions, read as they are needed. Thread-safe. */
typedef struct history {
    store *store; /* Borrowed. */
    mutex lock;
    VEC(past_version) known;
} history;

void history_init(history *h, store *st);
void history_free(history *h);

typedef struct row_source {
    const schema *schema; /* As stored; a top-level _tombstone is its own. */
    uint64_t stamp;       /* 0 if it has none. */
    int64_t written_ns;   /* 0 if unknown. */
} row_source;

row_source source_of_sstable(const manifest *dataset);

typedef struct read_plan {
    schema *source; /* Without _tombstone, and with an id on every field, made up if need be. */
    schema *read;
    uint64_t stamp;             /* The version that the source was tied to. */
    ptrdiff_t tombstone_column; /* In the source, or -1. */
    bool foreign;               /* The source has no stamp of ours. */
    bool reused_ids;            /* The table has another column under one of the source's ids. */
} read_plan;

/* UPW_CORRUPT if the source lacks a key column or holds a column in another type. */
STATUS read_plan_make(history *h, const catalog *c, const row_source *source, read_plan *out,
                      upw_error *err);
/* UPW_CORRUPT if a batch of the source has a null in _tombstone, or a foreign one in the key.
 * Ours may: it deletes whatever keys the base table holds. */
STATUS read_plan_check(const read_plan *p, const array *batch, upw_error *err);
/* A batch of the source's columns as one of the table's. It copies no values, but for JSON that
 * has to become JSONB. */
STATUS read_plan_apply(const read_plan *p, const array *batch, array **out, upw_error *err);
/* Leaves it zeroed, which is safe to free again. */
void read_plan_free(read_plan *p);

/* The same names, ids, types, extensions, dictionary indices, nullability and key. */
bool fields_identical(const field *a, const field *b);

#endif
