#include "lance/row_order.h"

#include <stdlib.h>

#include "base/bits.h"
#include "base/interrupt.h"
#include "lance/deletions.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"

/* What clean-up or damage has taken cannot be followed. */
static upw_status unless_lost(upw_status rc) {
    return rc == UPW_NO_MEMORY || rc == UPW_IO || rc == UPW_CANCELLED ? rc : UPW_OK;
}

/* A transaction's new fragments have no ids yet, so they are known by their first file. */
static const fragment_info *find_added(const manifest *m, const Pb__Fragment *added) {
    for (size_t i = m->fragment_count; added->n_files && i-- > 0;)
        if (m->fragments[i].file_count &&
            strcmp(m->fragments[i].files[0].path, added->files[0]->path) == 0)
            return &m->fragments[i];
    return NULL;
}

/* The live rows of a group's old fragments fill its new ones, in order. */
typedef struct filling {
    const manifest *after;
    const Pb__RewriteGroup *group;
    size_t next_added;
    const fragment_info *target;
    uint64_t filled;
} filling;

static upw_status move_rows(filling *f, const fragment_info *from, const uint64_t *deleted,
                            row_moves *out, upw_error *err) {
    for (uint64_t row = 0; row < from->physical_rows; row++) {
        if (bit_get(deleted, row)) continue;
        while (!f->target || f->filled == f->target->physical_rows) {
            f->target = f->next_added < f->group->n_added
                            ? find_added(f->after, f->group->added[f->next_added++])
                            : NULL;
            f->filled = 0;
            if (!f->target || f->target->id <= from->id)
                return FAIL(err, UPW_CORRUPT, "a rewrite does not fit its version");
        }
        if (!f->filled || !row || bit_get(deleted, row - 1))
            TRY(VEC_PUSH(*out, ((moved_run){{f->target->id, f->filled}, {from->id, row}}), err));
        f->filled++;
    }
    return UPW_OK;
}

static upw_status add_group(store *st, const manifest *before, filling f, row_moves *out,
                            upw_error *err) {
    size_t earlier = out->count;
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < f.group->n_removed && rc == UPW_OK; i++) {
        const fragment_info *from = manifest_fragment(before, f.group->removed[i]->id);
        uint64_t *deleted = NULL;
        rc = from ? ALLOC(deleted, bit_words(from->physical_rows), err) : UPW_CORRUPT;
        if (rc == UPW_OK) rc = deletions_read(st, "", from, deleted, err);
        if (rc == UPW_OK) rc = move_rows(&f, from, deleted, out, err);
        mem_free(deleted);
    }
    if (rc != UPW_OK) out->count = earlier;
    return unless_lost(rc);
}

static upw_status add_version(store *st, const manifest *before, const manifest *after,
                              row_moves *out, upw_error *err) {
    pb_pool pool = {0};
    Pb__Transaction *t;
    upw_status rc = manifest_read_transaction(st, after, &pool, &t, err);
    for (size_t i = 0; rc == UPW_OK && t && t->rewrite && i < t->rewrite->n_groups; i++)
        rc = add_group(st, before, (filling){after, t->rewrite->groups[i]}, out, err);
    pb_pool_free(&pool);
    return rc;
}

static int compare_runs(const void *a, const void *b) {
    row_place x = ((const moved_run *)a)->to, y = ((const moved_run *)b)->to;
    return row_place_precedes(y, x) - row_place_precedes(x, y);
}

upw_status row_moves_load(store *st, const manifest *latest, uint64_t first_fragment,
                          uint64_t after_version, row_moves *out, upw_error *err) {
    *out = (row_moves){0};
    manifest *after = manifest_ref(latest);
    upw_status rc = UPW_OK;
    while (rc == UPW_OK && after && after->version > after_version &&
           after->next_fragment_id > first_fragment) {
        manifest *before = NULL;
        rc = interrupt_check(err);
        if (rc == UPW_OK) rc = unless_lost(manifest_load(st, "", after->version - 1, &before, err));
        if (!before) out->unknown_below = after->next_fragment_id;
        if (before) rc = add_version(st, before, after, out, err);
        manifest_unref(after);
        after = before;
    }
    manifest_unref(after);
    if (out->count) qsort(out->at, out->count, sizeof *out->at, compare_runs);
    return rc;
}

row_place row_moves_origin(const row_moves *moves, row_place now) {
    for (;;) { /* Each step leads to a lower id. */
        size_t low = 0, high = moves->count;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (row_place_precedes(now, moves->at[middle].to))
                high = middle;
            else
                low = middle + 1;
        }
        const moved_run *run = low ? &moves->at[low - 1] : NULL;
        if (!run || run->to.fragment != now.fragment) return now;
        now = (row_place){run->from.fragment, run->from.row + now.row - run->to.row};
    }
}

/* Until our first commit there is no record, and the fragments since the spec was set count. */
upw_status manifest_first_unchecked_fragment(store *st, const manifest *m, uint64_t *out,
                                             upw_error *err) {
    if (is_decimal(manifest_config(m, DISTINCT_BELOW_KEY), out)) return UPW_OK;
    *out = m->next_fragment_id;
    if (m->ours || m->mem_wal->version >= m->version) return UPW_OK;
    manifest *then = NULL;
    upw_status rc = manifest_load(st, "", m->mem_wal->version, &then, err);
    *out = then ? then->next_fragment_id : 0;
    manifest_unref(then);
    return unless_lost(rc);
}
