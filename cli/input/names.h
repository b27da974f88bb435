/* Matching the names in a file with a table's. */
#ifndef UPW_CLI_NAMES_H
#define UPW_CLI_NAMES_H

#include "support.h"

#define NO_COLUMN SIZE_MAX

/* Equal but for case, Unicode normalisation, spaces, hyphens, dots and underscores. */
bool names_match(span a, span b);
/* The child of that very name, or NO_COLUMN. */
size_t find_exact_column(const upw_field *parent, span name);
/* The child of that very name, else the only one that matches, else NO_COLUMN. */
size_t find_column(const upw_field *parent, span name);
/* Ends a message about an unknown name with the nearest child, or with all of them. */
void suggest_column(const upw_field *parent, span name, upw_error *err);
/* Whether a message starts by naming its column, as the library's do. */
bool names_column(const upw_error *err);
/* find_column, with an error. */
STATUS require_column(const upw_field *parent, const char *name, size_t *out, upw_error *err);

/* Rewrites the names that a table cannot have: a dot becomes an underscore, and a name that is
 * empty or repeated gets a number. If there are `columns`, only a name that then is one of theirs
 * changes, so that a file loads again into the table that was made from it. Changes are listed in
 * `told`. */
void make_names_usable(text_list *names, const upw_field *columns, buffer *told);

#endif
