/* The public lookups and queries. */
#include "api/arguments.h"
#include "api/handles.h"
#include "api/options.h"
#include "query/cursor.h"
#include "query/lookup.h"
#include "query/one_row.h"
#include "query/warm_up.h"
#include "table/table.h"

/* What a read will begin with. Zeroed says nothing. */
typedef struct read_hint {
    read_warmer *warm;
    const void *context;
    const one_key *key; /* For a lookup, only the shard of its key need be up to date. */
} read_hint;

static upw_status whole_snapshot(table *t, read_hint hint, snapshot **out, upw_error *err) {
    if (!hint.warm) return table_snapshot(t, out, err);
    if (!hint.key)
        return table_snapshot_warming(t, (shard_choice){0}, hint.warm, hint.context, out, err);
    snapshot *s = *out = follower_if_fresh(&t->follower);
    if (LIKELY(s && !s->hidden_rows)) return UPW_OK;
    if (!s) s = current_get(&t->current);
    lance_uuid id;
    bool is_routed = lookup_key_shard(s, hint.key->values, hint.key->count, &id);
    snapshot_unref(s);
    return table_snapshot_warming(t, is_routed ? (shard_choice){&id, 1} : (shard_choice){0},
                                  hint.warm, hint.context, out, err);
}

/* Takes the snapshot of those tiers, and replaces `*tiers` with what the handle makes of them. */
static upw_status snapshot_for_read(table *t, read_hint hint, upw_tiers *tiers, snapshot **out,
                                    upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    TRY(check_choice(*tiers, UPW_TIERS_FRESH, "tiers", err));
    const upw_open_options *options = table_options(t);
    if (options->fresh_only && *tiers == UPW_TIERS_BASE)
        return FAIL(err, UPW_INVALID, "the base table cannot be read through a fresh_only handle");
    if (options->fresh_only) *tiers = UPW_TIERS_FRESH;
    if (options->version && *tiers == UPW_TIERS_AUTO) *tiers = UPW_TIERS_BASE;
    if (options->version && *tiers != UPW_TIERS_BASE)
        return FAIL(err, UPW_UNSUPPORTED,
                    "time travel is not available on the LSM path, since only the base table has "
                    "versions; leave use_rte (use_lsm, tiers) unset");
    if (*tiers == UPW_TIERS_AUTO) return whole_snapshot(t, hint, out, err);

    upw_status rc = UPW_OK;
    snapshot *whole;
    TRY(whole_snapshot(t, hint, &whole, err));
    if (*tiers != UPW_TIERS_LSM)
        rc = snapshot_of_tiers(whole, *tiers, out, err);
    else if (whole->catalog->has_spec)
        *out = snapshot_ref(whole);
    else
        rc = FAIL(err, UPW_INVALID,
                  "use_lsm(true) needs an LSM write spec, and the table has none; set one, or "
                  "leave use_lsm unset");
    snapshot_unref(whole);
    return rc;
}

/* ---- One key ---- */

/* It looks only at the files that it read: a lookup must not take longer for each one more. */
static upw_status get_row(table *t, const snapshot *s, const column_choice *choice,
                          const upw_value *key, size_t count, found_row *found, array **row,
                          upw_error *err) {
    mapping_set *mappings = table_store(t)->mappings;
    row_peek peek;
    TRY(mappings_check(mappings, err));
    row_peek_init(&peek, choice->positions, choice->schema->root.child_count);
    upw_status rc = lookup_key(s, key, count, &peek, found, err);
    if (rc == UPW_OK && found->state == UPW_KEY_LIVE) {
        const view *v = &s->views.at[found->view];
        rc = row_fetch(v, found->row, &peek, row, err);
        if (v->segment->data) fragment_recheck(v->segment->data);
    }
    TRY(rc == UPW_OK ? mappings_check(mappings, err) : mappings_recheck(mappings, err));
    return rc;
}

upw_status upw_get(upw_table *t, const upw_value *key, size_t count, const upw_get_options *options,
                   upw_batch **out, upw_key_state *state, upw_error *err) {
    REQUIRE(key, err);
    REQUIRE(out, err);
    upw_get_options o = {0};
    snapshot *s;
    if (options) TRY(OPTIONS_READ(options, o, err));
    one_key wanted = {key, count, o.select, o.select_count};
    TRY(snapshot_for_read(t, (read_hint){warm_key, &wanted, &wanted}, &o.tiers, &s, err));
    column_choice choice;
    found_row found;
    array *row = NULL;
    upw_status rc = column_choice_init(&choice, s->catalog, o.select, o.select_count, err);
    if (rc == UPW_OK) rc = get_row(t, s, &choice, key, count, &found, &row, err);
    if (rc != UPW_OK)
        array_unref(row);
    else if (row)
        rc = batch_wrap_shown(choice.schema, row, out, err);
    else
        *out = NULL;
    if (rc == UPW_OK && state) *state = found.state;
    column_choice_free(&choice);
    snapshot_unref(s);
    return rc;
}

/* ---- Queries ---- */

