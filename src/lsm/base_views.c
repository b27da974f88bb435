/* Moving a snapshot to another version of the base table. Whatever did not change is kept, so the
 * cost follows the change and the fresh rows, not the size of the table. */
#include "lance/deletions.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"

#include "lsm/apply.h"
#include "lsm/chunks.h"
#include "lsm/key_index.h"
#include "lsm/memtable_keys.h"
#include "lsm/repeated_keys.h"
#include "lsm/state.h"

upw_status base_view_open(table *t, const catalog *c, const fragment_info *f, index_set *indexes,
                          view *out, upw_error *err) {
    *out = (view){0};
    TRY(segment_of_files(SEGMENT_BASE, f->id, t->store, "", f, t->cache, indexes, &out->segment,
                         err));
    out->segment->budget = budget_ref(t->budget);
    out->segment->may_write = !t->options.read_only;
    upw_status rc = view_bind_files(out, c->schema, err);
    if (rc != UPW_OK) view_free(out);
    return rc;
}

upw_status read_deletions(store *st, const char *root, const fragment_info *f, row_set **out,
                          upw_error *err) {
    *out = NULL;
    if (f->deletions.kind == DELETIONS_NONE) return UPW_OK;
    TRY(row_set_edit(out, f->physical_rows, err));
    upw_status rc = deletions_read(st, root, f, (*out)->words, err);
    if (rc == UPW_OK) {
        row_set_recount(*out);
    } else {
        row_set_unref(*out);
        *out = NULL;
    }
    return rc;
}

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

/* `*unresolved` is set if the fresh rows have yet to kill what they replace in it. */
static upw_status update_deletions(table *t, const fragment_info *f, view *v, bool *unresolved,
                                   upw_error *err) {
    if (deletion_refs_equal(&v->deletion_file, &f->deletions)) return UPW_OK;
    row_set *deleted;
    TRY(read_deletions(t->store, "", f, &deleted, err));
    *unresolved |=
        !row_set_contains(deleted, v->deleted, v->rows); /* A restore brought rows back. */
    row_set_unref(v->deleted);
    v->deleted = deleted;
    v->deletion_file = f->deletions;
    return *unresolved ? view_forget_kills(v, err) : row_set_unite(&v->dead, deleted, v->rows, err);
}

typedef struct replacing {
    table *table;
    const catalog *catalog;
    bool rebind, resolve_all;
    view *views;      /* Zeroed where the fragment has yet to be opened. */
    bool *unresolved; /* At first, whether the draft lacks the fragment. */
} replacing;

static upw_status complete_view(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const replacing *r = context;
    table *t = r->table;
    const fragment_info *f = &r->catalog->manifest->fragments[index];
    view *v = &r->views[index];
    bool *unresolved = &r->unresolved[index], is_new = *unresolved;
    *unresolved |= r->resolve_all;
    if (!v->segment)
        TRY(base_view_open(t, r->catalog, f, NULL, v, err));
    else if (r->rebind)
        TRY(view_bind_files(v, r->catalog->schema, err));
    if (r->resolve_all) {
        row_set_unref(v->repeated);
        v->repeated = NULL;
        TRY(view_forget_kills(v, err));
    }
    TRY(update_deletions(t, f, v, unresolved, err));
    if (is_new && table_is_scoped(t)) TRY(scope_mark_outside(t, r->catalog, v, err));
    return *unresolved ? row_set_unite(&v->dead, v->outside, v->rows, err) : UPW_OK;
}

