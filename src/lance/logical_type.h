/* Lance's spelling of types, such as "timestamp:us:UTC" and "fixed_size_list:float:128". */
#ifndef UPW_LANCE_LOGICAL_TYPE_H
#define UPW_LANCE_LOGICAL_TYPE_H

#include "arrow/extension.h"

/* Sets the type and its parameters. Adds a fixed list's item unless that is a struct. */
STATUS logical_type_parse(slice text, field *f, upw_error *err);
/* Appends the spelling, with a NUL after it. */
STATUS logical_type_format(const field *f, bytes *out, upw_error *err);
/* Whether a dictionary of such values can be spelt. */
bool logical_type_fits_dictionary(type_id values);
/* Whether a field may go from one spelling to the other and keep its id: from text to JSON, or to
 * a dictionary of the same values with int32 indices. Its files must be written again. */
bool logical_type_is_upgrade(const char *from, const char *to);

#endif
