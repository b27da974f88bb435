/* The indexes that a table declares. They live in the manifest's config. adopted_indexes.h adds
 * those that follow from Lance's. */
#ifndef UPW_CATALOG_INDEX_DEFS_H
#define UPW_CATALOG_INDEX_DEFS_H

#include "index/kind.h"
#include "lance/manifest.h"

/* An index's definition is the JSON value of this prefix + its name. */
#define INDEX_CONFIG_PREFIX "upwell.index."
/* A JSON array of the indexes that fresh rows keep; absent means all. */
#define MAINTAINED_CONFIG_KEY "upwell.maintained_indexes"

typedef VEC(index_def) index_defs;

/* Leaves out those of an unknown type, and those whose column is gone or has
 * another type than it had, as when another tool has reused its id. Also those that cannot be read,
 * and if there are any it sets `*unreadable` to the name of one. Free `out->at`. */
STATUS index_defs_read(const manifest *m, index_defs *out, const char **unreadable, upw_error *err);
/* Puts them in order of name, and marks those that are maintained. */
STATUS index_defs_finish(const manifest *m, index_defs *defs, upw_error *err);
/* These give NULL if there is none. */
const index_def *index_defs_find(const index_defs *defs, upw_index_type type, size_t position);
const index_def *index_defs_named(const index_defs *defs, const char *name);
const index_def *index_defs_rival(const index_defs *defs, const index_def *def);
/* UPW_NOT_FOUND, with the names that there are. */
STATUS index_defs_refuse_name(const index_defs *defs, const char *name, upw_error *err);
/* Whether they have one type and cover the same values, so that a table can have only one. */
bool index_defs_are_rivals(const index_def *a, const index_def *b);

/* Sets the column, and the fields of the path. False unless the field with that id is a column, or
 * lies in one within structs alone. */
bool index_def_locate(index_def *def, const schema *s, int32_t field_id);
/* Checks that the type and options suit the top-level column `f`, and fills in the defaults, the
 * field id and the fingerprint. */
STATUS index_def_complete(index_def *def, const field *f, upw_error *err);
/* Adds the type and options to a JSON object. False if memory ran out. */
struct json_t;
bool index_def_describe(const index_def *def, struct json_t *object);
/* The value to store in the config. Free it with mem_free. */
STATUS index_def_encode(const index_def *def, const field *f, char **out, upw_error *err);

#endif
