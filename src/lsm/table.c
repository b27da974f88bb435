/* A table's life, and the handing over of one snapshot to the next. */
#include <stdarg.h>
#include <stdio.h>

#include "lance/fields.h"
#include "lsm/state.h"
#include "lsm/stray.h"

static atomic_uint forks;

static void count_fork(void) {
    atomic_fetch_add(&forks, 1);
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

store *table_store(const table *t) {
    return t->store;
}

env *table_env(const table *t) {
    return t->env;
}

memory_budget *table_budget(const table *t) {
    return t->budget;
}

const upw_open_options *table_options(const table *t) {
    return &t->options;
}

upw_status table_check_usable(const table *t, bool for_writing, upw_error *err) {
    if (UNLIKELY(t->forks != atomic_load_explicit(&forks, memory_order_relaxed)))
        return FAIL(err, UPW_CLOSED,
                    "this handle was opened before a fork; open the table again in this process");
    if (for_writing && t->options.read_only)
        return FAIL(err, UPW_INVALID, "this handle is read-only%s",
                    t->options.version ? ", because it reads an earlier version" : "");
    return UPW_OK;
}

void table_log(const table *t, upw_log_level level, const char *format, ...) {
    if (!t->options.log) return;
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    t->options.log(t->options.log_context, level, message);
}

upw_status table_plan(table *t, const catalog *c, const row_source *source, read_plan *out,
                      upw_error *err) {
    return read_plan_make(&t->history, c, source, out, err);
}

snapshot *table_current(table *t) {
    mutex_lock(&t->state_lock);
    snapshot *s = snapshot_ref(t->current);
    mutex_unlock(&t->state_lock);
    return s;
}

shard *table_shard(table *t, size_t position) {
    mutex_lock(&t->state_lock);
    shard *sh = position < t->shards.count ? t->shards.at[position] : NULL;
    mutex_unlock(&t->state_lock);
    return sh;
}

bool table_owns_shard(table *t, size_t position) {
    const shard *sh = table_shard(t, position);
    return sh && sh->epoch && !sh->must_reload;
}

/* With state_lock held. Gives each of the draft's new shards its writer's side, all or none. */
static upw_status add_writers(table *t, const snapshot *d, upw_error *err) {
    size_t before = t->shards.count;
    TRY(VEC_RESERVE(t->shards, d->shards.count - before, err));
    while (t->shards.count < d->shards.count) {
        shard *sh;
        if (NEW(sh, 1, err) != UPW_OK) {
            while (t->shards.count > before) mem_free(t->shards.at[--t->shards.count]);
            return UPW_NO_MEMORY;
        }
        sh->position = (uint32_t)t->shards.count;
        sh->id = d->shards.at[sh->position].id;
        mutex_init(&sh->lock);
        condition_init(&sh->gate_opened);
        condition_init(&sh->progressed);
        t->shards.at[t->shards.count++] = sh;
    }
    return UPW_OK;
}

static void take_stock(table *t, snapshot *s) {
    uint64_t active = 0, frozen = 0;
    bool has_fresh_tier = s->catalog->has_spec && !t->options.version;
    s->whole = !has_fresh_tier || s->shards_listed;
    s->all_written_here = has_fresh_tier && snapshot_routed_shards(s);
    s->unrouted_rows = false;
    for (size_t i = 0; i < s->shards.count; i++) {
        const shard_view *sv = &s->shards.at[i];
        s->whole &= !has_fresh_tier || sv->loaded;
        s->all_written_here &= sv->written_here || shard_is_retired(sv);
        s->unrouted_rows |= sv->unrouted && sv->views.first < sv->views.end;
        t->shards.at[i]->applying = sv->written_here;
        for (uint32_t at = sv->views.first; at < sv->views.end; at++) {
            const view *v = &s->views.at[at];
            if (v->frozen)
                frozen += view_bytes(v);
            else if (sv->written_here && v->segment->kind == SEGMENT_MEMTABLE)
                active += view_bytes(v);
        }
    }
    t->active_bytes = active;
    t->frozen_bytes = frozen;
    table_note_memtables(t);
}

static uint64_t foreign_version_of(const snapshot *s) {
    return s->catalog->manifest->foreign_version;
}

upw_status table_publish(table *t, snapshot *draft, upw_error *err) {
    mutex_lock(&t->state_lock);
    upw_status rc = add_writers(t, draft, err);
    snapshot *unused = rc == UPW_OK ? t->current : draft;
    if (rc == UPW_OK) {
        take_stock(t, draft);
        t->current = draft;
    }
    mutex_unlock(&t->state_lock);
    bool foreign =
        rc == UPW_OK && t->owned_shards && foreign_version_of(draft) != foreign_version_of(unused);
    snapshot_unref(unused);
    if (foreign) table_wake(t, JOB_FLUSH); /* To store the baseline. */
    if (rc == UPW_OK && t->current->catalog->indexes.count) table_wake(t, JOB_INDEX);
    return rc;
}

upw_status table_edit(table *t, draft_editor *edit, void *context, upw_error *err) {
    mutex_lock(&t->change_lock);
    memory_budget *outer = budget_enter(t->budget);
    snapshot *draft = NULL;
    upw_status rc = draft_copy(t->current, &draft, err);
    if (rc == UPW_OK) rc = edit(t, draft, context, err);
    if (rc == UPW_OK)
        rc = table_publish(t, draft, err);
    else
        snapshot_unref(draft);
    mutex_unlock(&t->change_lock);
    return budget_leave(outer, rc, err);
}

upw_status table_settle_options(upw_open_options *o, upw_error *err) {
    if ((unsigned)o->durability > UPW_DURABILITY_SYNC)
        return FAIL(err, UPW_INVALID, "%d is not a durability", o->durability);
    if (o->schema && !o->fresh_only)
        return FAIL(err, UPW_INVALID, "a schema can be given only with fresh_only");
    if (o->version && o->fresh_only)
        return FAIL(err, UPW_INVALID,
                    "an earlier version has no fresh tier; only the base table has history");
    o->read_only |= o->fresh_only || o->version;
    if (!o->threads) o->threads = thread_cores();
    if (!o->busy_timeout_ms) o->busy_timeout_ms = 5000;
    if (!o->retention_seconds) o->retention_seconds = 300;
    if (o->history_seconds < -1)
        return FAIL(err, UPW_INVALID, "history_seconds must be -1 or more");
    if (!o->history_seconds) o->history_seconds = INT64_C(7) * 24 * 3600;
    if (!o->memory_bytes) o->memory_bytes = DEFAULT_MEMORY_BYTES;
    return UPW_OK;
}

static upw_status catalog_from_caller(const upw_open_options *o, catalog **out, upw_error *err) {
    schema *s;
    TRY(schema_copy((const schema *)o->schema, &s, err));
    fields_assign_ids(&s->root, &(int32_t){0});
    upw_status rc = o->key_count ? schema_declare_key(s, o->key, o->key_count, err) : UPW_OK;
    if (rc == UPW_OK) rc = catalog_of_schema(s, out, err);
    schema_unref(s);
    return rc;
}

static upw_status first_catalog(table *t, catalog **out, upw_error *err) {
    if (t->options.schema) return catalog_from_caller(&t->options, out, err);
    manifest *m;
    TRY(t->options.version ? manifest_load(t->store, "", t->options.version, &m, err)
                           : manifest_load_latest(t->store, "", &m, err));
    upw_status rc = catalog_new(t->store, m, out, err);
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

static void warn_of_unknown_field(const table *t, const snapshot *s) {
    const manifest *m = s->catalog->manifest;
    upw_error problem;
    upw_status rc = m ? unknown_field_check(m->unknown, m->writer, &problem) : UPW_OK;
    for (size_t i = 0; i < s->shards.count && rc == UPW_OK; i++)
        rc = unknown_field_check(s->shards.at[i].unknown, NULL, &problem);
    if (rc != UPW_OK) table_log(t, UPW_LOG_WARNING, "%s", problem.message);
}

/* The first snapshot has no rows; refreshing it reads them as it would after any other change. */
static upw_status load(table *t, upw_error *err) {
    TRY(table_settle_options(&t->options, err));
    TRY(table_divide_memory(t, err));
    catalog *c;
    TRY(first_catalog(t, &c, err));
    t->options.schema = NULL;
    t->options.key = NULL;
    t->options.storage = NULL;
    upw_status rc = scope_init(t, c, err);
    if (rc == UPW_OK) rc = draft_new(c, &t->current, err);
    catalog_unref(c);
    TRY(rc);
    t->current->budget = budget_ref(t->budget);
    TRY(draft_map_shards(t->current, err));
    if (!t->current->catalog->manifest) TRY(find_lone_mem_wal(t->store, &t->current->mem_wal, err));
    TRY(table_heed_stray_rows(t, t->current->catalog, err));

    t->collected_ns = t->listed_ns = t->retired_ns = t->env->steady_ns(t->env);
    TRY(table_refresh(t, SCOPE_ALL, err));
    warn_of_unknown_field(t, t->current);
    return UPW_OK;
}

static void destroy(table *t) {
    for (size_t i = 0; i < t->shards.count; i++) {
        wal_encoder_free(&t->shards.at[i]->encoder);
        mem_free(t->shards.at[i]);
    }
    mem_free(t->shards.at);
    snapshot_unref(t->current);
    history_free(&t->history);
    page_cache_unref(t->cache);
    key_summary_free(&t->summary);
    budget_unref(t->budget);
    store_unref(t->store);
    mem_free(t);
}

static upw_status open_table(store *st, env *e, const upw_open_options *options, bool rescuing,
                             table **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    table *t;
    TRY(NEW(t, 1, err));
    t->store = store_ref(st);
    t->env = e;
    t->unsharded_id = shard_id_unsharded();
    t->options = *options;
    t->rescuing = rescuing;
    t->forks = atomic_load(&forks);
    history_init(&t->history, st);
    shared_lock_init(&t->write_gate);
    mutex *locks[] = {&t->commit_lock, &t->flush_lock,     &t->change_lock,    &t->state_lock,
                      &t->worker_lock, &t->exclusion_lock, &t->key_locks.lock, &t->gc_lock};
    for (size_t i = 0; i < COUNT_OF(locks); i++) mutex_init(locks[i]);
    condition_init(&t->key_locks.released);
    upw_status rc = load(t, err);
    if (rc == UPW_OK) {
        *out = t;
    } else {
        table_stop_workers(t);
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
    table_do_share(t);
    table_stop_workers(t);
    upw_status rc = table_close_writers(t, err);
    destroy(t);
    return rc;
}

void table_get_status(table *t, table_status *out) {
    *out = (table_status){.memory_bytes = budget_held_bytes(t->budget),
                          .spilled_bytes = budget_spilled_bytes(t->budget),
                          .compacting = t->compacting};
    mutex_lock(&t->worker_lock);
    for (job j = 0; j < JOB_COUNT; j++)
        if (t->workers[j].failure.code != UPW_OK) out->background_error = t->workers[j].failure;
    mutex_unlock(&t->worker_lock);
}
