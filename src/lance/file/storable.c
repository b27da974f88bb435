/* What a version of Lance's data files can hold (writer.h). */
#include "lance/fields.h"
#include "lance/file/field_paths.h"
#include "lance/file/writer.h"

static upw_status check_leaf(void *context, const field *const *path, unsigned depth,
                             upw_error *err) {
    const field *f = path[depth - 1];
    if (field_fixed_bytes(f) > UPW_MAX_VALUE_BYTES)
        return FAIL(err, UPW_LIMIT, "each value would take more than %d MiB",
                    UPW_MAX_VALUE_BYTES >> 20);
    if (field_lists_children(f)) return UPW_OK;
    if (f->type == TYPE_STRUCT && depth > 1 && *(file_version *)context != FILE_V2_0)
        return FAIL(err, UPW_UNSUPPORTED, "Lance cannot nest a struct without children");
    leaf l;
    upw_status rc = leaf_init(&l, path, depth, err);
    leaf_free(&l);
    return rc;
}

upw_status file_version_holds(file_version version, const schema *s, upw_error *err) {
    TRY(fields_check_storable(&s->root, version, err));
    for (size_t i = 0; i < s->root.child_count; i++) {
        const field *path[MAX_PATH_DEPTH] = {&s->root.children[i]};
        upw_status rc = visit_fields(path, 1, check_leaf, &version, err);
        if (rc != UPW_OK) {
            error_prefix(err, "column \"%s\"", path[0]->name);
            return rc;
        }
    }
    return UPW_OK;
}

/* Among the rows [start, end), leaving out whatever a null list hides. */
static bool shows_null_struct(const array *a, size_t start, size_t end) {
    if (a->type == TYPE_STRUCT) {
        if (a->validity && bits_count(a->validity, start, end - start) < end - start) return true;
        for (size_t i = 0; i < a->child_count; i++)
            if (shows_null_struct(a->children[i], start, end)) return true;
    } else if (layout_of(a->type) == LAYOUT_LIST &&
               layout_of(a->children[0]->type) >= LAYOUT_LIST) {
        for (size_t i = start; i < end; i++)
            if (!array_is_null(a, i) &&
                shows_null_struct(a->children[0], array_offset(a, i), array_offset(a, i + 1)))
                return true;
    }
    return false;
}

upw_status file_version_holds_rows(file_version version, const schema *s, const array *batch,
                                   upw_error *err) {
    for (size_t i = 0; i < batch->child_count; i++) {
        const array *a = batch->children[i];
        const char *name = s->root.children[i].name;
        if (a->type == TYPE_STRUCT && !a->child_count && a->null_count)
            return FAIL(err, UPW_UNSUPPORTED,
                        "column \"%s\": Lance cannot store a null struct without children", name);
        if (version == FILE_V2_0 && shows_null_struct(a, 0, a->length))
            return FAIL(err, UPW_UNSUPPORTED,
                        "column \"%s\": a Lance 2.0 file cannot store a null struct", name);
    }
    return UPW_OK;
}
