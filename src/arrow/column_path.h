/* Paths to nested columns: names joined by dots, each perhaps in backticks, within which two stand
 * for one. Lists and a map's entries are passed through without being named. */
#ifndef UPW_ARROW_COLUMN_PATH_H
#define UPW_ARROW_COLUMN_PATH_H

#include "arrow/schema.h"

/* A struct whose children a path can name. */
typedef struct column_holder {
    field *fields;
    bool map_entries; /* Its children are a map's key and value. */
} column_holder;

typedef struct column_place {
    column_holder holder;
    size_t index;
    size_t top; /* The position of the top-level column that it is, or lies in. */
} column_place;

STATUS column_path_find(field *root, const char *path, column_place *out, upw_error *err);
/* The struct that `f` is, or that its lists hold. */
STATUS column_path_enter(field *f, column_holder *out, upw_error *err);

/* Whether a name has only ASCII letters, digits and underscores, and starts with no digit. */
bool is_plain_name(slice name);
/* Appends one name of a path, in backticks unless it is plain, and leaves a NUL after it. */
STATUS column_path_append(bytes *path, const char *name, upw_error *err);

static inline field *column_at(column_place place) {
    return &place.holder.fields->children[place.index];
}

#endif
