#include "table/table.h"

#include "follow/bucket_scope.h"
#include "follow/opening.h"
#include "follow/stray.h"
#include "indexing/builds.h"
#include "lance/fields.h"
#include "snapshot/check.h"

static atomic_uint forks;

static void count_fork(void) {
    atomic_fetch_add(&forks, 1);
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

upw_status table_check_usable(const table *t, bool for_writing, upw_error *err) {
    if (UNLIKELY(t->forks != atomic_load_explicit(&forks, memory_order_relaxed)))
        return FAIL(err, UPW_CLOSED,
                    "this handle was opened before a fork; open the table again in this process");
    if (for_writing && t->res.options.read_only)
        return FAIL(err, UPW_INVALID, "this handle is read-only%s",
                    t->res.options.version ? ", because it reads an earlier version" : "");
    return UPW_OK;
}

/* ---- Opening ---- */

static upw_status catalog_from_caller(const upw_open_options *o, catalog **out, upw_error *err) {
    schema *s;
    TRY(schema_copy((const schema *)o->schema, &s, err));
    fields_assign_ids(&s->root, &(int32_t){0});
    upw_status rc = o->key_count ? schema_declare_key(s, o->key, o->key_count, err) : UPW_OK;
    if (rc == UPW_OK) rc = catalog_of_schema(s, out, err);
    schema_unref(s);
    return rc;
}

static upw_status first_catalog(resources *res, const catalog *known, catalog **out,
                                upw_error *err) {
    if ((*out = catalog_ref(known))) return UPW_OK;
    if (res->options.schema) return catalog_from_caller(&res->options, out, err);
    manifest *m;
    TRY(res->options.version ? manifest_load(res->store, "", res->options.version, &m, err)
                             : manifest_load_latest(res->store, "", &m, err));
    upw_status rc = catalog_new(res->store, m, out, err);
    manifest_unref(m);
    return rc;
}

/* For a folder without a base table, which would say which MemWAL is in use. */
static upw_status find_lone_mem_wal(store *st, mem_wal_directory *out, upw_error *err) {
    mem_wal_directories all;
    upw_status rc = mem_wals_list(st, &all, err);
    if (rc == UPW_OK && all.count > 1)
        rc = FAIL(err, UPW_INVALID,
                  "%s holds both %s and %s; open it without a schema, so that its base table can "
                  "tell which is in use",
                  st->uri, all.at[0].name, all.at[1].name);
    if (rc == UPW_OK && all.count) *out = all.at[0];
    mem_free(all.at);
    return rc;
}

static void warn_of_unknown_field(const resources *res, const snapshot *s) {
    const manifest *m = s->catalog->manifest;
    upw_error problem;
    upw_status rc = m ? unknown_field_check(m->unknown, m->writer, &problem) : UPW_OK;
    for (size_t i = 0; i < s->shards.count && rc == UPW_OK; i++)
        rc = unknown_field_check(s->shards.at[i].unknown, NULL, &problem);
    if (rc != UPW_OK) log_message(res, UPW_LOG_WARNING, "%s", problem.message);
}

/* The first snapshot has no rows. Refreshing it reads them, as it would after any other change. */
static upw_status start_snapshot(table *t, const catalog *known, upw_error *err) {
    resources *res = &t->res;
    catalog *c;
    TRY(first_catalog(res, known, &c, err));
    res->options.schema = NULL; /* These were the caller's. */
    res->options.key = NULL;
    res->options.storage = NULL;
    upw_status rc = scope_init(res, c, err);
    if (rc == UPW_OK) rc = current_init(&t->current, res, c, err);
    catalog_unref(c);
    TRY(rc);
    snapshot *s = t->current.snapshot;
    return s->catalog->manifest ? UPW_OK : find_lone_mem_wal(res->store, &s->mem_wal, err);
}

static upw_status load(table *t, bool rescuing, first_reads *o, upw_error *err) {
    if (opening_is_useful(&t->res)) TRY(opening_read(&t->res, o, err));
    TRY(start_snapshot(t, o->catalog, err));
    t->indexer = (indexer){&t->res, &t->current};
    follower_init(&t->follower, &t->res, &t->current, rescuing);
    shards_init(&t->shards, &t->follower, &t->indexer);
    committer_init(&t->committer, &t->shards);
    collector_init(&t->collector, &t->committer);
    background_init(&t->background, &t->collector);
    mutex_init(&t->reported.lock);

    TRY(stray_rows_check(&t->follower, t->current.snapshot->catalog, err));
    TRY(o->catalog ? follower_open(&t->follower, o, err)
                   : follower_refresh(&t->follower, FOLLOW_ALL, err));
    snapshot *s = current_get(&t->current);
    warn_of_unknown_field(&t->res, s);
    snapshot_unref(s);
    return UPW_OK;
}

static void destroy(table *t) {
    shards_free(&t->shards);
    current_free(&t->current);
    resources_free(&t->res);
    mem_free(t);
}

static upw_status open_table(store *st, env *e, const upw_open_options *options, bool rescuing,
                             table **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    table *t;
    TRY(NEW(t, 1, err));
    t->forks = atomic_load(&forks);
    upw_status rc = resources_init(&t->res, st, e, options, err);
    first_reads first = {0};
    if (rc == UPW_OK) rc = load(t, rescuing, &first, err);
    opening_free(&first);
    if (rc == UPW_OK) {
        *out = t;
    } else {
        background_stop(&t->background);
        destroy(t);
    }
    return rc;
}

upw_status table_open(store *st, env *e, const upw_open_options *options, table **out,
                      upw_error *err) {
    return open_table(st, e, options, false, out, err);
}

upw_status table_open_to_rescue(store *st, env *e, const upw_open_options *options, table **out,
                                upw_error *err) {
    return open_table(st, e, options, true, out, err);
}

upw_status table_close(table *t, upw_error *err) {
    /* In a forked child its locks may be held by threads that do not exist, so it is left alone. */
    TRY(table_check_usable(t, false, err));
    background_finish_due(&t->background);
    background_stop(&t->background);
    upw_status rc = shards_close_writers(&t->shards, err);
    destroy(t);
    return rc;
}

/* ---- Looking inside ---- */

upw_status table_snapshot_of(table *t, shard_choice shards, snapshot **out, upw_error *err) {
    for (;;) {
        TRY(follower_for_read(&t->follower, shards, out, err));
        if (LIKELY(!(*out)->hidden_rows)) return UPW_OK;
        snapshot_unref(*out);
        shards_drain(&t->shards);                         /* Rule Q4 of shard/group_commit.h. */
        t->res.env->sleep_ns(t->res.env, NS_PER_MS / 10); /* One may have yet to join its queue. */
    }
}

typedef struct warmed_read {
    table *table;
    shard_choice shards;
    read_warmer *warm;
    const void *context;
    snapshot *fresh;
} warmed_read;

static upw_status look_or_warm(void *context, size_t index, unsigned thread, upw_error *err) {
    (void)thread;
    warmed_read *r = context;
    snapshot *s;
    if (!index) {
        TRY(table_snapshot_of(r->table, r->shards, &s, err));
        r->fresh = s;
        return UPW_OK;
    }
    s = current_get(&r->table->current);
    upw_status rc = s->fully_loaded ? r->warm(r->context, s, err) : UPW_OK;
    snapshot_unref(s);
    return rc == UPW_IO ? rc : UPW_OK;
}

upw_status table_snapshot_warming(table *t, shard_choice shards, read_warmer *warm,
                                  const void *context, snapshot **out, upw_error *err) {
    if (!store_is_remote(t->res.store) || t->res.keeps_to_callers_threads || t->res.options.version)
        return table_snapshot_of(t, shards, out, err);
    *out = follower_if_fresh(&t->follower);
    if (*out && !(*out)->hidden_rows) return UPW_OK;
    snapshot_unref(*out);
    warmed_read r = {t, shards, warm, context};
    upw_status rc = parallel_for(2, 2, look_or_warm, &r, err);
    if (rc == UPW_OK)
        *out = r.fresh;
    else
        snapshot_unref(r.fresh);
    return rc;
}

void table_get_status(table *t, table_status *out) {
    *out = (table_status){.memory_bytes = budget_held_bytes(t->res.memory.budget),
                          .spilled_bytes = budget_spilled_bytes(t->res.memory.budget),
                          .compacting = t->committer.compacting};
    out->background_error.code = background_failure(&t->background, &out->background_error);
}

upw_status table_check(table *t, upw_error *err) {
    snapshot *s;
    TRY(table_snapshot(t, &s, err));
    upw_status rc = snapshot_check(s, err);
    if (rc == UPW_OK) rc = indexes_check(s, err);
    snapshot_unref(s);
    return rc;
}
