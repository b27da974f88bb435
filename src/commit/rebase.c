#include "commit/rebase.h"

/* Whether anything that was planned for one version can hold for the other. */
static bool is_same_table(const catalog *before, const catalog *after) {
    return catalogs_route_alike(before, after) && !catalog_was_repaired_between(before, after) &&
           before->manifest->file_version == after->manifest->file_version;
}

/* ---- Copies: their rows ---- */

const view *rebase_find_origin(const snapshot *now, const row_origin *origin) {
    const segment *old = origin->from.segment;
    if (!old) return NULL;
    if (old->kind == SEGMENT_BASE) {
        const manifest *m = now->catalog->manifest;
        const fragment_info *f = manifest_fragment(m, old->number);
        return f ? &now->views.at[f - m->fragments] : NULL;
    }
    for (size_t at = now->base_count; at < now->views.count; at++)
        if (strcmp(now->views.at[at].segment->root.text, old->root.text) == 0)
            return &now->views.at[at];
    return NULL;
}

upw_status rows_not_to_copy(const view *v, row_set **out, upw_error *err) {
    *out = row_set_ref(v->deleted);
    TRY(row_set_unite(out, v->repeated, v->rows, err));
    return row_set_unite(out, v->outside, v->rows, err);
}

/* Another tool's overwrite numbers its fragments from 0 again, so an id proves nothing alone. */
static bool shares_a_file(const segment *a, const segment *b) {
    for (size_t i = 0; i < a->file_count; i++)
        for (size_t j = 0; j < b->file_count; j++)
            if (strcmp(a->files[i].path, b->files[j].path) == 0) return true;
    return a->file_count + b->file_count == 0;
}

/* The origin's rows that must not be live in the copy. A fragment that is gone had its last row
 * deleted, or a rival has merged it; either way that is all of them. An SSTable that is gone was
 * compacted by a rival, which leaves our record of the progress wrong. */
static upw_status rows_gone(const row_origin *origin, const view *now, row_set **out, bool *fits,
                            upw_error *err) {
    const view *old = &origin->from;
    bool is_base = !old->segment || old->segment->kind == SEGMENT_BASE;
    *out = NULL;
    *fits = now ? now->rows == old->rows && shares_a_file(old->segment, now->segment) : is_base;
    if (!*fits) return UPW_OK;
    if (!now) return row_set_complement(NULL, old->rows, out, err);
    if (is_base)
        TRY(rows_not_to_copy(now, out, err));
    else
        *out = row_set_ref(now->dead);
    *fits = row_set_contains(*out, origin->dropped, old->rows); /* A restore brings rows back. */
    return UPW_OK;
}

/* `first` is where the origin's kept rows begin in the copy. */
static upw_status delete_in_copy(new_fragment *f, const row_origin *origin, uint32_t first,
                                 const row_set *gone, upw_error *err) {
    if (row_set_count(gone) == row_set_count(origin->dropped)) return UPW_OK;
    TRY(row_set_edit(&f->deleted, f->rows, err));
    for (uint32_t row = 0, copied = first; row < origin->from.rows; row++) {
        if (row_set_has(origin->dropped, row)) continue;
        if (row_set_has(gone, row)) row_set_add(f->deleted, copied);
        copied++;
    }
    return UPW_OK;
}

static upw_status carry_deletions(new_fragment *f, const snapshot *now, bool *fits,
                                  upw_error *err) {
    row_set_unref(f->deleted);
    f->deleted = NULL;
    uint32_t first = 0;
    for (size_t i = 0; i < f->origins.count && *fits; i++) {
        const row_origin *origin = &f->origins.at[i];
        row_set *gone;
        upw_status rc = rows_gone(origin, rebase_find_origin(now, origin), &gone, fits, err);
        if (rc == UPW_OK && *fits) rc = delete_in_copy(f, origin, first, gone, err);
        row_set_unref(gone);
        TRY(rc);
        first += origin->from.rows - row_set_count(origin->dropped);
    }
    return UPW_OK;
}

