/* Moving a scope's commit to a later version, after other scopes have won the race (B4 of
 * bucket_scope.h). Its data files and indexes stay; only the fragments' ids and the deletion files
 * are made again. Without this, scopes that compact at once would each redo their work for every
 * commit of the others, and a long merge would never land. */
#include "lance/deletions.h"
#include "lsm/base_edit.h"
#include "lsm/state.h"

static const view *next_own_view(const snapshot *s, uint32_t *at) {
    while (*at < s->base_count && !view_own_rows(&s->views.at[*at])) ++*at;
    return *at < s->base_count ? &s->views.at[(*at)++] : NULL;
}

/* Whether it is the same fragment, of which only rows outside the scope have been deleted since. */
static bool same_own_rows(const view *before, const view *after) {
    return before->segment == after->segment &&
           row_set_contains(after->deleted, before->deleted, after->rows) &&
           view_own_rows(before) == view_own_rows(after);
}

static bool scope_is_unchanged(const snapshot *before, const snapshot *after) {
    const manifest *old = before->catalog->manifest, *latest = after->catalog->manifest;
    if (latest->version <= old->version || latest->foreign_version > old->version ||
        after->schema_since > old->version)
        return false;
    for (size_t i = 0; i < before->shards.count; i++) {
        lance_uuid id = before->shards.at[i].id;
        if (manifest_compacted_generation(old, id) != manifest_compacted_generation(latest, id))
            return false;
    }
    for (uint32_t i = 0, j = 0;;) {
        const view *a = next_own_view(before, &i), *b = next_own_view(after, &j);
        if (!a || !b) return a == b;
        if (!same_own_rows(a, b)) return false;
    }
}

static void forget_file(base_edit *e, const char *path) {
    for (size_t i = 0; i < e->written.count; i++) {
        if (strcmp(e->written.at[i], path) != 0) continue;
        mem_free(e->written.at[i]);
        e->written.at[i] = e->written.at[--e->written.count];
        return;
    }
}

static void remove_deletion_files(base_edit *e, const fragment_info *fragments, size_t count) {
    for (const fragment_info *f = fragments; count--; f++) {
        if (f->deletions.kind == DELETIONS_NONE) continue;
        store_path path = deletions_path("", f->id, &f->deletions);
        forget_file(e, path.text);
        if (store_remove(e->table->store, path.text, NULL) != UPW_OK)
            table_log(e->table, UPW_LOG_INFO, "%s is left for clean-up", path.text);
    }
}

static void free_sets(row_set **sets, uint32_t count) {
    for (uint32_t i = 0; sets && i < count; i++) row_set_unref(sets[i]);
    mem_free(sets);
}

static upw_status carry_deletions(const base_edit *e, const snapshot *latest, row_set **deleted,
                                  upw_error *err) {
    for (uint32_t i = 0, j = 0; e->deleted && next_own_view(e->snapshot, &i);) {
        const view *v = next_own_view(latest, &j);
        deleted[j - 1] = row_set_ref(e->deleted[i - 1]);
        TRY(row_set_unite(&deleted[j - 1], v->deleted, v->rows, err));
    }
    return UPW_OK;
}

upw_status base_edit_rebase(base_edit *e, const snapshot *latest, bool *moved, upw_error *err) {
    *moved = false;
    if (!scope_is_unchanged(e->snapshot, latest)) return UPW_OK;
    row_set **deleted;
    TRY(NEW(deleted, latest->base_count, err));
    upw_status rc = carry_deletions(e, latest, deleted, err);
    if (rc != UPW_OK) {
        free_sets(deleted, latest->base_count);
        return rc;
    }
    free_sets(e->deleted, e->snapshot->base_count);
    e->deleted = deleted;
    e->snapshot = latest;
    remove_deletion_files(e, e->added.at, e->added.count);
    remove_deletion_files(e, e->updated.at, e->updated.count);
    e->added.count = e->updated.count = e->removed.count = 0;
    *moved = true;
    return UPW_OK;
}
