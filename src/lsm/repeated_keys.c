#include "lsm/repeated_keys.h"

#include "base/interrupt.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "lsm/key_index.h"
#include "lsm/probe.h"

/* Until our first commit there is no record, and the fragments since the spec was set count. */
static upw_status first_unchecked_fragment(store *st, const manifest *m, uint64_t *out,
                                           upw_error *err) {
    if (is_decimal(manifest_config(m, DISTINCT_BELOW_KEY), out)) return UPW_OK;
    *out = m->next_fragment_id;
    if (m->ours || m->mem_wal->version >= m->version) return UPW_OK;
    manifest *then = NULL;
    upw_status rc = manifest_load(st, "", m->mem_wal->version, &then, err);
    *out = then ? then->next_fragment_id : 0;
    manifest_unref(then);
    return rc == UPW_NO_MEMORY || rc == UPW_IO ? rc : UPW_OK;
}

typedef struct key_check {
    snapshot *draft;
    uint32_t view, first_row;
} key_check;

static upw_status hide_the_earlier(void *context, key_row other, upw_error *err) {
    const key_check *c = context;
    key_row own = {other.key, c->view, c->first_row + other.key};
    if (other.view == own.view && other.row == own.row) return UPW_OK;
    key_row earlier =
        other.view < own.view || (other.view == own.view && other.row < own.row) ? other : own;
    view *v = &c->draft->views.at[earlier.view];
    TRY(row_set_edit(&v->repeated, v->rows, err));
    TRY(row_set_edit(&v->dead, v->rows, err));
    row_set_add(v->repeated, earlier.row);
    row_set_add(v->dead, earlier.row);
    return UPW_OK;
}

static upw_status check_keys(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    key_check *c = context;
    const view *v = &c->draft->views.at[c->view];
    probe p = {c->draft, k, NULL, 0, hide_the_earlier, c};
    c->first_row = first_row;
    TRY(interrupt_check(err));
    TRY(ALLOC(p.pending, k->count, err));
    for (uint32_t i = 0; i < k->count; i++)
        if (!row_set_has(v->deleted, first_row + i) && !row_set_has(v->outside, first_row + i))
            p.pending[p.pending_count++] = i;
    upw_status rc = probe_views(&p, (view_range){0, c->draft->base_count}, err);
    mem_free(p.pending);
    return rc;
}

upw_status draft_hide_repeated_keys(table *t, snapshot *d, const bool *which, upw_error *err) {
    const catalog *c = d->catalog;
    d->unchecked_rows = 0;
    if (!c->has_spec || !c->key_count || table_options(t)->version) return UPW_OK;
    uint64_t first;
    TRY(first_unchecked_fragment(table_store(t), c->manifest, &first, err));
    for (uint32_t at = 0; at < d->base_count; at++) {
        const view *v = &d->views.at[at];
        if (v->segment->number < first || view_is_outside(v)) continue;
        d->unchecked_rows += v->rows;
        if (which[at]) TRY(view_each_key(v, c, check_keys, &(key_check){d, at}, err));
    }
    return UPW_OK;
}

bool snapshot_has_repeated_keys(const snapshot *s) {
    for (uint32_t at = 0; at < s->base_count; at++)
        if (s->views.at[at].repeated) return true;
    return false;
}
