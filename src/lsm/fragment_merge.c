/* Merging base fragments by size tier, which keeps their number logarithmic in the rows and
 * rewrites each row a logarithmic number of times. Only rows that a deletion file names are
 * dropped: those that fresh rows hide may yet be needed.
 *
 * A handle with a scope merges the fragments that hold no other scope's rows, so they stay that
 * way. An eager merge also takes its rows out of the others. */
#include "lance/maintained.h"
#include "lsm/base_edit.h"
#include "lsm/repeated_keys.h"
#include "lsm/state.h"

/* Merging small fragments is nearly free, and every search pays for each fragment. Large ones wait
 * for more company, to spare the disk. */
enum {
    SMALLEST_TIER_BYTES = 64 << 10,
    SMALL_BYTES = 16 << 20,
    SMALL_WIDTH = 4,
    LARGE_WIDTH = 8,
    SPARING_WIDTH = 256,
    TIERS = 16
};

typedef struct merge {
    table *table;
    merge_mood mood;
    bool merged;
    VEC(index_origin) chosen;
    VEC(row_set *) dropped; /* What `chosen` points to, where that is not a view's own. */
} merge;

static uint64_t kept_rows(const view *v) {
    return view_own_rows(v);
}

static bool is_shared(const view *v) {
    return !row_set_contains(v->deleted, v->outside, v->rows);
}

static uint64_t row_bytes(const view *v) {
    return view_bytes(v) / MAX(v->rows, 1) + 1;
}

static size_t tier_of(const view *v, size_t *width) {
    size_t tier = 0;
    for (uint64_t top = SMALLEST_TIER_BYTES;;
         top *= top < SMALL_BYTES ? SMALL_WIDTH : LARGE_WIDTH, tier++) {
        *width = top <= SMALL_BYTES ? SMALL_WIDTH : LARGE_WIDTH;
        if (kept_rows(v) * row_bytes(v) < top || tier == TIERS - 1) return tier;
    }
}

/* A rewritten fragment drops out of Lance's own indexes, so that is done only when asked for. */
static bool may_rewrite(const merge *m, const manifest *base, const view *v) {
    if (manifest_fragment_is_pinned(base, v->segment->number)) return false;
    if (table_is_scoped(m->table) && (!kept_rows(v) || (m->mood != MERGE_EAGER && is_shared(v))))
        return false;
    for (size_t i = 0; m->mood != MERGE_EAGER && i < base->index_count; i++)
        if (index_covers(&base->indexes[i], v->segment->number)) return false;
    return true;
}

static bool is_wasteful(const merge *m, const view *v) {
    uint32_t one_in = m->mood == MERGE_EAGER ? 10 : m->mood == MERGE_RESTING ? 5 : 3;
    return is_shared(v) || row_set_count(v->deleted) > v->rows / one_in;
}

enum { ANY_TIER = TIERS, WASTEFUL = TIERS + 1 };

/* Gathers as many of those fragments as fit in one, and says whether merging them is worthwhile. */
static bool gather(merge *m, const snapshot *s, size_t wanted) {
    uint64_t rows = 0;
    size_t needed = 2, candidates = 0;
    bool wasteful = false;
    m->chosen.count = 0;
    for (uint32_t at = 0; at < s->base_count; at++) {
        const view *v = &s->views.at[at];
        size_t width, tier = tier_of(v, &width);
        if (wanted == WASTEFUL ? !is_wasteful(m, v) : wanted != ANY_TIER && tier != wanted)
            continue;
        uint64_t limit = fragment_row_limit(m->table, s->catalog, row_bytes(v));
        if ((kept_rows(v) > limit / 2 && !is_wasteful(m, v)) ||
            !may_rewrite(m, s->catalog->manifest, v))
            continue;
        candidates++;
        if (m->chosen.count && rows + kept_rows(v) > limit) continue;
        rows += kept_rows(v);
        wasteful |= is_wasteful(m, v);
        if (wanted < TIERS)
            needed = width == LARGE_WIDTH && m->mood == MERGE_SPARING ? SPARING_WIDTH : width;
        m->chosen.at[m->chosen.count++] = (index_origin){v, v->deleted};
    }
    if (wasteful && wanted >= TIERS) return true;
    bool full = candidates > m->chosen.count && m->mood != MERGE_SPARING;
    return m->chosen.count > 1 && (candidates >= needed || full);
}

/* Deletes the scope's rows from a chosen fragment, and has just those copied. */
static upw_status take_own_rows(merge *m, base_edit *edit, index_origin *origin, upw_error *err) {
    const view *v = origin->from;
    TRY(VEC_RESERVE(m->dropped, 1, err));
    row_set **dropped = &m->dropped.at[m->dropped.count++], *gone = NULL;
    *dropped = row_set_ref(v->deleted);
    TRY(row_set_unite(dropped, v->outside, v->rows, err));
    origin->dropped = *dropped;
    TRY(row_set_edit(&gone, v->rows, err));
    for (uint32_t row = 0; row < v->rows; row++)
        if (!row_set_has(v->outside, row) || row_set_has(v->deleted, row)) row_set_add(gone, row);
    upw_status rc =
        base_edit_set_deleted(edit, (uint32_t)(v - edit->snapshot->views.at), gone, err);
    row_set_unref(gone);
    return rc;
}

static upw_status plan_merge(void *context, const snapshot *s, base_edit *edit, change *c,
                             bool *skip, upw_error *err) {
    merge *m = context;
    m->chosen.count = 0;
    m->merged = false;
    /* Moving rows could change which copy of a key is the later, so those wait for a compaction. */
    if ((*skip = snapshot_has_repeated_keys(s))) return UPW_OK;
    c->keys_distinct = !table_is_scoped(m->table);
    TRY(VEC_RESERVE(m->chosen, s->base_count, err));
    m->merged = m->mood == MERGE_EAGER && gather(m, s, ANY_TIER);
    for (size_t tier = 0; tier < TIERS && !m->merged; tier++) m->merged = gather(m, s, tier);
    if (!m->merged) m->merged = gather(m, s, WASTEFUL);
    if ((*skip = !m->merged)) return UPW_OK;
    bool leaves_rows = false;
    for (index_origin *o = m->chosen.at; o < END_OF(m->chosen.at, m->chosen.count); o++) {
        leaves_rows |= is_shared(o->from);
        TRY(table_is_scoped(m->table)
                ? take_own_rows(m, edit, o, err)
                : base_edit_remove(edit, (uint32_t)(o->from - s->views.at), err));
    }
    TRY(base_edit_rewrite(edit, m->chosen.at, m->chosen.count, err));
    c->kind = leaves_rows ? CHANGE_UPDATE : edit->fragments.count ? CHANGE_REWRITE : CHANGE_DELETE;
    return UPW_OK;
}

upw_status table_merge_once(table *t, merge_mood mood, bool *merged, upw_error *err) {
    merge m = {t, mood};
    upw_status rc = table_commit(t, COMMIT_WITHOUT_MEMTABLES | COMMIT_IN_SCOPE | COMMIT_UPKEEP,
                                 plan_merge, &m, NULL, err);
    *merged = m.merged;
    for (size_t i = 0; i < m.dropped.count; i++) row_set_unref(m.dropped.at[i]);
    mem_free(m.dropped.at);
    mem_free(m.chosen.at);
    return rc;
}

upw_status table_merge_fragments(table *t, bool eager, upw_error *err) {
    for (bool merged = true; merged;)
        TRY(table_merge_once(t, eager ? MERGE_EAGER : MERGE_USUAL, &merged, err));
    return UPW_OK;
}
