
#include "follow/base_views.h"

#include "base/parallel.h"
#include "follow/bucket_scope.h"
#include "follow/repeated_keys.h"
#include "segment/chunks.h"
#include "segment/index_set.h"
#include "segment/sstable.h"
#include "snapshot/draft.h"

static bool has_same_files(const segment *s, const fragment_info *f) {
    return s->number == f->id && s->rows == f->physical_rows &&
           fragment_has_files(f, s->files, s->file_count);
}

/* Fragments keep their order, so the search starts where the last one ended. */
static const view *find_view(const view *views, size_t count, const fragment_info *f,
                             size_t *from) {
    for (size_t n = 0; n < count; n++) {
        size_t at = (*from + n) % count;
        if (!has_same_files(views[at].segment, f)) continue;
        *from = at + 1;
        return &views[at];
    }
    return NULL;
}

/* `*lacks_kills` is set if the fresh rows have yet to kill what they replace in it. */
static upw_status update_deletions(resources *res, const fragment_info *f, view *v,
                                   bool *lacks_kills, upw_error *err) {
    if (deletion_refs_equal(&v->deletion_file, &f->deletions)) return UPW_OK;
    row_set *deleted;
    TRY(read_deletions(res->store, "", f, &deleted, err));
    *lacks_kills |=
        !row_set_contains(deleted, v->deleted, v->rows); /* A restore brought rows back. */
    row_set_unref(v->deleted);
    v->deleted = deleted;
    v->deletion_file = f->deletions;
    return *lacks_kills ? view_forget_kills(v, err)
                        : row_set_unite(&v->dead, deleted, v->rows, err);
}

typedef struct replacing {
    resources *res;
    const catalog *catalog;
    bool rebind, redo_kills;
    view *views;       /* Zeroed where the fragment has yet to be opened. */
    bool *lacks_kills; /* At first, whether the draft lacks the fragment. */
} replacing;

static upw_status complete_view(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const replacing *r = context;
    resources *res = r->res;
    const fragment_info *f = &r->catalog->manifest->fragments[index];
    view *v = &r->views[index];
    bool *lacks_kills = &r->lacks_kills[index], is_new = *lacks_kills;
    *lacks_kills |= r->redo_kills;
    if (!v->segment) TRY(view_open_files(res, SEGMENT_BASE, f->id, "", f, NULL, v, err));
    if (!v->binding || r->rebind) TRY(view_bind_files(v, r->catalog->schema, err));
    if (r->redo_kills) {
        row_set_unref(v->repeated);
        v->repeated = NULL;
        TRY(view_forget_kills(v, err));
    }
    TRY(update_deletions(res, f, v, lacks_kills, err));
    if (is_new && is_scoped(res)) TRY(scope_mark_outside(res, r->catalog, v, err));
    return *lacks_kills ? row_set_unite(&v->dead, v->outside, v->rows, err) : UPW_OK;
}

static upw_status replace_fragments(follower *f, snapshot *d, bool rebind, bool redo_kills,
                                    upw_error *err) {
    const manifest *m = d->catalog->manifest;
    view *views = NULL;
    bool *lacks_kills = NULL;
    size_t next_old = 0, next_offered = 0;
    redo_kills |= snapshot_has_repeated_keys(d); /* The rows that hid them may be gone. */
    redo_kills |= d->has_stale_kills;
    d->has_stale_kills = false;
    upw_status rc;
    CHECK(NEW(views, m->fragment_count, err));
    CHECK(NEW(lacks_kills, m->fragment_count, err));
    mutex_lock(&f->offer_lock);
    for (size_t i = 0; i < m->fragment_count; i++) {
        const view *known = find_view(d->views.at, d->base_count, &m->fragments[i], &next_old);
        lacks_kills[i] = !known;
        if (!known)
            known = find_view(f->offered, f->offered_count, &m->fragments[i], &next_offered);
        if (known) views[i] = view_copy(known);
    }
    mutex_unlock(&f->offer_lock);
    replacing r = {f->res, d->catalog, rebind, redo_kills, views, lacks_kills};
    CHECK(
        parallel_for(store_concurrency(f->res->store), m->fragment_count, complete_view, &r, err));
    CHECK(draft_splice(d, NO_SHARD, 0, d->base_count, views, (uint32_t)m->fragment_count, err));
    CHECK(draft_hide_repeated_keys(f, d, lacks_kills, err));
    CHECK(draft_kill_in_base(d, lacks_kills, err));
done:
    for (size_t i = 0; views && i < m->fragment_count; i++) view_free(&views[i]);
    mem_free(views);
    mem_free(lacks_kills);
    return rc;
}

upw_status draft_load_base(follower *f, snapshot *d, upw_error *err) {
    d->has_stale_kills = false;
    return f->res->options.fresh_only ? UPW_OK : replace_fragments(f, d, false, true, err);
}

typedef struct reopening {
    resources *res;
    snapshot *draft;
} reopening;

static upw_status reopen_view(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const reopening *r = context;
    const catalog *c = r->draft->catalog;
    view *v = &r->draft->views.at[index], opened;
    TRY(base_view_open(r->res, c, &c->manifest->fragments[index], v->segment->indexes, &opened,
                       err));
    view old = {v->segment, .binding = v->binding};
    v->segment = opened.segment;
    v->binding = opened.binding;
    view_free(&old);
    index_set_drop_remote(v->segment->indexes);
    return UPW_OK;
}

