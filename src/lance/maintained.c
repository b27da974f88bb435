#include "lance/maintained.h"

#include "lance/publish.h"

enum { FIRST_LANCE_TO_MAINTAIN_ALL = 14, FIRST_LANCE_TO_SEARCH_UNINDEXED_ROWS = 15 };

static bool is_among(const char *const *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0) return true;
    return false;
}

static bool is_listed(const mem_wal_info *w, const char *name) {
    return is_among(w->maintained, w->maintained_count, name);
}

/* A spec that names no index and does not rule them out is from Upwell 0.1.0 or Lance 13, neither
 * of which could say "all". A writer without a memtable can maintain none. */
bool manifest_maintains_all(const manifest *m) {
    const mem_wal_info *w = m->mem_wal;
    if (!*w->dir_id && manifest_config(m, MAINTAINS_ALL_KEY)) return true;
    if (w->maintained_choice != MAINTAINS_UNSTATED) return w->maintained_choice == MAINTAINS_ALL;
    return !mem_wal_is_log_only(w) && !w->maintained_count;
}

static bool is_released(const manifest *m, const index_info *index) {
    uint64_t released;
    if (!index->is_vector || !is_decimal(manifest_config(m, RELEASED_KEY), &released)) return false;
    for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count); x++)
        if (strcmp(x->name, index->name) == 0 && x->built_from >= released) return false;
    return true;
}

static bool is_text(const index_info *index) {
    return strstr(index->type_url, "InvertedIndexDetails") != NULL;
}

bool index_is_maintained(const manifest *m, const index_info *index) {
    return m->mem_wal && (index->is_vector || is_text(index)) &&
           (manifest_maintains_all(m) || is_listed(m->mem_wal, index->name));
}

bool lance_skips_unindexed_rows(const manifest *m) {
    return m->lance_release < FIRST_LANCE_TO_SEARCH_UNINDEXED_ROWS;
}

/* Only Lance 15 and later can find the shards of a MemWAL that has a dir_id. */
bool index_is_strict(const manifest *m, const index_info *index) {
    if (!index->is_vector || !index_is_maintained(m, index) || *m->mem_wal->dir_id) return false;
    if (is_listed(m->mem_wal, index->name)) return true;
    if (!lance_skips_unindexed_rows(m)) return false;
    return !is_released(m, index) || (m->lance_release == FIRST_LANCE_TO_MAINTAIN_ALL &&
                                      m->mem_wal->maintained_choice == MAINTAINS_ALL);
}

bool index_can_be_listed(const manifest *m, const index_info *index) {
    const field *root = &m->schema->root;
    ptrdiff_t at = index->field_count == 1 ? field_child_with_id(root, index->field_ids[0]) : -1;
    if (at < 0) return false;
    const field *f = &root->children[at];
    if (index->is_vector) return f->type == TYPE_FIXED_LIST && f->children[0].type == TYPE_FLOAT32;
    return is_text(index) && (f->type == TYPE_STRING || f->type == TYPE_LARGE_STRING);
}

bool index_covers_table(const manifest *m, const char *name) {
    for (size_t i = 0; i < m->fragment_count; i++) {
        bool covered = false;
        for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count) && !covered;
             x++)
            covered = strcmp(x->name, name) == 0 && index_covers(x, m->fragments[i].id);
        if (!covered) return false;
    }
    return true;
}

static const index_catchup *catchup_of(const mem_wal_info *w, const char *name) {
    for (size_t i = 0; i < w->catchup_count; i++)
        if (strcmp(w->catchup[i].index, name) == 0) return &w->catchup[i];
    return NULL;
}

uint64_t index_caught_up_generation(const manifest *m, const char *name, lance_uuid shard) {
    const index_catchup *c = catchup_of(m->mem_wal, name);
    return c ? generation_of(c->shards, c->shard_count, shard) : 0;
}

uint64_t manifest_removable_generation(const manifest *m, lance_uuid shard) {
    uint64_t removable = manifest_compacted_generation(m, shard);
    for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count); x++) {
        if (!index_is_strict(m, x)) continue;
        uint64_t caught_up = index_caught_up_generation(m, x->name, shard);
        removable = MIN(removable, caught_up);
    }
    return removable;
}

