/* What one version of the base table says about the whole table, worked out once. Immutable. */
#ifndef UPW_CATALOG_CATALOG_H
#define UPW_CATALOG_CATALOG_H

#include "catalog/adopted_indexes.h"
#include "catalog/embeddings.h"
#include "catalog/settings.h"

typedef struct catalog {
    refcount refs;
    manifest *manifest; /* NULL only for a handle that was given its schema (fresh_only). */
    uint64_t version;
    const schema *schema;
    /* The same columns as the fresh tier stores them: all but the key nullable, for tombstones. */
    schema *fresh_schema;
    size_t key[UPW_MAX_KEY_COLUMNS]; /* Positions of the key's columns. */
    size_t key_count;
    bool has_spec;
    sharding sharding;
    ptrdiff_t shard_column; /* Its position, or -1 when unsharded. */
    ptrdiff_t shard_key;    /* Its place in `key`, or -1 if the key does not hold it. */
    writer_settings settings;
    embeddings embeddings;
    index_defs indexes; /* Declared and adopted, in order of name. */
    adopted_indexes adopted;
    const char *unreadable_index; /* The name of one that `indexes` had to leave out, or NULL. */
} catalog;

/* Takes its own reference to the manifest. It may read the settings of Lance's indexes from the
 * store, which can be NULL for one without files. */
STATUS catalog_new(store *st, const manifest *m, catalog **out, upw_error *err);
/* The same, but it reads nothing that a catalog of another version has read. */
STATUS catalog_after(const catalog *earlier, store *st, const manifest *m, catalog **out,
                     upw_error *err);
/* For a fresh tier without a base table. The schema has its key positions. */
STATUS catalog_of_schema(const schema *s, catalog **out, upw_error *err);
catalog *catalog_ref(const catalog *c);
void catalog_unref(const catalog *shared);

static inline const field *catalog_column(const catalog *c, size_t position) {
    return &c->schema->root.children[position];
}

static inline size_t catalog_column_count(const catalog *c) {
    return c->schema->root.child_count;
}

/* Whether the table is sharded on a column outside its key, so that a key's shard can change. */
static inline bool catalog_keys_can_move(const catalog *c) {
    return c->key_count && c->shard_column >= 0 && c->shard_key < 0;
}

/* Whether both have the same key and write spec, and no overwrite or restore lies between them. */
bool catalogs_route_alike(const catalog *a, const catalog *b);
/* UPW_CONFLICT unless that is so, and they have a write spec. */
STATUS catalog_require_same_spec(const catalog *a, const catalog *b, upw_error *err);
bool catalog_was_repaired_between(const catalog *before, const catalog *after);

/* UPW_INVALID, with advice, if the table has no key. */
STATUS catalog_require_key(const catalog *c, upw_error *err);
/* Gives the named columns their key positions and makes them non-nullable. Refuses types that
 * cannot be keys. */
STATUS schema_declare_key(schema *s, const char *const *names, size_t count, upw_error *err);

#endif
