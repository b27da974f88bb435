/* Walks the fields beneath a top-level column, with the path to each. */
#ifndef UPW_LANCE_FILE_FIELD_PATHS_H
#define UPW_LANCE_FILE_FIELD_PATHS_H

#include "lance/fields.h"
#include "lance/file/leaf.h"

typedef upw_status field_visitor(void *context, const field *const *path, unsigned depth,
                                 upw_error *err);

/* Visits the field at the end of the path and then its descendants, in the order of columns. */
static inline STATUS visit_fields(const field **path, unsigned depth, field_visitor *visit,
                                  void *context, upw_error *err) {
    const field *f = path[depth - 1];
    TRY(visit(context, path, depth, err));
    for (size_t i = 0; field_lists_children(f) && i < f->child_count; i++) {
        if (depth == MAX_PATH_DEPTH) return FAIL(err, UPW_LIMIT, "it is nested too deeply");
        path[depth] = &f->children[i];
        TRY(visit_fields(path, depth + 1, visit, context, err));
    }
    return UPW_OK;
}

#endif
