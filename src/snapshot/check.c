#include "snapshot/check.h"

#include "segment/key_index.h"
#include "snapshot/key_search.h"

#define REQUIRE_OF(view_at, condition, err)                                                        \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL(err, UPW_CORRUPT, "view %zu of the snapshot breaks the rule %s",           \
                        (size_t)(view_at), #condition);                                            \
    } while (0)

static bool set_is_intact(const row_set *set, uint32_t rows) {
    if (!set) return true;
    uint64_t count = 0;
    for (size_t w = 0; w < set->word_count; w++) {
        uint64_t word = row_set_word(set, w);
        if (word && w * 64 + 63 - (size_t)__builtin_clzll(word) >= rows) return false;
        count += (uint64_t)__builtin_popcountll(word);
    }
    return set->word_count >= bit_words(rows) && count == set->count;
}

static upw_status check_sets(const snapshot *s, size_t at, upw_error *err) {
    const view *v = &s->views.at[at];
    const row_set *subsets[] = {v->deleted, v->tombstones, v->outside, v->repeated};
    REQUIRE_OF(at, set_is_intact(v->dead, v->rows), err);
    for (size_t i = 0; i < COUNT_OF(subsets); i++) {
        REQUIRE_OF(at, set_is_intact(subsets[i], v->rows), err);
        REQUIRE_OF(at, row_set_contains(v->dead, subsets[i], v->rows), err);
    }
    REQUIRE_OF(at, (v->segment->kind == SEGMENT_BASE) == (at < s->base_count), err);
    REQUIRE_OF(at, at < s->base_count ? !v->tombstones : !v->outside && !v->repeated, err);
    REQUIRE_OF(at, view_schema(v)->root.child_count == catalog_column_count(s->catalog), err);
    return UPW_OK;
}

static upw_status check_order(const snapshot *s, const shard_view *sv, upw_error *err) {
    uint64_t compacted = manifest_compacted_generation(s->catalog->manifest, sv->id);
    for (uint32_t at = sv->views.first; at < sv->views.end; at++) {
        const view *v = &s->views.at[at];
        bool is_active = v->segment->kind == SEGMENT_MEMTABLE && !v->frozen;
        REQUIRE_OF(at, v->segment->number > compacted, err);
        REQUIRE_OF(at, !is_active || at + 1 == sv->views.end, err);
        REQUIRE_OF(at, !is_active || sv->unlogged_rows <= v->rows, err);
        if (at == sv->views.first) continue;
        REQUIRE_OF(at, v[-1].segment->number < v->segment->number, err);
        REQUIRE_OF(at, v[-1].segment->kind <= v->segment->kind, err);
    }
    return UPW_OK;
}

typedef struct kill_check {
    const snapshot *snapshot;
    view_range shard; /* Up to and including the view whose keys are looked for. */
    uint32_t first_row;
} kill_check;

static upw_status require_dead(void *context, key_row found, upw_error *err) {
    const kill_check *c = context;
    bool is_own_row = found.view + 1 == c->shard.end && found.row == c->first_row + found.key;
    REQUIRE_OF(found.view,
               is_own_row || row_set_has(c->snapshot->views.at[found.view].dead, found.row), err);
    return UPW_OK;
}

/* Each view is searched by itself, since a search of several stops at a key's newest row. */
static upw_status check_older_rows(void *context, const keys *k, uint32_t first_row,
                                   upw_error *err) {
    kill_check *c = context;
    const snapshot *s = c->snapshot;
    const view *own = &s->views.at[c->shard.end - 1];
    key_search search = {s, k, NULL, 0, require_dead, c};
    TRY(ALLOC(search.pending, k->count, err));
    c->first_row = first_row;
    upw_status rc = UPW_OK;
    for (uint32_t at = 0; at < c->shard.end && rc == UPW_OK; at++) {
        if (at >= s->base_count && at < c->shard.first) continue;
        search.pending_count = 0;
        for (uint32_t i = 0; i < k->count; i++)
            if (!row_set_has(own->deleted, first_row + i))
                search.pending[search.pending_count++] = i;
        rc = key_search_views(&search, (view_range){at, at + 1}, err);
    }
    mem_free(search.pending);
    return rc;
}

upw_status snapshot_check(const snapshot *s, upw_error *err) {
    for (size_t at = 0; at < s->views.count; at++) TRY(check_sets(s, at, err));
    uint32_t end = s->base_count;
    for (const shard_view *sv = s->shards.at; sv < END_OF(s->shards.at, s->shards.count); sv++) {
        REQUIRE_OF(
            end, sv->views.first == end && sv->views.end >= end && sv->views.end <= s->views.count,
            err);
        TRY(check_order(s, sv, err));
        for (; end < sv->views.end; end++)
            if (s->catalog->key_count)
                TRY(view_each_key(&s->views.at[end], s->catalog, check_older_rows,
                                  &(kill_check){s, {sv->views.first, end + 1}}, err));
    }
    REQUIRE_OF(end, end == s->views.count, err);
    return UPW_OK;
}
