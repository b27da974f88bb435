/* A kind of index, as one table of operations: vector, text or scalar.
 *
 * The layers above build, store, merge and check indexes through this table alone. Only a query
 * looks inside a built index. So in the engine a new kind needs:
 *
 *   - a folder here with its index_kind, declared at the end of this file and listed in kind.c;
 *   - its options in index_def, and its contents in built_index, both below;
 *   - the code in query/ that uses it. For a filter that is query/scan.c, and whatever expr/ must
 *     tell it about the expression;
 *   - a case in catalog/adopted_indexes.c, only if Lance has such an index to adopt.
 *
 * And so that users can ask for it and list it:
 *
 *   - a value in upw_index_type and its options in upw_index (upwell.h, then `make record-api`),
 *     which api/indexes.c copies into index_def;
 *   - its name and options in options/index_options.c, and its name in the message of
 *     catalog/index_defs.c;
 *   - its name in each front end: cli/catalog.c and cli/commands/shape.c, server/calls/indexes.c,
 *     python/upwell/index.py and _upkeep.py, node/src/indices.ts and table-base.ts;
 *   - docs/options.md, and the page on what it speeds up.
 *
 * No operation takes a lock or touches a store. indexing/ decides what to build, and when. */
#ifndef UPW_INDEX_KIND_H
#define UPW_INDEX_KIND_H

#include "expr/value_path.h"
#include "index/scalar/scalar_index.h"
#include "index/scalar/zone_map.h"
#include "index/text/text.h"
#include "index/vector/vector.h"
#include "store/blob.h"

struct json_t;

/* An index as a table declares it. */
typedef struct index_def {
    const char *name; /* Borrowed from the catalog. */
    upw_index_type type;
    int32_t field_id; /* Of the field at the end of `path`. */
    size_t column;    /* Its position in the schema. */
    value_path path;  /* What it covers within the column. Zero unless it is a scalar index. */
    bool maintained;  /* Built for memtables and SSTables too. */
    bool adopted;     /* It has the settings of one of Lance's, and is not in the config. */
    vector_options vector;
    text_options text;
    uint64_t fingerprint; /* Of the options. */
} index_def;

/* An index over the first rows of a segment, which may be more than a view has. Immutable. */
typedef struct built_index {
    refcount refs;
    const struct index_kind *kind;
    uint32_t rows;

    bool is_outdated; /* An earlier release made it, and a new one would be better. */

    blob *stored; /* What it was opened on, or NULL. Its blocks are read as they are needed. */

    vector_index *vector;
    text_part *text;

    buffer *scalar_owner;
    slice scalar_bytes; /* What the next two lie in. */
    /* One, or for a JSON path one for each reading. Those that it lacks have no rows. */
    scalar_index scalar[JSON_READINGS];
    zone_map zones; /* Without blocks for a list or a JSON path. */
    /* What it covers, for `check`. */
    int32_t scalar_field_id;
    json_steps scalar_steps;

    /* An index in several parts (parts.h) has only those. Any other is its own one part. */
    size_t part_count;
    const struct built_index *parts[];
} built_index;

/* What is to be indexed: some rows of a column. They are all of them, unless the kind has `growth`.
 */
typedef struct index_input {
    const index_def *def;
    column *values;
    uint32_t first_row, rows;
    const build_control *control;
} index_input;

/* A run of a new segment's rows: the rows of an older one, less those that were not copied. */
typedef struct index_source {
    const built_index *index; /* The older segment's, as far as it was built. May be NULL. */
    uint32_t rows;
    const uint64_t *dropped; /* A bitmap over `rows`, or NULL. */
} index_source;

/* An index in one part, whose row r is left out if `dropped` has bit first_bit + r. */
typedef struct joined_part {
    const built_index *index;
    const uint64_t *dropped; /* May be NULL. */
    uint32_t first_bit;
} joined_part;

typedef struct index_kind {
    upw_index_type type;
    const char *name; /* In the config, in sidecars' names and in messages. */

    /* ---- The definition ---- */

    /* Checks that the options suit the column, and fills in their defaults and the fingerprint. */
    upw_status (*complete)(index_def *def, const field *f, upw_error *err);
    /* Optional. These write the options to a JSON object and read them back. False on failure. */
    bool (*encode_options)(const index_def *def, struct json_t *object);
    bool (*decode_options)(struct json_t *object, index_def *def);

    /* ---- Building ---- */

    /* An index in one part. */
    upw_status (*build)(const index_input *in, built_index **out, upw_error *err);
    /* Optional. The same from the indexes of consecutive runs of rows, where that is cheaper. */
    upw_status (*join)(const joined_part *parts, size_t count, const build_control *control,
                       built_index **out, upw_error *err);
    /* A memtable's part is merged once the later ones have this many times its rows. 0 if memtables
     * have no such index. */
    float growth;
    /* A query cannot do without it, and so builds what is missing. */
    bool is_needed;

    /* ---- Storing. These take an index in one part. ---- */

    /* The bytes for a sidecar. */
    slice (*stored_form)(const built_index *index);
    /* Optional. How many of those bytes, from the first, `open` and every search read. */
    size_t (*head_bytes)(const built_index *index);
    /* Optional. What that will be, or a little more, if the index is opened. */
    size_t (*expected_head_bytes)(const index_input *in);
    /* Opens those bytes, which run from `offset` to the end. Takes its own reference. It and the
     * searches ask blob_need for what they read. The other operations get an index that is loaded.
     */
    upw_status (*open)(const index_input *in, blob *stored, size_t offset, built_index **out,
                       upw_error *err);
    /* Optional. Whether it is searched so much that loading all of it would pay. */
    bool (*is_hot)(const built_index *index);
    /* Slow: UPW_CORRUPT unless every invariant of the structure holds. */
    upw_status (*check)(const built_index *index, const index_input *in, upw_error *err);
    /* Frees its own members of the index, which may be zero. */
    void (*release)(built_index *index);
} index_kind;

extern const index_kind vector_index_kind, text_index_kind, scalar_index_kind;

/* Both give NULL if there is no such kind. */
const index_kind *index_kind_of(upw_index_type type);
const index_kind *index_kind_named(const char *name);

static inline const char *index_type_name(upw_index_type type) {
    return index_kind_of(type)->name;
}

static inline bool index_is_for_memtables(const index_def *def) {
    return def->maintained && index_kind_of(def->type)->growth > 0;
}

/* UPW_INVALID, saying what that kind of index needs in place of the column's type. */
STATUS index_refuse_column(const index_def *def, const field *f, const char *needed,
                           upw_error *err);

/* An index in one part, for the kind to fill in. */
STATUS built_index_new(const index_kind *kind, built_index **out, upw_error *err);
/* One with room for references to several parts. */
STATUS built_index_new_list(const index_kind *kind, size_t part_count, built_index **out,
                            upw_error *err);
/* The end of filling one in: hands it over if `rc` is UPW_OK, and otherwise frees it. */
STATUS built_index_conclude(built_index *index, upw_status rc, built_index **out);
/* Makes all the bytes of all its parts ready. Accepts NULL. */
STATUS built_index_load(const built_index *index, upw_error *err);
/* Both accept NULL. */
built_index *built_index_ref(const built_index *index);
void built_index_unref(const built_index *index);

#endif
