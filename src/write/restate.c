#include "write/restate.h"

#include "arrow/conform.h"
#include "lance/fields.h"

enum { SOME_STORED = 1, SOME_ABSENT = 2 };

static unsigned survey_leaves(const segment *s, const field *f) {
    if (field_lists_children(f)) {
        unsigned found = 0;
        for (size_t i = 0; i < f->child_count; i++) found |= survey_leaves(s, &f->children[i]);
        return found;
    }
    for (size_t file = 0; file < s->file_count; file++)
        for (size_t i = 0; i < s->files[file].field_count; i++)
            if (s->files[file].field_ids[i] == f->id) return SOME_STORED;
    return SOME_ABSENT;
}

static bool lance_fills_gaps(const segment *s, const field *f) {
    if (f->type != TYPE_STRUCT && f->type != TYPE_LIST)
        return survey_leaves(s, f) != (SOME_STORED | SOME_ABSENT);
    for (size_t i = 0; i < f->child_count; i++)
        if (!lance_fills_gaps(s, &f->children[i])) return false;
    return true;
}

typedef struct restatement {
    size_t position;
    const field *as;
} restatement;

static upw_status cast_chunk(const void *context, const view *v, uint32_t first, array *out,
                             upw_error *err) {
    const restatement *r = context;
    column *stored;
    array *old;
    TRY(view_column(v, r->position, &stored, err));
    TRY(column_read_all(stored, first, out->length, &old, err));
    upw_status rc = array_cast(stored->field, old, r->as, &out->children[0], err);
    array_unref(old);
    return rc;
}

static upw_status restate(column_files *to, const view *v, size_t position, field as,
                          upw_error *err) {
    as.nullable = true; /* Deleted rows may be null. */
    schema *columns;
    TRY(schema_of_root(
        &(field){.name = (char *)"", NO_FIELD_ID, TYPE_STRUCT, .children = &as, .child_count = 1},
        &columns, err));
    restatement r = {position, &as};
    upw_status rc = column_files_write(to, v, (column_source){columns, cast_chunk, &r}, err);
    schema_unref(columns);
    return rc;
}

upw_status restate_for_added(column_files *to, size_t position, const field *wider,
                             upw_error *err) {
    for (size_t i = 0; i < to->snapshot->base_count; i++) {
        const view *v = &to->snapshot->views.at[i];
        if (!lance_fills_gaps(v->segment, wider)) TRY(restate(to, v, position, *wider, err));
    }
    return UPW_OK;
}

static bool is_only_stored_child(const segment *s, const field *holder, size_t index) {
    for (size_t i = 0; i < holder->child_count; i++) {
        bool stored = survey_leaves(s, &holder->children[i]) & SOME_STORED;
        if (stored != (i == index)) return false;
    }
    return true;
}

upw_status restate_for_dropped(column_files *to, size_t position, const field *holder,
                               size_t dropped, upw_error *err) {
    const field *whole = catalog_column(to->snapshot->catalog, position);
    for (size_t i = 0; i < to->snapshot->base_count; i++) {
        const view *v = &to->snapshot->views.at[i];
        if (is_only_stored_child(v->segment, holder, dropped))
            TRY(restate(to, v, position, *whole, err));
    }
    return UPW_OK;
}