static upw_status replace_fragments(table *t, snapshot *d, bool rebind, bool resolve_all,
                                    upw_error *err) {
    const manifest *m = d->catalog->manifest;
    view *views = NULL;
    bool *unresolved = NULL;
    size_t next_old = 0, next_prepared = 0;
    resolve_all |= snapshot_has_repeated_keys(d); /* The rows that hid them may be gone. */
    upw_status rc;
    CHECK(NEW(views, m->fragment_count, err));
    CHECK(NEW(unresolved, m->fragment_count, err));
    for (size_t i = 0; i < m->fragment_count; i++) {
        const fragment_info *f = &m->fragments[i];
        const view *known = find_view(d->views.at, d->base_count, f, &next_old);
        unresolved[i] = !known;
        if (!known) known = find_view(t->prepared, t->prepared_count, f, &next_prepared);
        if (known) views[i] = view_copy(known);
    }
    replacing r = {t, d->catalog, rebind, resolve_all, views, unresolved};
    CHECK(parallel_for(store_concurrency(t->store), m->fragment_count, complete_view, &r, err));
    CHECK(draft_splice(d, NO_SHARD, 0, d->base_count, views, (uint32_t)m->fragment_count, err));
    CHECK(draft_hide_repeated_keys(t, d, unresolved, err));
    CHECK(draft_resolve_base(d, unresolved, err));
done:
    for (size_t i = 0; views && i < m->fragment_count; i++) view_free(&views[i]);
    mem_free(views);
    mem_free(unresolved);
    return rc;
}

upw_status draft_load_base(table *t, snapshot *d, upw_error *err) {
    return t->options.fresh_only ? UPW_OK : replace_fragments(t, d, false, true, err);
}

typedef struct reopening {
    table *table;
    snapshot *draft;
} reopening;

static upw_status reopen_view(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    const reopening *r = context;
    const catalog *c = r->draft->catalog;
    view *v = &r->draft->views.at[index], opened;
    TRY(base_view_open(r->table, c, &c->manifest->fragments[index], v->segment->indexes, &opened,
                       err));
    view old = {v->segment, .binding = v->binding};
    v->segment = opened.segment;
    v->binding = opened.binding;
    view_free(&old);
    return UPW_OK;
}

upw_status draft_reopen_base(table *t, snapshot *d, void *unused, upw_error *err) {
    (void)unused;
    return parallel_for(store_concurrency(t->store), d->base_count, reopen_view, &(reopening){t, d},
                        err);
}

static upw_status add_keys(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    (void)first_row;
    return memtable_keys_add(context, k->tags, k->count, err);
}

static bool drops_a_column(const read_plan *plan) {
    const field *source = &plan->source->root;
    for (size_t i = 0; i < source->child_count; i++)
        if (field_child_with_id(&plan->read->root, source->children[i].id) < 0) return true;
    return false;
}

/* Indexes go by field id, so those of a memtable are void once an id is free for another column. */
static upw_status renew_segment(table *t, const catalog *c, view *v, upw_error *err) {
    segment *renewed;
    TRY(segment_of_memtable(v->segment->number, t->store, &renewed, err));
    renewed->budget = budget_ref(t->budget);
    renewed->log_bytes = v->segment->log_bytes;
    segment_unref(v->segment);
    v->segment = renewed;
    return c->key_count ? view_each_key(v, c, add_keys, renewed->keys, err) : UPW_OK;
}

static upw_status reshape_memtable(table *t, const catalog *c, const read_plan *plan, view *v,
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
    return rc == UPW_OK && drops_a_column(plan) ? renew_segment(t, c, v, err) : rc;
}

/* Says whether the columns changed. The same schema may still hide a drop and an add. */
static upw_status reshape_fresh_views(table *t, snapshot *d, const catalog *before, bool *changed,
                                      upw_error *err) {
    const catalog *c = d->catalog;
    *changed = !fields_identical(&before->schema->root, &c->schema->root);
    if (!c->has_spec || !before->has_spec || (!*changed && c->version == before->version + 1))
        return UPW_OK;
    read_plan plan;
    TRY(read_plan_make(&t->history, c, &(row_source){before->fresh_schema, before->version}, &plan,
                       err));
    *changed |= plan.reused_ids;
    upw_status rc = UPW_OK;
    for (size_t i = d->base_count; *changed && i < d->views.count && rc == UPW_OK; i++) {
        view *v = &d->views.at[i];
        rc = v->segment->kind == SEGMENT_MEMTABLE ? reshape_memtable(t, c, &plan, v, err)
                                                  : sstable_bind(t, c, v, err);
    }
    read_plan_free(&plan);
    return rc;
}

