#include "write/restate.h"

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

upw_status restate_for_added(column_files *to, size_t position, const field *wider,
                             upw_error *err) {
    for (size_t i = 0; i < to->snapshot->base_count; i++) {
        const view *v = &to->snapshot->views.at[i];
        if (!lance_fills_gaps(v->segment, wider))
            TRY(column_files_rewrite(to, v, &position, wider, 1, err));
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
            TRY(column_files_rewrite(to, v, &position, whole, 1, err));
    }
    return UPW_OK;
}