/* ---- Copies: their columns ---- */

/* A column's own name and nullability are in the manifest alone. */
static bool is_stored_alike(const field *a, const field *b) {
    field renamed = *a;
    renamed.name = b->name;
    renamed.nullable = b->nullable;
    return fields_identical(&renamed, b);
}

static bool is_in_same_files(const segment *a, const segment *b, const field *stored) {
    const data_file_ref *of_a = segment_file_of(a, stored), *of_b = segment_file_of(b, stored);
    if (of_a && of_b ? strcmp(of_a->path, of_b->path) != 0 : of_a != of_b) return false;
    for (size_t i = 0; i < stored->child_count; i++)
        if (!is_in_same_files(a, b, &stored->children[i])) return false;
    return true;
}

static const field *bound_column(const view *v, size_t position) {
    return &view_schema(v)->root.children[position];
}

typedef enum { COLUMN_AS_COPIED, COLUMN_ALL_NULL, COLUMN_TO_COPY } column_fate;

/* What has become of the column at that position of `now`, since the copy was made for `then`. */
static column_fate fate_of(const new_fragment *f, const catalog *then, const snapshot *now,
                           size_t position) {
    const field *wanted = catalog_column(now->catalog, position);
    ptrdiff_t was = field_child_with_id(&then->schema->root, wanted->id);
    bool as_copied = was >= 0 && is_stored_alike(catalog_column(then, (size_t)was), wanted),
         has_values = false;
    for (size_t i = 0; i < f->origins.count; i++) {
        const view *old = &f->origins.at[i].from, *v = rebase_find_origin(now, &f->origins.at[i]);
        if (!v) continue;
        const field *stored = bound_column(v, position);
        as_copied = as_copied && is_stored_alike(bound_column(old, (size_t)was), stored) &&
                    is_in_same_files(old->segment, v->segment, stored);
        has_values |= segment_file_of(v->segment, stored) != NULL;
    }
    return as_copied ? COLUMN_AS_COPIED : has_values ? COLUMN_TO_COPY : COLUMN_ALL_NULL;
}

/* Marks as unused each field of the file that is not in a column as copied. Its id may belong to
 * another column by now. Says whether any field is left. */
static bool mark_unused_fields(data_file_ref *file, const catalog *c, const column_fate *fates,
                               bool *changed) {
    bool any_left = false;
    for (int32_t *id = file->field_ids; id < END_OF(file->field_ids, file->field_count); id++) {
        bool stays = false;
        for (size_t i = 0; *id >= 0 && i < catalog_column_count(c) && !stays; i++) {
            const field *f = catalog_column(c, i);
            stays = fates[i] == COLUMN_AS_COPIED && (f->id == *id || field_find_id(f, *id));
        }
        any_left |= stays;
        if (stays || *id < 0) continue;
        *id = UNUSED_FIELD_ID;
        *changed = true;
    }
    return any_left;
}

/* Says whether every origin is still there. One that is not keeps only its count of rows. */
static bool follow_origins(new_fragment *f, const snapshot *now) {
    bool all_there = true;
    for (row_origin *o = f->origins.at; o < END_OF(f->origins.at, f->origins.count); o++) {
        const view *v = rebase_find_origin(now, o);
        view later = v ? view_copy(v) : (view){.rows = o->from.rows};
        view_free(&o->from);
        o->from = later;
        all_there &= v != NULL;
    }
    return all_there;
}

