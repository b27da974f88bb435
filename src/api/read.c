/* The public lookups and queries. */
#include "api/arguments.h"
#include "api/handles.h"
#include "api/options.h"
#include "lsm/table.h"
#include "query/cursor.h"
#include "query/lookup.h"
#include "query/one_row.h"

/* Takes the snapshot of those tiers, and replaces `*tiers` with what the handle makes of them. */
static upw_status snapshot_for_read(table *t, upw_tiers *tiers, snapshot **out, upw_error *err) {
    TRY(check_table(t, FOR_READING, err));
    TRY(check_choice(*tiers, UPW_TIERS_FRESH, "tiers", err));
    const upw_open_options *options = table_options(t);
    if (options->fresh_only && *tiers == UPW_TIERS_BASE)
        return FAIL(err, UPW_INVALID, "the base table cannot be read through a fresh_only handle");
    if (options->fresh_only) *tiers = UPW_TIERS_FRESH;
    if (options->version && *tiers == UPW_TIERS_AUTO) {
        catalog *c;
        TRY(table_catalog(t, &c, err));
        if (!c->has_spec) *tiers = UPW_TIERS_BASE;
        catalog_unref(c);
    }
    if (options->version && *tiers != UPW_TIERS_BASE)
        return FAIL(
            err, UPW_UNSUPPORTED,
            "time travel is not available on the LSM path, since only the base table has "
            "versions; read the base tier alone, with use_rte(false) (use_lsm, UPW_TIERS_BASE)");
    if (*tiers == UPW_TIERS_AUTO) return table_snapshot(t, out, err);

    upw_status rc = UPW_OK;
    snapshot *whole;
    TRY(table_snapshot(t, &whole, err));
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

/* ---- Lookups ---- */

typedef struct lookup {
    snapshot *snapshot;
    upw_tiers tiers;
    column_choice choice;
    row_refs rows;
} lookup;

/* Call lookup_end whatever the outcome. */
static upw_status lookup_begin(lookup *l, table *t, const upw_get_options *options,
                               upw_error *err) {
    upw_get_options o = {0};
    *l = (lookup){0};
    if (options) TRY(OPTIONS_READ(options, o, err));
    l->tiers = o.tiers;
    TRY(snapshot_for_read(t, &l->tiers, &l->snapshot, err));
    return column_choice_init(&l->choice, l->snapshot->catalog, o.select, o.select_count, err);
}

static upw_status lookup_gather(const lookup *l, upw_batch **out, upw_error *err) {
    array *rows;
    TRY(column_choice_gather(&l->choice, l->snapshot, &l->rows, &rows, err));
    return batch_wrap_shown(l->choice.schema, rows, out, err);
}

static void lookup_end(lookup *l) {
    mem_free(l->rows.at);
    column_choice_free(&l->choice);
    snapshot_unref(l->snapshot);
}

upw_status upw_get(upw_table *t, const upw_value *key, size_t count, const upw_get_options *options,
                   upw_batch **out, upw_key_state *state, upw_error *err) {
    REQUIRE(key, err);
    REQUIRE(out, err);
    upw_status rc;
    lookup l;
    found_row found;
    row_peek peek;
    array *row;
    CHECK(lookup_begin(&l, t, options, err));
    row_peek_init(&peek, l.choice.positions, l.choice.schema->root.child_count);
    CHECK(lookup_key(l.snapshot, key, count, &peek, &found, err));
    if (found.state == UPW_KEY_LIVE) {
        CHECK(row_fetch(&l.snapshot->views.at[found.view], found.row, &peek, &row, err));
        CHECK(batch_wrap_shown(l.choice.schema, row, out, err));
    } else {
        *out = NULL;
    }
    if (state) *state = found.state;
done:
    lookup_end(&l);
    return rc;
}

upw_status upw_get_many(upw_table *t, const upw_batch *keys_given, const upw_get_options *options,
                        upw_batch **out, upw_key_state *states, upw_error *err) {
    REQUIRE(keys_given, err);
    REQUIRE(out, err);
    upw_status rc;
    lookup l;
    CHECK(lookup_begin(&l, t, options, err));
    CHECK(
        lookup_keys(l.snapshot, &keys_given->schema->root, keys_given->rows, states, &l.rows, err));
    rc = lookup_gather(&l, out, err);
done:
    lookup_end(&l);
    return rc;
}

static upw_status take(table *t, bool by_id, const uint64_t *numbers, size_t count,
                       const upw_get_options *options, upw_batch **out, upw_error *err) {
    upw_status rc;
    lookup l;
    TRY(require_list(numbers, count, by_id ? "ids" : "offsets", err));
    CHECK(lookup_begin(&l, t, options, err));
    CHECK(require_base_tier(l.snapshot->catalog, l.tiers, by_id ? "take_row_ids" : "take_offsets",
                            err));
    CHECK((by_id ? lookup_row_ids : lookup_offsets)(l.snapshot, numbers, count, &l.rows, err));
    rc = lookup_gather(&l, out, err);
done:
    lookup_end(&l);
    return rc;
}

upw_status upw_take_row_ids(upw_table *t, const uint64_t *ids, size_t count,
                            const upw_get_options *options, upw_batch **out, upw_error *err) {
    REQUIRE(out, err);
    return take(t, true, ids, count, options, out, err);
}

upw_status upw_take_offsets(upw_table *t, const uint64_t *offsets, size_t count,
                            const upw_get_options *options, upw_batch **out, upw_error *err) {
    REQUIRE(out, err);
    return take(t, false, offsets, count, options, out, err);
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
static upw_status request_init(request *r, table *t, const upw_query *query, upw_error *err) {
    TRY(request_read(r, query, err));
    snapshot *s;
    TRY(snapshot_for_read(t, &r->query.tiers, &s, err));
    r->context = (query_context){s, table_env(t), table_options(t)->threads};
    if (!r->query.text || !r->text.inferred || r->query.near) return UPW_OK;
    upw_status rc = embeddings_check_plain_search(&s->catalog->embeddings, s->catalog->schema, err);
    if (rc != UPW_OK) snapshot_unref(s);
    return rc;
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

/* ---- Queries in parts ---- */

upw_status upw_text_statistics(upw_table *t, const upw_query *query, uint64_t **out, size_t *count,
                               upw_error *err) {
    REQUIRE(out, err);
    REQUIRE(count, err);
    request r;
    TRY(request_init(&r, t, query, err));
    const snapshot *s = r.context.snapshot;
    upw_status rc = r.query.text
                        ? search_statistics(s, r.query.text, r.context.threads, out, count, err)
                        : FAIL(err, UPW_INVALID, "only a text search has statistics");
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
