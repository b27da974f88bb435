/* Lance's own vector and text indexes, as definitions of ours. We never read their contents. We
 * take over their settings, so that a table answers as it did in LanceDB, and build our own
 * sidecars as for a declared index. All of this follows from a manifest, and needs no commit.
 *
 * A1. A declared index hides Lance's of that type on that column.
 * A2. Dropping an index leaves Lance's in place, and notes in the config that it is to be ignored.
 *     The note goes by name and field, as LanceDB gives an index a new id whenever it updates it.
 * A3. An index whose settings we cannot follow stops only the searches that they would decide. */
#ifndef UPW_CATALOG_ADOPTED_INDEXES_H
#define UPW_CATALOG_ADOPTED_INDEXES_H

#include "catalog/index_defs.h"
#include "lance/index_details.h"

/* The value of this prefix + the name of one of Lance's indexes is the id of its field (A2). */
#define IGNORED_INDEX_CONFIG_PREFIX "upwell.ignored_index."

/* One of Lance's vector or text indexes. */
typedef struct lance_index {
    const char *lance_name; /* Borrowed from the manifest. */
    upw_index_type type;
    const field *field; /* Of the manifest's schema, and perhaps nested. */
    bool by_list_item;  /* A search uses it only if it names the column. */
    char *name;         /* Ours for it. NULL if it is hidden or ignored. */
    char *problem;      /* NULL unless it has a name, and we cannot follow its settings (A3). */
} lance_index;

/* Zeroed is empty. */
typedef struct adopted_indexes {
    VEC(lance_index) all;
    VEC(index_details *) details; /* Definitions borrow from these. */
} adopted_indexes;

/* Adds to the declared `defs` those that can be adopted. `earlier`, if not NULL, is of another
 * version of the table, and spares reading the files that it has read. Free `out` after a failure
 * too. */
STATUS adopted_indexes_read(store *st, const manifest *m, const adopted_indexes *earlier,
                            index_defs *defs, adopted_indexes *out, upw_error *err);
void adopted_indexes_free(adopted_indexes *a);

/* NULL if there is none that we know by that name. */
const lance_index *adopted_indexes_named(const adopted_indexes *a, const char *name);
/* UPW_UNSUPPORTED, with the setting and the remedies, if A3 applies to a search of that column. A
 * NULL field means those that a text search takes by default. */
STATUS adopted_indexes_check(const adopted_indexes *a, upw_index_type type, const field *f,
                             upw_error *err);

#endif
