
#include "commit/fragment_merge.h"

#include "base/interrupt.h"
#include "commit/rebase.h"

/* Merging small fragments is nearly free, and every search pays for each fragment. Large ones wait
 * for more company, to spare the disk. */
enum {
    SMALLEST_TIER_BYTES = 64 << 10,
    SMALL_BYTES = 16 << 20,
    SMALL_WIDTH = 4,
    LARGE_WIDTH = 8,
    WIDTH_DURING_LOAD = 256,
    TIERS = 16
};

/* A writer that fills memtables this fast is loading data. */
#define LOADING_NS (2 * NS_PER_SECOND)

typedef struct merge {
    resources *res;
    merge_policy policy;
    uint64_t below_id; /* Later fragments are left alone. */
    uint64_t reserved_id;
    bool is_reserving;    /* The transaction in hand only reserves that id. */
    VEC(uint32_t) chosen; /* Positions in the snapshot that it was chosen from. */
    new_fragments copies; /* One, once it is copied. */
} merge;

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
        if (view_own_rows(v) * row_bytes(v) < top || tier == TIERS - 1) return tier;
    }
}

/* A rewritten fragment drops out of Lance's own indexes, so that is done only when asked for. */
static bool may_rewrite(const merge *m, const manifest *base, const view *v) {
    if (v->segment->number >= m->below_id || manifest_fragment_is_pinned(base, v->segment->number))
        return false;
    if (is_scoped(m->res) && (!view_own_rows(v) || (m->policy != MERGE_EAGER && is_shared(v))))
        return false;
    for (size_t i = 0; m->policy != MERGE_EAGER && i < base->index_count; i++)
        if (index_covers(&base->indexes[i], v->segment->number)) return false;
    return true;
}

/* As release 0.1.0 wrote it. Keys and vectors would stay as they are, so a fragment of little else
 * is left alone. */
static bool gains_from_compression(const view *v) {
    if (!v->rows || !fragment_is_uncompressed(v->segment->data)) return false;
    const field *root = &view_schema(v)->root;
    uint64_t staying = 0;
    for (const field *f = root->children; f < END_OF(root->children, root->child_count); f++)
        if (f->key_position || field_is_vector(f)) staying += field_fixed_bytes(f);
    return staying < row_bytes(v) - row_bytes(v) / 8;
}

static bool is_wasteful(const merge *m, const view *v) {
    uint32_t one_in = m->policy == MERGE_EAGER ? 10 : m->policy == MERGE_WHEN_IDLE ? 5 : 3;
    return is_shared(v) || row_set_count(v->deleted) > v->rows / one_in ||
           (m->policy == MERGE_EAGER && gains_from_compression(v));
}

enum { ANY_TIER = TIERS, WASTEFUL = TIERS + 1 };

/* Gathers as many of those fragments as fit in one, and says whether merging them is worthwhile. */
static bool gather(merge *m, const snapshot *s, size_t wanted, uint32_t most_rows) {
    uint64_t rows = 0;
    size_t needed = 2, candidates = 0;
    bool wasteful = false;
    m->chosen.count = 0;
    for (uint32_t at = 0; at < s->base_count; at++) {
        const view *v = &s->views.at[at];
        size_t width, tier = tier_of(v, &width);
        if (view_own_rows(v) > most_rows) continue;
        if (wanted == WASTEFUL ? !is_wasteful(m, v) : wanted != ANY_TIER && tier != wanted)
            continue;
        uint64_t limit = fragment_row_limit(s->catalog, v);
        if ((view_own_rows(v) > limit / 2 && !is_wasteful(m, v)) ||
            !may_rewrite(m, s->catalog->manifest, v))
            continue;
        candidates++;
        if (m->chosen.count && rows + view_own_rows(v) > limit) continue;
        rows += view_own_rows(v);
        wasteful |= is_wasteful(m, v);
        if (wanted < TIERS)
            needed =
                width == LARGE_WIDTH && m->policy == MERGE_DURING_LOAD ? WIDTH_DURING_LOAD : width;
        m->chosen.at[m->chosen.count++] = at;
    }
    if (wasteful && wanted >= TIERS) return true;
    bool full = candidates > m->chosen.count && m->policy != MERGE_DURING_LOAD;
    return m->chosen.count > 1 && (candidates >= needed || full);
}

/* A vector search scans a good share of each small fragment, so tiers of eight would make it
 * several times slower. Such a table also merges a fragment with all the smaller ones as soon as
 * they have twice its rows, or a quarter of them once the writes have stopped. */
