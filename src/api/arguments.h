/* Checks on the arguments of public calls. */
#ifndef UPW_API_ARGUMENTS_H
#define UPW_API_ARGUMENTS_H

#include "store/store.h"

typedef enum { FOR_READING, FOR_WRITING } table_use;

/* Refuses a handle that is NULL, was inherited across a fork, or may not be used that way. */
STATUS check_table(const upw_table *t, table_use use, upw_error *err);

/* These refuse a NULL in the list, text that is not UTF-8, and a NULL list that has a count. */
STATUS check_text(const char *text, const char *name, upw_error *err);
STATUS check_texts(const char *const *texts, size_t count, const char *name, upw_error *err);
STATUS check_settings(const upw_setting *settings, size_t count, const char *name, upw_error *err);
/* Refuses a member of an enum that runs from 0 to `last`. */
STATUS check_choice(unsigned value, unsigned last, const char *name, upw_error *err);

/* The store of a URI, reached with the storage settings of a caller's options, which may be NULL.
 */
STATUS open_store(const char *uri, const upw_open_options *options, store **out, upw_error *err);

#endif