upw_status draft_reopen_base(resources *res, snapshot *d, upw_error *err) {
    return parallel_for(store_concurrency(res->store), d->base_count, reopen_view,
                        &(reopening){res, d}, err);
}

static bool drops_a_column(const read_plan *plan) {
    const field *source = &plan->source->root;
    for (size_t i = 0; i < source->child_count; i++)
        if (field_child_with_id(&plan->read->root, source->children[i].id) < 0) return true;
    return false;
}

static upw_status reshape_memtable(resources *res, const catalog *c, const read_plan *plan, view *v,
                                   upw_error *err) {
    const chunks *old = view_chunks(v);
    chunks *shaped;
    TRY(chunks_new(c->fresh_schema, &shaped, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < old->count && rc == UPW_OK; i++) {
        array *rows = NULL;
        chunks *longer;
        rc = read_plan_apply(plan, old->at[i].rows, &rows, err);
        if (rc == UPW_OK && (rc = chunks_append(shaped, rows, &longer, err)) == UPW_OK) {
            chunks_unref(shaped);
            shaped = longer;
        }
        array_unref(rows);
    }
    if (rc == UPW_OK) rc = view_bind_chunks(v, shaped, err);
    chunks_unref(shaped);
    /* Indexes go by field id, so they are void once an id is free for another column. */
    return rc == UPW_OK && drops_a_column(plan) ? memtable_renew(res, c, v, false, err) : rc;
}

/* Says whether the columns changed. The same schema may still hide a drop and an add. */
static upw_status reshape_fresh_views(resources *res, snapshot *d, const catalog *before,
                                      bool *changed, upw_error *err) {
    const catalog *c = d->catalog;
    *changed = !fields_identical(&before->schema->root, &c->schema->root);
    if (!c->has_spec || !before->has_spec || (!*changed && c->version == before->version + 1))
        return UPW_OK;
    read_plan plan;
    TRY(read_plan_make(&res->history, c, &(row_source){before->fresh_schema, before->version},
                       &plan, err));
    *changed |= plan.reused_ids;
    upw_status rc = UPW_OK;
    for (size_t i = d->base_count; *changed && i < d->views.count && rc == UPW_OK; i++) {
        view *v = &d->views.at[i];
        rc = v->segment->kind == SEGMENT_MEMTABLE ? reshape_memtable(res, c, &plan, v, err)
                                                  : sstable_bind(res, c, v, err);
    }
    read_plan_free(&plan);
    return rc;
}

static void drop_compacted(snapshot *d, uint32_t shard_index) {
    shard_view *sv = &d->shards.at[shard_index];
    uint64_t through = manifest_compacted_generation(d->catalog->manifest, sv->id);
    uint32_t count = 0;
    while (sv->views.first + count < sv->views.end &&
           d->views.at[sv->views.first + count].segment->number <= through)
        count++;
    /* Another process has flushed that generation, and may have ended it elsewhere in the log than
     * our memtable of the same number ends. */
    if ((sv->loaded && through >= sv->next_generation) ||
        (count && d->views.at[sv->views.first + count - 1].frozen)) {
        draft_unload(d, shard_index);
        return;
    }
    sv->dropped_through = MAX(sv->dropped_through, through);
    draft_drop_views(d, shard_index, sv->views.first, count);
}

static void end_claim(snapshot *d, uint32_t shard_index) {
    writer_status *w = d->shards.at[shard_index].writer;
    if (w && !d->is_private) writer_status_end(w, SHARD_OBSOLETE);
    draft_disown(d, shard_index);
}

upw_status draft_set_base(follower *f, snapshot *d, const manifest *m, upw_error *err) {
    resources *res = f->res;
    catalog *before = d->catalog;
    if (m->version <= before->version)
        return FAIL(err, UPW_EXPIRED, "the table at %s was dropped and made again; open it again",
                    res->store->uri);
    TRY(catalog_after(before, res->store, m, &d->catalog, err));
    bool same_spec = catalogs_route_alike(before, d->catalog), changed = false;
    bool keep = same_spec && !catalog_was_repaired_between(before, d->catalog);
    for (uint32_t i = 0; i < d->shards.count; i++)
        (keep ? drop_compacted : same_spec ? draft_unload : end_claim)(d, i);

    upw_status rc = UPW_OK;
    if (!same_spec && is_scoped(res))
        CHECK(FAIL(err, UPW_EXPIRED,
                   "the table's write spec has changed, so this handle's buckets mean nothing; "
                   "open the table again"));
    if (!keep) {
        draft_drop_views(d, NO_SHARD, 0,
                         d->base_count); /* Their key indexes may be of another key. */
        d->schema_since = m->version;
        d->shards_listed = false;
        d->mem_wal = manifest_mem_wal_directory(m);
        CHECK(draft_map_shards(d, err));
    } else {
        rc = reshape_fresh_views(res, d, before, &changed, err);
        /* The versions since this handle last looked are gone. The rows that it had may be too. */
        if (rc == UPW_UNSUPPORTED) {
            for (uint32_t i = 0; i < d->shards.count; i++) draft_unload(d, i);
            changed = d->has_stale_kills = true;
            rc = UPW_OK;
        }
        CHECK(rc);
    }
    if (changed) d->schema_since = m->version;
    if (!res->options.fresh_only) CHECK(replace_fragments(f, d, changed, false, err));
done:
    catalog_unref(before);
    return rc;
}
