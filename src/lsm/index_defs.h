/* The indexes that a table declares. They live in the manifest's config. */
#ifndef UPW_LSM_INDEX_DEFS_H
#define UPW_LSM_INDEX_DEFS_H

#include "index/text/text.h"
#include "index/vector/vector.h"
#include "lance/manifest.h"

/* An index's definition is the JSON value of this prefix + its name. */
#define INDEX_CONFIG_PREFIX "upwell.index."
/* A JSON array of the indexes that fresh rows keep; absent means all. */
#define MAINTAINED_CONFIG_KEY "upwell.maintained_indexes"

typedef struct index_def {
    const char *name; /* Borrowed from the manifest. */
    upw_index_type type;
    int32_t field_id;
    size_t column;   /* Its position in the schema. */
    bool maintained; /* Built for memtables and SSTables too. */
    vector_options vector;
    text_options text;
} index_def;
typedef VEC(index_def) index_defs;

/* Leaves out those whose column is gone. Free `out->at`. */
STATUS index_defs_read(const manifest *m, index_defs *out, upw_error *err);

#endif