static upw_status carry_columns(new_fragment *f, const catalog *then, transaction *tx,
                                const snapshot *now, bool *fits, upw_error *err) {
    const catalog *c = now->catalog;
    column_fate *fates = NULL;
    VEC(size_t) to_copy = {0};
    bool changed = false;
    upw_status rc;
    CHECK(ALLOC(fates, catalog_column_count(c), err));
    for (size_t i = 0; i < catalog_column_count(c); i++)
        if ((fates[i] = fate_of(f, then, now, i)) == COLUMN_TO_COPY)
            CHECK(VEC_PUSH(to_copy, i, err));
    for (size_t i = 0; i < f->files.count; i++)
        *fits &= mark_unused_fields(&f->files.at[i], c, fates, &changed);
    /* The rows of an origin that is gone would have no values in the further file. */
    if (!follow_origins(f, now) && to_copy.count) *fits = false;
    if (!*fits) goto done;
    if (changed || to_copy.count)
        view_free(&f->view); /* It is opened anew, with the files as they are. */
    if (!to_copy.count || !new_fragment_has_rows(f)) goto done;
    transaction_unlock(tx);
    rc = new_fragment_copy_columns(tx->committer->res, f, c, to_copy.at, to_copy.count, err);
done:
    mem_free(fates);
    mem_free(to_copy.at);
    return rc;
}

upw_status rebase_copies(new_fragments *copies, transaction *tx, const snapshot *now, bool *fits,
                         upw_error *err) {
    *fits = copies->catalog && !tx->lost_files && is_same_table(copies->catalog, now->catalog);
    for (size_t i = 0; i < copies->list.count && *fits; i++)
        TRY(carry_deletions(&copies->list.at[i], now, fits, err));
    for (size_t i = 0; i < copies->list.count && *fits; i++)
        TRY(carry_columns(&copies->list.at[i], copies->catalog, tx, now, fits, err));
    if (!*fits) return UPW_OK;
    catalog_unref(copies->catalog);
    copies->catalog = catalog_ref(now->catalog);
    return UPW_OK;
}

upw_status rebase_after_failure(new_fragments *copies, upw_status rc, upw_error *err) {
    if (rc != UPW_OK) new_fragments_clear(copies, false);
    if (rc != UPW_NOT_FOUND) return rc;
    if (err) err->code = UPW_CONFLICT;
    return UPW_CONFLICT;
}

/* ---- A user's write ---- */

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

static bool rows_are_unchanged(const snapshot *before, const snapshot *after) {
    const manifest *old = before->catalog->manifest, *latest = after->catalog->manifest;
    /* Another tool's commit can overrule fresh rows, and repeat keys. */
    if (after->catalog->has_spec && latest->foreign_version > old->version) return false;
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

static void free_sets(row_set **sets, uint32_t count) {
    for (uint32_t i = 0; sets && i < count; i++) row_set_unref(sets[i]);
    mem_free(sets);
}

static upw_status move_deletions(const base_edit *e, const snapshot *latest, row_set **deleted,
                                 upw_error *err) {
    for (uint32_t i = 0, j = 0; e->deleted && next_own_view(e->snapshot, &i);) {
        const view *v = next_own_view(latest, &j);
        deleted[j - 1] = row_set_ref(e->deleted[i - 1]);
        TRY(row_set_unite(&deleted[j - 1], v->deleted, v->rows, err));
    }
    return UPW_OK;
}

upw_status rebase_row_edit(base_edit *e, const snapshot *latest, bool is_blind_append, bool *moved,
                           upw_error *err) {
    const catalog *before = e->snapshot->catalog;
    *moved = false;
    if (latest->catalog->version <= before->version || latest->schema_since > before->version ||
        !is_same_table(before, latest->catalog) ||
        !(is_blind_append || rows_are_unchanged(e->snapshot, latest)))
        return UPW_OK;
    row_set **deleted;
    TRY(NEW(deleted, latest->base_count, err));
    upw_status rc = is_blind_append ? UPW_OK : move_deletions(e, latest, deleted, err);
    if (rc != UPW_OK) {
        free_sets(deleted, latest->base_count);
        return rc;
    }
    base_edit_reopen(e);
    free_sets(e->deleted, e->snapshot->base_count);
    e->deleted = deleted;
    e->snapshot = latest;
    *moved = true;
    return UPW_OK;
}
