/* Reading rows that were written under an earlier schema.
 *
 * Say that a WAL entry was logged at version 5 with the columns (id, name), and the table is now at
 * version 8 with (id, title, price), where `title` is `name` renamed. The entry is not rewritten.
 * It is read through a *plan*: the table's schema, in which each field has the id that the entry
 * knows it by, or NO_FIELD_ID where the entry has nothing for it, so that it reads as null.
 *
 * Matching ids is not enough, because Lance reuses them: had `name` been dropped at version 6,
 * `price` could have got its id at version 7. So the rows are first tied to a version. Ours name it
 * in their *stamp*. For another tool's it is the latest version that has their columns. An id then
 * counts only if every version from there on has it.
 *
 * Clean-up may have removed some of those versions. If another tool could have made one of them, an
 * id counts if it has the same name on both sides of the gap. With another name the plan is
 * refused, since a rename cannot be told from a drop and an add. */
#ifndef UPW_CATALOG_RECONCILE_H
#define UPW_CATALOG_RECONCILE_H

#include "base/thread.h"
#include "catalog/catalog.h"

/* The stamp: in an SSTable's config, and in a WAL entry's schema metadata. */
#define BASE_VERSION_KEY "upwell.base_version"

typedef struct past_version {
    uint64_t version, foreign_version;
    int64_t timestamp_ns;
    const schema *schema; /* NULL if the version is gone. */
} past_version;

/* The schemas of base versions, read as they are needed. Thread-safe. */
typedef struct schema_history {
    store *store; /* Borrowed. */
    mutex lock;
    VEC(past_version) known;
} schema_history;

void schema_history_init(schema_history *h, store *st);
void schema_history_free(schema_history *h);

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
STATUS read_plan_make(schema_history *h, const catalog *c, const row_source *source, read_plan *out,
                      upw_error *err);
/* UPW_CORRUPT if a batch of the source has a null in _tombstone, or another tool's batch has one in
 * the key. Our own batches may have a null key: another tool may have put such a row in the base
 * table, and deleting one logs its key as it is. */
STATUS read_plan_check(const read_plan *p, const array *batch, upw_error *err);
/* A batch of the source's columns as one of the table's. It copies no values, but for JSON that
 * has to become JSONB. */
STATUS read_plan_apply(const read_plan *p, const array *batch, array **out, upw_error *err);
/* Leaves it zeroed, which is safe to free again. */
void read_plan_free(read_plan *p);

/* The same names, ids, types, extensions, dictionary indices, nullability and key. */
bool fields_identical(const field *a, const field *b);

#endif
