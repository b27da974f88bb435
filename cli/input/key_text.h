/* Keys that are written without their columns' names: as arguments, or one on each line. */
#ifndef UPW_CLI_KEY_TEXT_H
#define UPW_CLI_KEY_TEXT_H

#include "input/dialect.h"

/* `schema` is the table's. A key of several columns is written as a line of CSV. */
STATUS keys_from_arguments(const upw_schema *schema, const input_options *options,
                           const char *const *arguments, size_t count, upw_batch **out,
                           upw_error *err);

/* Say that the key column is `tag`, and a list of keys starts with the line "tag". That line is
 * taken for a header, which is harmless unless a row has the key "tag". Then nothing tells which
 * was meant, so this fails and names the flags that do. It checks the lines above a header too.
 *
 * `head` is the start of the file, and `d` is what dialect_detect made of it. */
STATUS refuse_header_that_is_a_key(upw_table *table, const upw_schema *schema,
                                   const input_options *options, const dialect *d, span head,
                                   upw_error *err);

#endif
