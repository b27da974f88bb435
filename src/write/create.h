/* Making and removing tables. */
#ifndef UPW_WRITE_CREATE_H
#define UPW_WRITE_CREATE_H

#include "lsm/table.h"

/* Commits version 1 of a table without rows, which table_open then opens. `options` and its spec
 * are whole structs. */
STATUS table_create(store *st, env *e, const schema *columns, const upw_create_options *options,
                    upw_error *err);
/* Removes what Lance and Upwell keep in the directory, and the directory if that was all. */
STATUS table_drop(store *st, upw_error *err);

/* Refuses a name that no top-level column may have. */
STATUS check_column_name(const char *name, upw_error *err);

#endif
