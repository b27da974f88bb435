/* The LSM write spec. It is stored as Lance's MemWAL index. Our own indexes are not Lance's, so a
 * list of maintained indexes is kept in the config, and Lance's list gets just those that LanceDB
 * can search. */
#ifndef UPW_WRITE_SPEC_H
#define UPW_WRITE_SPEC_H

#include "lance/commit.h"
#include "table/table.h"

/* In the config of a table whose spec came only from a key in its schema's metadata. A program
 * written for LanceDB expects no spec there and sets its own next, so that one gives way. */
#define IMPLIED_SPEC_KEY "upwell.implied_spec"

/* What a commit that sets a spec points to. Zeroed is safe to free. */
typedef struct stored_spec {
    mem_wal_info mem_wal;
    setting *defaults;
    VEC(shard_generation) disowned;
    VEC(const char *) lances; /* For Lance's list. */
    bytes maintained;         /* JSON. */
    setting config[2];        /* MAINTAINED_CONFIG_KEY and IMPLIED_SPEC_KEY. */
} stored_spec;

/* Checks a spec against the table's columns and, unless it is new, its catalog, and puts it into
 * `c`. It borrows the spec's text. */
STATUS spec_prepare(const upw_write_spec *spec, const schema *s, const catalog *existing,
                    stored_spec *out, change *c, upw_error *err);
void stored_spec_free(stored_spec *stored);

/* For a commit on `base`, after a checkpoint, whose spec has its log in that directory. Sets the
 * progress in `stored` so that nothing in there counts any more. */
STATUS spec_disown_past(table *t, const manifest *base, mem_wal_directory directory,
                        stored_spec *stored, upw_error *err);
/* After a commit that replaced or unset the spec of `last`: takes the generations that it had
 * compacted out of their shards. `goes_on` if the new version has its log in the same directory. */
STATUS spec_unlist_compacted(table *t, const manifest *last, bool goes_on, upw_error *err);

STATUS table_set_spec(table *t, const upw_write_spec *spec, upw_error *err);
STATUS table_unset_spec(table *t, upw_error *err);
/* One allocation, or NULL without a spec. */
STATUS spec_describe(const catalog *c, upw_write_spec **out, upw_error *err);

/* Writes the value of MAINTAINED_CONFIG_KEY that names the table's maintained indexes, less those
 * on columns that `root` lacks. */
STATUS spec_maintained_among(const catalog *c, const field *root, bytes *json, upw_error *err);

#endif