static void drop_compacted(snapshot *d, uint32_t position) {
    shard_view *sv = &d->shards.at[position];
    uint64_t through = manifest_compacted_generation(d->catalog->manifest, sv->id);
    if (sv->loaded && through >= sv->next_generation) { /* Its writer has gone on without us. */
        draft_unload(d, position);
        return;
    }
    sv->dropped_through = MAX(sv->dropped_through, through);
    uint32_t count = 0;
    while (sv->views.first + count < sv->views.end &&
           d->views.at[sv->views.first + count].segment->number <= through)
        count++;
    if (count) sv->maybe_overtaken |= d->views.at[sv->views.first + count - 1].frozen;
    draft_drop_views(d, position, sv->views.first, count);
}

bool catalogs_route_alike(const catalog *a, const catalog *b) {
    mem_wal_directory of_a = manifest_mem_wal_directory(a->manifest),
                      of_b = manifest_mem_wal_directory(b->manifest);
    if (!mem_wal_directory_equal(&of_a, &of_b)) return false;
    if (a->manifest && a->manifest->replaced_version != b->manifest->replaced_version) return false;
    if (a->has_spec != b->has_spec || a->key_count != b->key_count ||
        a->sharding.kind != b->sharding.kind || a->sharding.buckets != b->sharding.buckets ||
        a->sharding.field_id != b->sharding.field_id)
        return false;
    for (size_t i = 0; i < a->key_count; i++)
        if (catalog_column(a, a->key[i])->id != catalog_column(b, b->key[i])->id) return false;
    return true;
}

static bool repaired_between(const catalog *before, const catalog *after) {
    uint64_t repaired;
    return is_decimal(manifest_config(after->manifest, REPAIRED_KEY), &repaired) &&
           repaired > before->version;
}

static bool has_own_fresh_rows(const snapshot *d) {
    for (const shard_view *sv = d->shards.at; sv < END_OF(d->shards.at, d->shards.count); sv++)
        if (sv->written_here && sv->views.end > sv->views.first) return true;
    return false;
}

upw_status draft_set_base(table *t, snapshot *d, const manifest *m, upw_error *err) {
    catalog *before = d->catalog;
    if (m->version <= before->version)
        return FAIL(err, UPW_EXPIRED, "the table at %s was dropped and made again; open it again",
                    t->store->uri);
    TRY(catalog_after(before, t->store, m, &d->catalog, err));
    bool same_spec = catalogs_route_alike(before, d->catalog), changed = false;
    bool keep = same_spec && !repaired_between(before, d->catalog);
    bool overtaken = false; /* Our rows are dropped, and some may have killed others unlogged. */
    for (uint32_t i = 0; i < d->shards.count; i++) {
        bool written_here = d->shards.at[i].written_here;
        if (keep)
            drop_compacted(d, i);
        else
            draft_unload(d, i);
        overtaken |= written_here && !d->shards.at[i].written_here;
    }
    upw_status rc = UPW_OK;
    if (!same_spec && table_is_scoped(t))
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
        rc = reshape_fresh_views(t, d, before, &changed, err);
        /* The versions since this handle last looked are gone. The rows that it had may be too. */
        if (rc == UPW_UNSUPPORTED && !has_own_fresh_rows(d)) {
            for (uint32_t i = 0; i < d->shards.count; i++)
                if (!d->shards.at[i].written_here) draft_unload(d, i);
            changed = overtaken = true;
            rc = UPW_OK;
        }
        CHECK(rc);
    }
    if (changed) d->schema_since = m->version;
    if (!t->options.fresh_only) CHECK(replace_fragments(t, d, changed, overtaken, err));
done:
    catalog_unref(before);
    return rc;
}
