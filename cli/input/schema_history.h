/* The columns that a table has had during a load. Another process may alter it at any time, while
 * the input goes on with the names that it had at the start, or takes up the new ones. */
#ifndef UPW_CLI_SCHEMA_HISTORY_H
#define UPW_CLI_SCHEMA_HISTORY_H

#include "input/names.h"

#define DROPPED_COLUMN (NO_COLUMN - 1)

/* A list, newest first. An entry never changes, so threads may share it. */
typedef struct schema_history {
    upw_schema *schema;
    struct schema_history *earlier;
} schema_history;

/* Adds the schema unless it has the columns of the newest one. `*h` may be NULL. */
void schema_history_add(schema_history **h, const upw_schema *schema);
void schema_history_free(schema_history *h);
/* Where the column that has or last had this name is in the newest schema, else DROPPED_COLUMN or
 * NO_COLUMN. It tries `likely` first. */
size_t schema_history_find(const schema_history *h, span name, size_t likely);

#endif