retained_sstables shard_retained_sstables(const manifest *m, const shard_manifest *shard) {
    uint64_t after = manifest_removable_generation(m, shard->shard.id),
             through = manifest_compacted_generation(m, shard->shard.id);
    retained_sstables sum = {0};
    for (size_t i = 0; i < shard->sstables.count; i++) {
        const sstable_info *s = &shard->sstables.at[i];
        if (s->generation <= after || s->generation > through) continue;
        sum = (retained_sstables){sum.count + 1, sum.rows + s->rows, sum.bytes + s->memory_bytes};
    }
    return sum;
}

bool manifest_fragment_is_pinned(const manifest *m, uint64_t fragment_id) {
    /* Lance's compaction can leave an index naming the old fragments, with a separate table that
     * maps them to the new ones. We do not read that table, so any fragment may then be covered. */
    bool remapped = manifest_index(m, "__lance_frag_reuse") != NULL;
    for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count); x++)
        if (index_is_strict(m, x) && (remapped || index_covers(x, fragment_id))) return true;
    return false;
}

uint64_t index_required_catchup(const manifest *m, const index_info *index, uint64_t compacted,
                                uint64_t removed) {
    return index_is_strict(m, index) ? removed : MAX(compacted, removed);
}

/* ---- Updating the details ---- */

/* Whether Lance built the index over the whole table, and every generation that was compacted
 * meanwhile is still there. */
static bool lacks_only_kept_generations(const manifest *m, const index_info *index,
                                        const mem_wal_update *plan) {
    uint64_t raised;
    if (is_decimal(manifest_config(m, CATCHUP_RAISED_KEY), &raised) && index->built_from < raised)
        return false;
    for (const shard_generation *r = plan->removed; r < END_OF(plan->removed, plan->removed_count);
         r++)
        if (index_caught_up_generation(m, index->name, r->shard) < r->generation) return false;
    const index_catchup *c = catchup_of(m->mem_wal, index->name);
    for (size_t i = 0; c && i < c->shard_count; i++)
        if (c->shards[i].generation) return true;
    return false;
}

static bool should_join_list(const manifest *m, const index_info *index,
                             const mem_wal_update *plan) {
    if (!manifest_maintains_all(m) || *m->mem_wal->dir_id || !index_can_be_listed(m, index))
        return false;
    return !index->is_vector ||
           (index_is_strict(m, index) && !is_released(m, index) &&
            (index_covers_table(m, index->name) || lacks_only_kept_generations(m, index, plan)));
}

static bool lacks_catchup(const manifest *m, const index_info *index, const mem_wal_update *plan) {
    const mem_wal_info *w = m->mem_wal;
    for (const shard_generation *c = w->compacted; c < END_OF(w->compacted, w->compacted_count);
         c++)
        if (index_caught_up_generation(m, index->name, c->shard) <
            index_required_catchup(m, index, c->generation,
                                   generation_of(plan->removed, plan->removed_count, c->shard)))
            return true;
    return false;
}

upw_status mem_wal_plan_update(const manifest *m, mem_wal_update *plan, upw_error *err) {
    const mem_wal_info *w = m->mem_wal;
    plan->maintains_all = manifest_maintains_all(m);
    /* Lance 14 would take "all" to include a released index, and skip the rows outside it. */
    for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count); x++)
        plan->maintains_all &=
            *w->dir_id || m->lance_release != FIRST_LANCE_TO_MAINTAIN_ALL || !is_released(m, x);
    plan->needed = m->index_count && plan->maintains_all != (w->maintained_choice == MAINTAINS_ALL);
    plan->listed.count = plan->joining = 0;
    for (size_t i = 0; i < w->maintained_count; i++) {
        /* A name that we listed may be another kind of index by now, which Lance 13's writer
         * refuses. */
        const index_info *now = manifest_index(m, w->maintained[i]);
        if (!*w->dir_id && manifest_config(m, MAINTAINS_ALL_KEY) &&
            !(now && index_can_be_listed(m, now) && !is_released(m, now)))
            plan->needed = true;
        else
            TRY(VEC_PUSH(plan->listed, w->maintained[i], err));
    }
    for (const index_info *x = m->indexes; x < END_OF(m->indexes, m->index_count); x++) {
        plan->needed |= index_is_maintained(m, x) && lacks_catchup(m, x, plan);
        if (is_among(plan->listed.at, plan->listed.count, x->name) || !should_join_list(m, x, plan))
            continue;
        TRY(VEC_PUSH(plan->listed, x->name, err));
        plan->joining++;
    }
    for (const shard_generation *r = plan->removed; r < END_OF(plan->removed, plan->removed_count);
         r++)
        plan->needed |= manifest_compacted_generation(m, r->shard) < r->generation;
    return UPW_OK;
}
