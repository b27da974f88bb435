/* Making and removing tables. */
#ifndef UPW_WRITE_CREATE_H
#define UPW_WRITE_CREATE_H

#include "table/table.h"
#include "write/write.h"

/* A table that is being made or overwritten, as upwell.h describes. */
typedef struct upw_creation creation;

/* The options and the spec are whole structs. `options->rows` is left to the caller. */
STATUS creation_begin(store *st, env *e, const schema *columns, const upw_create_options *options,
                      const upw_open_options *opening, creation **out, upw_error *err);
bool creation_takes_rows(const creation *cr);
STATUS creation_add(creation *cr, const given_rows *given, bool check_only, upw_error *err);
/* `out` may be NULL, to leave the table closed. */
STATUS creation_commit(creation *cr, table **out, upw_error *err);
void creation_free(creation *cr);

/* Removes what Lance and Upwell keep in the directory, and the directory if that was all. */
STATUS table_drop(store *st, upw_error *err);

/* Refuses a name that no top-level column may have. */
STATUS check_column_name(const char *name, upw_error *err);

#endif
