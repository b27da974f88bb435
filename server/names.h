/* LanceDB 0.41 renamed the routes and members that had "lsm" in their names. The server's code uses
 * the older names, and these calls give the clients of every release theirs. */
#ifndef UPW_SERVER_NAMES_H
#define UPW_SERVER_NAMES_H

#include "support.h"

typedef enum { NAME_OF_CALL, NAME_OF_OPTION, NAME_OF_FIELD } name_kind;

/* `old` must be in names/lancedb.txt. */
const char *current_name(name_kind kind, const char *old);
/* NULL if this is not the current name of a renamed call. */
const char *old_name_of_call(span current);

#endif