static bool gather_for_search(merge *m, const snapshot *s) {
    if (m->policy == MERGE_DURING_LOAD || !has_vector_index(s->catalog)) return false;
    for (uint32_t most = UINT32_MAX; gather(m, s, ANY_TIER, most);) {
        uint64_t rows = 0, size = 0, largest = 0;
        for (size_t i = 0; i < m->chosen.count; i++) {
            const view *v = &s->views.at[m->chosen.at[i]];
            rows += view_own_rows(v);
            size += view_bytes(v);
            largest = MAX(largest, view_own_rows(v));
        }
        if (size < SMALL_BYTES || !largest) return false;
        if (4 * (rows - largest) >= (m->policy == MERGE_WHEN_IDLE ? 1 : 8) * largest) return true;
        most = (uint32_t)largest - 1;
    }
    return false;
}

static upw_status choose(merge *m, const snapshot *s, bool *found, upw_error *err) {
    TRY(VEC_RESERVE(m->chosen, s->base_count, err));
    *found =
        m->policy == MERGE_EAGER ? gather(m, s, ANY_TIER, UINT32_MAX) : gather_for_search(m, s);
    for (size_t tier = 0; tier < TIERS && !*found; tier++) *found = gather(m, s, tier, UINT32_MAX);
    if (!*found) *found = gather(m, s, WASTEFUL, UINT32_MAX);
    return UPW_OK;
}

