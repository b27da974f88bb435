/* Changes to a table's columns and key. Fresh rows are matched to the new schema by field id when
 * they are read, so most need no checkpoint. Computed columns and a new key do, and a drop makes
 * one so that it can be undone. */
#ifndef UPW_WRITE_COLUMNS_H
#define UPW_WRITE_COLUMNS_H

#include "table/table.h"

/* `parent` is NULL for top-level columns. */
STATUS table_add_columns(table *t, const char *parent, const schema *columns, upw_error *err);
STATUS table_add_computed(table *t, const upw_setting *columns, size_t count, upw_error *err);
STATUS table_drop_columns(table *t, const char *const *paths, size_t count, upw_error *err);
STATUS table_alter_columns(table *t, const char *const *paths, const upw_column_change *changes,
                           size_t count, upw_error *err);
/* `duplicates` may be NULL. */
STATUS table_set_key(table *t, const char *const *names, size_t count, uint64_t *duplicates,
                     upw_error *err);

/* Adds a copy of `model` to `parent`, which is `root` or lies below it, under another name and
 * with new ids from `*next_id`. */
STATUS columns_add(const field *root, field *parent, const char *name, const field *model,
                   int32_t *next_id, upw_error *err);

#endif
