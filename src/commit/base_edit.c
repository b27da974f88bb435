#include "commit/base_edit.h"

#include "base/interrupt.h"
#include "follow/bucket_scope.h"
#include "lance/deletions.h"

void base_edit_init(base_edit *e, resources *res, const snapshot *s) {
    *e = (base_edit){res, s, &e->own_fragments, {res}};
}

upw_status base_edit_append(base_edit *e, const array *rows, upw_error *err) {
    const catalog *c = e->snapshot->catalog;
    fragment_stream *s = &e->appended;
    if (is_scoped(e->res)) TRY(scope_require_rows(e->res, c, rows, err));
    if (!s->store) {
        s->store = e->res->store;
        s->env = e->res->env;
        s->catalog = c;
        s->version = c->manifest->file_version;
    }
    return fragment_stream_append(s, rows, err);
}

void base_edit_keep_last_of_each_key(base_edit *e) {
    e->appended.last_of_each_key = true;
}

upw_status base_edit_set_deleted(base_edit *e, uint32_t view_index, const row_set *deleted,
                                 upw_error *err) {
    ASSERT(view_index < e->snapshot->base_count);
    if (!e->deleted) TRY(NEW(e->deleted, e->snapshot->base_count, err));
    row_set_unref(e->deleted[view_index]);
    e->deleted[view_index] = row_set_ref(deleted);
    return UPW_OK;
}

upw_status base_edit_delete(base_edit *e, uint32_t view_index, uint32_t row, upw_error *err) {
    const view *v = &e->snapshot->views.at[view_index];
    if (!e->deleted || !e->deleted[view_index]) {
        TRY(base_edit_set_deleted(e, view_index, v->deleted, err));
        TRY(row_set_reserve(&e->deleted[view_index], v->rows, err));
    }
    TRY(row_set_own_row(e->deleted[view_index], row, err));
    row_set_add(e->deleted[view_index], row);
    return UPW_OK;
}

upw_status base_edit_remove(base_edit *e, uint32_t view_index, upw_error *err) {
    return VEC_PUSH(e->removed, e->snapshot->views.at[view_index].segment->number, err);
}

/* ---- Building ---- */

static bool has_appended_left(const base_edit *e) {
    return e->appended.fragments.count && !e->has_added_appended;
}

bool base_edit_has_building_left(const base_edit *e) {
    return has_appended_left(e) || new_fragments_lack_indexes(e->fragments, e->snapshot->catalog);
}

upw_status base_edit_build(base_edit *e, upw_error *err) {
    if (has_appended_left(e)) {
        TRY(fragment_stream_finish(&e->appended, err));
        TRY(new_fragments_add_stream(e->fragments, &e->appended, err));
        e->has_added_appended = true;
    }
    return new_fragments_index(e->fragments, e->snapshot->catalog, err);
}

/* ---- Finalizing ---- */

/* Fills in the deletion file of `f`, which is in `added` or `updated`. */
static upw_status store_deletions(base_edit *e, fragment_info *f, const row_set *deleted,
                                  upw_error *err) {
    if (!row_set_count(deleted)) return UPW_OK;
    return write_deletions(e->res->store, e->res->env, "", e->snapshot->catalog->version, deleted,
                           f, err);
}

static upw_status finalize_fragment(base_edit *e, new_fragment *f, uint64_t reserved_id,
                                    upw_error *err) {
    const catalog *c = e->snapshot->catalog;
    uint64_t id = reserved_id ? reserved_id : c->manifest->next_fragment_id + e->added.count;
    fragment_info info = {id, f->rows, f->files.at, f->files.count};
    f->view.segment->number = info.id;
    if (view_schema(&f->view) != c->schema) TRY(view_bind_files(&f->view, c->schema, err));
    TRY(VEC_PUSH(e->views, f->view, err));
    TRY(VEC_PUSH(e->added, info, err));
    return store_deletions(e, &e->added.at[e->added.count - 1], f->deleted, err);
}

static upw_status finalize_deletions(base_edit *e, upw_error *err) {
    for (uint32_t i = 0; e->deleted && i < e->snapshot->base_count; i++) {
        const view *v = &e->snapshot->views.at[i];
        if (row_set_count(e->deleted[i]) <= row_set_count(v->deleted)) continue;
        TRY(interrupt_check(err));
        if (e->deleted[i]->count == v->rows) {
            TRY(base_edit_remove(e, i, err));
        } else {
            TRY(VEC_PUSH(e->updated, ((fragment_info){v->segment->number, v->rows}), err));
            TRY(store_deletions(e, &e->updated.at[e->updated.count - 1], e->deleted[i], err));
        }
    }
    return UPW_OK;
}

upw_status base_edit_finalize(base_edit *e, change *c, upw_error *err) {
    ASSERT(!base_edit_has_building_left(e));
    for (size_t i = 0; i < e->fragments->list.count; i++)
        if (new_fragment_has_rows(&e->fragments->list.at[i]))
            TRY(finalize_fragment(e, &e->fragments->list.at[i], c->reserved_id, err));
    TRY(finalize_deletions(e, err));
    if (!e->added.count && !e->updated.count && !e->removed.count) return UPW_OK;
    c->added = e->added.at;
    c->added_count = e->added.count;
    c->updated = e->updated.at;
    c->updated_count = e->updated.count;
    c->removed = e->removed.at;
    c->removed_count = e->removed.count;
    return UPW_OK;
}

static void remove_deletion_files(const base_edit *e, const fragment_info *fragments,
                                  size_t count) {
    for (const fragment_info *f = fragments; f < END_OF(fragments, count); f++)
        if (f->deletions.kind != DELETIONS_NONE)
            remove_uncommitted(e->res, deletions_path("", f->id, &f->deletions).text);
}

void base_edit_reopen(base_edit *e) {
    remove_deletion_files(e, e->added.at, e->added.count);
    remove_deletion_files(e, e->updated.at, e->updated.count);
    e->added.count = e->updated.count = e->removed.count = e->views.count = 0;
}

void base_edit_free(base_edit *e, bool may_be_published) {
    if (!may_be_published) base_edit_reopen(e);
    new_fragments_clear(&e->own_fragments, may_be_published);
    fragment_stream_free(&e->appended, !may_be_published);
    for (uint32_t i = 0; e->deleted && i < e->snapshot->base_count; i++)
        row_set_unref(e->deleted[i]);
    void *lists[] = {e->deleted, e->removed.at, e->added.at, e->updated.at, e->views.at};
    for (size_t i = 0; i < COUNT_OF(lists); i++) mem_free(lists[i]);
}