static upw_status copy_chosen(merge *m, const snapshot *s, upw_error *err) {
    row_origin *origins;
    TRY(NEW(origins, m->chosen.count, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < m->chosen.count && rc == UPW_OK; i++) {
        origins[i].from = s->views.at[m->chosen.at[i]];
        rc = rows_not_to_copy(&origins[i].from, &origins[i].dropped, err);
    }
    if (rc == UPW_OK)
        rc = new_fragments_copy(&m->copies, s->catalog, origins, m->chosen.count, err);
    for (size_t i = 0; i < m->chosen.count; i++) row_set_unref(origins[i].dropped);
    mem_free(origins);
    return rc;
}

/* ---- The commit ---- */

/* Deletes the scope's rows from a fragment that may have others. */
static upw_status delete_own_rows(base_edit *edit, uint32_t at, upw_error *err) {
    const view *v = &edit->snapshot->views.at[at];
    row_set *gone = NULL;
    upw_status rc = row_set_complement(v->outside, v->rows, &gone, err);
    if (rc == UPW_OK) rc = row_set_unite(&gone, v->deleted, v->rows, err);
    if (rc == UPW_OK) rc = base_edit_set_deleted(edit, at, gone, err);
    row_set_unref(gone);
    return rc;
}

/* Moving rows could change which copy of a key is the later. A merge does not begin while keys
 * repeat, and one that has begun deletes the earlier copies, as a compaction would. */
static upw_status delete_repeated_rows(base_edit *edit, upw_error *err) {
    for (uint32_t at = 0; at < edit->snapshot->base_count; at++) {
        const view *v = &edit->snapshot->views.at[at];
        if (!v->repeated || (edit->deleted && edit->deleted[at])) continue;
        row_set *gone;
        upw_status rc = rows_not_to_copy(v, &gone, err);
        if (rc == UPW_OK) rc = base_edit_set_deleted(edit, at, gone, err);
        row_set_unref(gone);
        TRY(rc);
    }
    return UPW_OK;
}

static upw_status describe_commit(merge *m, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    const new_fragment *copy = &m->copies.list.at[0];
    bool only_moves_rows = !snapshot_has_repeated_keys(s), any_left = false;
    for (size_t i = 0; i < copy->origins.count; i++) {
        const view *v = rebase_find_origin(s, &copy->origins.at[i]);
        if (!v) continue;
        any_left = true;
        only_moves_rows &= !is_shared(v);
        uint32_t at = (uint32_t)(v - s->views.at);
        TRY(view_own_rows(v) ? delete_own_rows(&tx->edit, at, err)
                             : base_edit_remove(&tx->edit, at, err));
    }
    tx->skip = !any_left; /* A rival has merged them all. */
    tx->edit.fragments = &m->copies;
    tx->change.kind = !only_moves_rows              ? CHANGE_UPDATE
                      : new_fragment_has_rows(copy) ? CHANGE_REWRITE
                                                    : CHANGE_DELETE;
    tx->change.keys_distinct = !is_scoped(m->res);
    if (m->reserved_id && manifest_fragment_id_is_free(s->catalog->manifest, m->reserved_id))
        tx->change.reserved_id = m->reserved_id;
    return delete_repeated_rows(&tx->edit, err);
}

/* A scope's merge does not record that the keys are distinct. So the order of its rows may later be
 * worked out from the commit (lance/row_order.h), which must be a plain move of all the live rows.
 */
static bool copy_is_still_wanted(const merge *m, const snapshot *s) {
    const new_fragment *copy = &m->copies.list.at[0];
    for (size_t i = 0; i < copy->origins.count; i++) {
        const view *v = rebase_find_origin(s, &copy->origins.at[i]);
        if (v && !may_rewrite(m, s->catalog->manifest, v)) return false;
    }
    return !is_scoped(m->res) || (!copy->deleted && !snapshot_has_repeated_keys(s));
}

static uint64_t chosen_bytes(const merge *m, const snapshot *s) {
    uint64_t size = 0;
    for (size_t i = 0; i < m->chosen.count; i++) size += view_bytes(&s->views.at[m->chosen.at[i]]);
    return size;
}

static upw_status plan_merge(merge *m, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    bool fits, found = false;
    if (m->is_reserving) m->reserved_id = 0; /* That attempt lost its race. */
    m->is_reserving = false;
    TRY(rebase_copies(&m->copies, tx, s, &fits, err));
    if (fits && copy_is_still_wanted(m, s)) return describe_commit(m, tx, err);

    new_fragments_clear(&m->copies, false);
    if (!snapshot_has_repeated_keys(s)) TRY(choose(m, s, &found, err));
    if ((tx->skip = !found)) return UPW_OK;
    tx->is_quick = chosen_bytes(m, s) < tx->committer->quick_merge_bytes;
    if ((m->is_reserving = !tx->is_quick && !m->reserved_id && !is_scoped(m->res))) {
        m->reserved_id = s->catalog->manifest->next_fragment_id;
        tx->change.kind = CHANGE_RESERVE_ID;
        return UPW_OK;
    }
    if (!tx->is_quick) transaction_unlock(tx);
    TRY(copy_chosen(m, s, err));
    return describe_commit(m, tx, err);
}

static upw_status commit_merge(committer *cm, merge *m, bool *merged, upw_error *err) {
    transaction tx = {cm, COMMIT_WITHOUT_MEMTABLES | COMMIT_IN_SCOPE | COMMIT_UPKEEP |
                              COMMIT_SHARES_WRITE_LOCK};
    upw_status rc = UPW_OK;
    m->is_reserving = false;
    while (transaction_next(&tx, &rc, err))
        rc = rebase_after_failure(&m->copies, plan_merge(m, &tx, err), err);
    *merged = m->copies.list.count > 0;
    new_fragments_clear(&m->copies, tx.may_be_published);
    return rc;
}

static upw_status merge_once(committer *cm, merge_policy policy, uint64_t below_id, bool *merged,
                             upw_error *err) {
    ASSERT(holds(&cm->merge_lock));
    merge m = {cm->res, policy, below_id, .copies = {cm->res}};
    upw_status rc = commit_merge(cm, &m, merged, err);
    if (rc == UPW_OK && m.is_reserving) rc = commit_merge(cm, &m, merged, err);
    mem_free(m.chosen.at);
    return rc;
}

/* Any two fragments gain from an eager merge, so beside a busy writer it would never end. It leaves
 * alone those that come after it began. */
static upw_status merge_all(committer *cm, merge_policy policy, upw_error *err) {
    snapshot *s;
    TRY(follower_latest(cm->follower, &s, err));
    uint64_t below_id = policy == MERGE_EAGER ? s->catalog->manifest->next_fragment_id : UINT64_MAX;
    snapshot_unref(s);
    for (bool merged = true; merged;) TRY(merge_once(cm, policy, below_id, &merged, err));
    return UPW_OK;
}

upw_status merge_fragments(committer *cm, merge_policy policy, upw_error *err) {
    TRY(checked_lock_interruptibly(&cm->merge_lock, err));
    upw_status rc = merge_all(cm, policy, err);
    checked_unlock(&cm->merge_lock);
    return rc;
}

static bool is_loading(const committer *cm, bool thorough) {
    return !thorough && steady_now(cm->res) - cm->shards->frozen_ns < LOADING_NS;
}

/* Planning looks at the store, which on S3 is paid for, so each version is planned for once. */
static atomic_uint_fast64_t *last_planned(committer *cm, bool loading) {
    return loading ? &cm->merged_version_during_load : &cm->merged_version;
}

bool merge_may_be_due(committer *cm, bool thorough) {
    catalog *c = current_catalog(cm->current);
    bool is_new = c->version != *last_planned(cm, is_loading(cm, thorough));
    catalog_unref(c);
    return is_new;
}

upw_status merge_due_fragments(committer *cm, bool thorough, upw_error *err) {
    for (bool merged = true; merged && !cm->res->closing;) {
        snapshot *s = current_get(cm->current);
        bool idle = s->catalog->has_spec && !snapshot_has_fresh_views(s);
        uint64_t version = s->catalog->version;
        snapshot_unref(s);
        bool loading = is_loading(cm, thorough);
        if (version == *last_planned(cm, loading)) break;
        merge_policy policy = loading ? MERGE_DURING_LOAD : idle ? MERGE_WHEN_IDLE : MERGE_USUAL;
        TRY(checked_lock_interruptibly(&cm->merge_lock, err));
        upw_status rc = merge_once(cm, policy, UINT64_MAX, &merged, err);
        checked_unlock(&cm->merge_lock);
        TRY(rc);
        if (!merged) *last_planned(cm, loading) = version;
    }
    return UPW_OK;
}