/* A caller's query in this release's structs. */
typedef struct request {
    upw_query query;
    upw_vector_search near;
    upw_text_search text;
    query_context context;
} request;

static upw_status request_read(request *r, const upw_query *query, upw_error *err) {
    TRY(OPTIONS_READ(query, r->query, err));
    const upw_vector_search *near = r->query.near;
    const upw_text_search *text = r->query.text;
    if (near) TRY(OPTIONS_READ(near, r->near, err));
    if (text) TRY(OPTIONS_READ(text, r->text, err));
    r->query.near = near ? &r->near : NULL;
    r->query.text = text ? &r->text : NULL;
    return UPW_OK;
}

/* On success the caller releases the context's snapshot. */
static upw_status request_begin(request *r, table *t, read_hint hint, upw_error *err) {
    if (r->query.near || r->query.text) {
        indexer_note_search(&t->indexer);
        hint = (read_hint){warm_search, &r->query};
    }
    snapshot *s;
    TRY(snapshot_for_read(t, hint, &r->query.tiers, &s, err));
    r->context = (query_context){s, table_env(t), table_options(t)->threads,
                                 .mappings = table_store(t)->mappings};
    if (!r->query.text || !r->text.inferred || r->query.near) return UPW_OK;
    upw_status rc = embeddings_check_plain_search(&s->catalog->embeddings, s->catalog->schema, err);
    if (rc != UPW_OK) snapshot_unref(s);
    return rc;
}

static upw_status request_init(request *r, table *t, const upw_query *query, upw_error *err) {
    TRY(request_read(r, query, err));
    return request_begin(r, t, (read_hint){0}, err);
}

upw_status upw_run(upw_table *t, const upw_query *query, upw_cursor **out, upw_error *err) {
    REQUIRE(out, err);
    request r;
    TRY(request_init(&r, t, query, err));
    upw_status rc = query_run(&r.context, &r.query, out, err);
    snapshot_unref(r.context.snapshot);
    return rc;
}

upw_status upw_count(upw_table *t, const upw_query *query, uint64_t *out, upw_error *err) {
    REQUIRE(out, err);
    request r;
    TRY(request_init(&r, t, query, err));
    upw_status rc = query_count(&r.context, &r.query, out, err);
    snapshot_unref(r.context.snapshot);
    return rc;
}

upw_status upw_explain(upw_table *t, const upw_query *query, char **json, upw_error *err) {
    REQUIRE(json, err);
    request r;
    TRY(request_init(&r, t, query, err));
    upw_status rc = query_explain(&r.context, &r.query, json, err);
    snapshot_unref(r.context.snapshot);
    return rc;
}

/* ---- Many keys, row ids or offsets ---- */

typedef struct lookup {
    enum { BY_KEY, BY_ROW_ID, BY_OFFSET } by;
    key_batch keys;
    upw_key_state *states;
    const uint64_t *numbers;
    size_t count;
} lookup;

static lookup lookup_of_keys(const upw_batch *given, upw_key_state *states) {
    return (lookup){BY_KEY, {&given->schema->root, given->rows}, states};
}

static upw_status find_rows(const request *r, const lookup *l, row_refs *out, upw_error *err) {
    const snapshot *s = r->context.snapshot;
    if (r->query.where || r->query.near || r->query.text)
        return FAIL(err, UPW_INVALID, "a lookup takes no filter and no search");
    TRY(mappings_check(r->context.mappings, err));
    if (l->by == BY_KEY) return lookup_keys(s, &l->keys, l->states, out, err);
    bool by_id = l->by == BY_ROW_ID;
    TRY(require_list(l->numbers, l->count, by_id ? "ids" : "offsets", err));
    TRY(require_base_tier(s->catalog, r->query.tiers, by_id ? "take_row_ids" : "take_offsets",
                          err));
    return (by_id ? lookup_row_ids : lookup_offsets)(s, l->numbers, l->count, out, err);
}

static upw_status run_lookup(table *t, lookup l, const upw_query *query, upw_cursor **out,
                             upw_error *err) {
    request r;
    TRY(request_read(&r, query, err));
    l.keys.query = &r.query;
    TRY(request_begin(&r, t, (read_hint){l.by == BY_KEY ? warm_keys : NULL, &l.keys}, err));
    row_refs rows = {0};
    r.context.found = &rows;
    r.context.found_by_offset = l.by == BY_OFFSET;
    upw_status rc = find_rows(&r, &l, &rows, err);
    if (rc == UPW_OK)
        rc = query_run(&r.context, &r.query, out, err);
    else if (mappings_recheck(r.context.mappings, err) != UPW_OK)
        rc = UPW_CORRUPT;
    mem_free(rows.at);
    snapshot_unref(r.context.snapshot);
    return rc;
}

upw_status upw_run_keys(upw_table *t, const upw_batch *keys_given, const upw_query *query,
                        upw_cursor **out, upw_key_state *states, upw_error *err) {
    REQUIRE(keys_given, err);
    REQUIRE(out, err);
    return run_lookup(t, lookup_of_keys(keys_given, states), query, out, err);
}

upw_status upw_run_row_ids(upw_table *t, const uint64_t *ids, size_t count, const upw_query *query,
                           upw_cursor **out, upw_error *err) {
    REQUIRE(out, err);
    return run_lookup(t, (lookup){BY_ROW_ID, .numbers = ids, .count = count}, query, out, err);
}

upw_status upw_run_offsets(upw_table *t, const uint64_t *offsets, size_t count,
                           const upw_query *query, upw_cursor **out, upw_error *err) {
    REQUIRE(out, err);
    return run_lookup(t, (lookup){BY_OFFSET, .numbers = offsets, .count = count}, query, out, err);
}

static upw_status collect_lookup(table *t, lookup l, const upw_get_options *options,
                                 upw_batch **out, upw_error *err) {
    upw_get_options o;
    upw_cursor *cursor;
    TRY(OPTIONS_READ(options, o, err));
    upw_query query = {sizeof query, o.tiers, .select = o.select, .select_count = o.select_count,
                       .batch_rows = UPW_MAX_BATCH_ROWS};
    TRY(run_lookup(t, l, &query, &cursor, err));
    upw_status rc = upw_cursor_collect(cursor, out, err);
    upw_cursor_free(cursor);
    return rc;
}

upw_status upw_get_many(upw_table *t, const upw_batch *keys_given, const upw_get_options *options,
                        upw_batch **out, upw_key_state *states, upw_error *err) {
    REQUIRE(keys_given, err);
    REQUIRE(out, err);
    return collect_lookup(t, lookup_of_keys(keys_given, states), options, out, err);
}

upw_status upw_take_row_ids(upw_table *t, const uint64_t *ids, size_t count,
                            const upw_get_options *options, upw_batch **out, upw_error *err) {
    REQUIRE(out, err);
    return collect_lookup(t, (lookup){BY_ROW_ID, .numbers = ids, .count = count}, options, out,
                          err);
}

upw_status upw_take_offsets(upw_table *t, const uint64_t *offsets, size_t count,
                            const upw_get_options *options, upw_batch **out, upw_error *err) {
    REQUIRE(out, err);
    return collect_lookup(t, (lookup){BY_OFFSET, .numbers = offsets, .count = count}, options, out,
                          err);
}

/* ---- Queries in parts ---- */

upw_status upw_text_statistics(upw_table *t, const upw_query *query, uint64_t **out, size_t *count,
                               upw_error *err) {
    REQUIRE(out, err);
    REQUIRE(count, err);
    request r;
    TRY(request_init(&r, t, query, err));
    const snapshot *s = r.context.snapshot;
    uint64_t *counts = NULL;
    upw_status rc = r.query.text ? mappings_recheck(r.context.mappings, err)
                                 : FAIL(err, UPW_INVALID, "only a text search has statistics");
    if (rc == UPW_OK)
        rc = search_statistics(s, r.query.text, r.context.threads, &counts, count, err);
    if (mappings_recheck(r.context.mappings, err) != UPW_OK) rc = UPW_CORRUPT;
    if (rc == UPW_OK)
        *out = counts;
    else
        mem_free(counts);
    snapshot_unref(s);
    return rc;
}

upw_status upw_run_part(upw_table *t, const upw_query *query, const uint64_t *statistics,
                        size_t count, upw_cursor **out, upw_error *err) {
    REQUIRE(out, err);
    TRY(require_list(statistics, count, "statistics", err));
    request r;
    TRY(request_init(&r, t, query, err));
    r.context.for_part = &(shared_statistics){statistics, count};
    upw_status rc = query_run(&r.context, &r.query, out, err);
    snapshot_unref(r.context.snapshot);
    return rc;
}

upw_status upw_combine_parts(const upw_query *query, const upw_batch *const *batches, size_t count,
                             upw_cursor **out, upw_error *err) {
    REQUIRE(batches, err);
    REQUIRE(out, err);
    if (!count) return FAIL(err, UPW_INVALID, "there is no part to combine");
    request r;
    TRY(request_read(&r, query, err));
    if (r.query.near && r.query.near->vector_count > INT32_MAX)
        return FAIL(err, UPW_LIMIT, "a search takes at most %d vectors", INT32_MAX);
    if (!r.query.postfilter || !(r.query.near || r.query.text)) { /* The parts have applied it. */
        r.query.where = NULL;
        r.query.parameter_count = 0;
    }
    upw_status rc;
    gathered_parts parts = {0};
    for (size_t i = 0; i < count; i++)
        CHECK(batches[i] ? parts_add(&parts, &r.query, batches[i]->schema, batches[i]->rows, err)
                         : FAIL(err, UPW_INVALID, "batch %zu is NULL", i));
    CHECK(parts_finish(&parts, err));
    r.context = (query_context){parts.snapshot, env_system(), .parts = &parts};
    rc = query_run(&r.context, &r.query, out, err);
done:
    parts_free(&parts);
    return rc;
}
