/* The work that a table does by itself. Each job has a thread, started when it is first needed, so
 * a long merge delays neither a flush nor the log, and a compaction that fails on a full disk does
 * not keep clean-up from freeing it. A job that fails says so and is tried again. */
#include "base/interrupt.h"
#include "lsm/foreign_writes.h"
#include "lsm/gc.h"
#include "lsm/indexes.h"
#include "lsm/lending.h"
#include "lsm/state.h"

#define COLLECT_NS (20 * NS_PER_SECOND)
#define REMOTE_COLLECT_NS (120 * NS_PER_SECOND)
#define IDLE_COLLECT_NS (3600 * NS_PER_SECOND)
#define BUSY_NS (2 * NS_PER_SECOND)  /* A writer that fills memtables this fast is loading data. */
#define SHARE_NS (2 * NS_PER_SECOND) /* What closing may spend on compaction. */
#define FIRST_RETRY_NS (50 * NS_PER_MS)
#define LAST_RETRY_NS (10 * NS_PER_SECOND)

static bool still_open(void *context, size_t rows) {
    (void)rows;
    return !((table *)context)->closing;
}

build_control table_build_control(table *t) {
    return (build_control){t->options.threads, still_open, t};
}

static upw_status log_queued(table *t, bool parting, upw_error *err) {
    (void)parting, (void)err; /* A failure reaches the writes' tickets. */
    table_drain(t);
    return UPW_OK;
}

/* One that took a shard over gets its lock once the old writer lets go. */
static upw_status lock_taken_shards(table *t, upw_error *err) {
    shard *sh;
    for (size_t i = 0; t->options.takeover && (sh = table_shard(t, i)); i++) {
        if (sh->locked || !table_owns_shard(t, i)) continue;
        shard_enter(sh);
        bool acquired = false;
        upw_status rc = sh->epoch && !sh->locked
                            ? store_lock(t->store, shard_lock_name(sh->id), &acquired, err)
                            : UPW_OK;
        if (acquired) sh->locked = true;
        shard_leave(sh);
        TRY(rc);
    }
    return UPW_OK;
}

/* An idle writer too must learn of other tools' commits. Requests are paid for, so on a remote
 * store it looks only if one has committed before. */
static upw_status watch_other_tools(table *t, upw_error *err) {
    snapshot *s = table_current(t);
    bool looks =
        t->owned_shards && (s->catalog->manifest->foreign_version || !store_is_remote(t->store));
    snapshot_unref(s);
    if (looks) TRY(store_confirm(t->store, err));
    return looks ? table_catch_up_with_base(t, err) : UPW_OK;
}

static upw_status flush_due(table *t, bool parting, upw_error *err) {
    if (!parting) TRY(table_lend_shards(t, err));
    TRY(lock_taken_shards(t, err));
    TRY(table_freeze_due(t, parting, err));
    TRY(table_flush_frozen(t, err));
    TRY(watch_other_tools(t, err));
    return table_store_baseline(t, false, err);
}

void table_hold_indexer(table *t, bool hold) {
    if (hold)
        t->indexer_holds++;
    else
        t->indexer_holds--;
}

static upw_status index_rows(table *t, bool parting, upw_error *err) {
    build_control control = table_build_control(t);
    upw_status rc = UPW_OK;
    for (bool worked = true; worked && rc == UPW_OK && !t->closing;) {
        snapshot *s = table_current(t);
        worked = parting || !t->indexer_holds;
        if (worked) rc = indexes_step(s, parting, &control, &worked, err);
        snapshot_unref(s);
    }
    return rc;
}

upw_status table_finish_indexes(table *t, upw_error *err) {
    build_control control = table_build_control(t);
    snapshot *s;
    TRY(table_snapshot_latest(t, &s, err));
    upw_status rc = UPW_OK;
    for (bool worked = true; worked && rc == UPW_OK;)
        rc = indexes_step(s, true, &control, &worked, err);
    snapshot_unref(s);
    return rc;
}

static upw_status compact_due(table *t, bool parting, upw_error *err) {
    if (table_is_scoped(t)) return UPW_OK;
    TRY(table_tend_mem_wal(t, err));
    for (bool worked = true; worked && !t->closing;) {
        snapshot *s = table_current(t);
        bool due = compaction_is_due(t, s);
        bool resting = s->catalog->has_spec && s->views.count == s->base_count;
        uint64_t version = s->catalog->version;
        snapshot_unref(s);
        bool busy = !parting && t->env->steady_ns(t->env) - t->frozen_ns < BUSY_NS;
        /* Even a commit that finds nothing to do wakes this job, so it must not look twice. */
        atomic_uint_fast64_t *settled = busy ? &t->spared_version : &t->merged_version;
        worked = due;
        if (due) TRY(table_compact(t, err));
        merge_mood mood = busy ? MERGE_SPARING : resting ? MERGE_RESTING : MERGE_USUAL;
        if (due || version != *settled) TRY(table_merge_once(t, mood, &worked, err));
        if (!worked) *settled = version;
        worked |= due;
    }
    return UPW_OK;
}

/* Requests are paid for, so a remote table is left alone once a pass has come after all that its
 * last commit and flush made obsolete had expired. */
static int64_t collect_ns(table *t, int64_t now) {
    if (!store_is_remote(t->store)) return COLLECT_NS;
    snapshot *s = table_current(t);
    int64_t committed_ns = MAX(s->catalog->manifest->timestamp_ns, 0);
    snapshot_unref(s);
    if (time_is_ahead(committed_ns, t->env->wall_ns(t->env))) committed_ns = 0;
    int64_t idle_ns = MIN(t->env->wall_ns(t->env) - committed_ns, now - t->frozen_ns);
    bool settled =
        (idle_ns - (now - t->collected_ns)) / NS_PER_SECOND > t->options.retention_seconds;
    return settled ? IDLE_COLLECT_NS : REMOTE_COLLECT_NS;
}

static upw_status collect_due(table *t, bool parting, upw_error *err) {
    if (table_is_scoped(t)) return UPW_OK;
    int64_t now = t->env->steady_ns(t->env);
    if (!parting && now - t->collected_ns < collect_ns(t, now)) return UPW_OK;
    t->tended = true;
    gc_request due = table_gc_request(t);
    upw_status rc = table_gc(t, &due, err);
    if (rc != UPW_BUSY) TRY(rc);
    t->collected_ns = now;
    return UPW_OK;
}

static const struct {
    const char *name;
    /* `parting` asks for what would otherwise be put off, as the process may be about to end. */
    upw_status (*run)(table *t, bool parting, upw_error *err);
    int64_t tick_ns;
} jobs[JOB_COUNT] = {
    [JOB_LOG] = {"logging", log_queued, 60 * NS_PER_SECOND},
    [JOB_FLUSH] = {"flush", flush_due, NS_PER_SECOND},
    [JOB_INDEX] = {"indexing", index_rows, NS_PER_SECOND / 4},
    [JOB_COMPACT] = {"compaction", compact_due, NS_PER_SECOND},
    [JOB_COLLECT] = {"clean-up", collect_due, NS_PER_SECOND},
};

static void *work(void *context) {
    worker *w = context;
    table *t = w->table;
    job which = (job)(w - t->workers);
    int64_t retry_ns = 0;
    if (which == JOB_INDEX || which == JOB_COMPACT)
        thread_give_way(); /* No write waits for these. */
    mutex_lock(&t->worker_lock);
    while (!t->closing) {
        if (!w->wanted || retry_ns)
            condition_wait_ns(&w->woken, &t->worker_lock,
                              retry_ns ? retry_ns : jobs[which].tick_ns);
        if (t->closing) break;
        w->wanted = false;
        mutex_unlock(&t->worker_lock);
        upw_error problem;
        bool failed = jobs[which].run(t, false, &problem) != UPW_OK && !t->closing;
        if (failed) {
            error_prefix(&problem, "background %s failed", jobs[which].name);
            table_log(t, UPW_LOG_ERROR, "%s", problem.message);
        } else if (retry_ns && !t->closing) {
            table_log(t, UPW_LOG_INFO, "background %s works again", jobs[which].name);
        }
        retry_ns = failed ? MIN(MAX(retry_ns * 2, FIRST_RETRY_NS), LAST_RETRY_NS) : 0;
        mutex_lock(&t->worker_lock);
        if (failed)
            w->failure = problem;
        else
            w->failure.code = UPW_OK;
    }
    mutex_unlock(&t->worker_lock);
    return NULL;
}

void table_wake(table *t, job which) {
    if (t->options.manual_maintenance) return;
    worker *w = &t->workers[which];
    upw_error problem = {UPW_OK};
    mutex_lock(&t->worker_lock);
    if (!w->started && !t->closing) {
        w->table = t;
        condition_init(&w->woken);
        w->started = thread_start(&w->thread, work, w, &problem) == UPW_OK;
        w->failure = problem;
    }
    /* A failing job keeps to its own pace. */
    if (w->started && !w->wanted && w->failure.code == UPW_OK) condition_wake_one(&w->woken);
    w->wanted = true;
    mutex_unlock(&t->worker_lock);
}

void table_wake_upkeep(table *t) {
    table_wake(t, JOB_COMPACT);
    table_wake(t, JOB_COLLECT);
}

typedef struct share {
    env *env;
    int64_t end_ns;
    upw_interrupt callers;
} share;

static bool share_is_over(void *context) {
    const share *s = context;
    return s->env->steady_ns(s->env) >= s->end_ns ||
           (s->callers.requested && s->callers.requested(s->callers.context));
}

/* Nothing is lost if it fails, and the table may have been dropped or taken over by now. */
static void report_share(table *t, const char *what, upw_status rc, const upw_error *problem) {
    if (rc != UPW_OK && rc != UPW_CANCELLED)
        table_log(t, rc == UPW_NOT_FOUND || rc == UPW_FENCED ? UPW_LOG_INFO : UPW_LOG_WARNING,
                  "%s failed, and is left to the next writer: %s", what, problem->message);
}

static void share_job(table *t, job which, bool parting) {
    upw_error problem;
    report_share(t, jobs[which].name, jobs[which].run(t, parting, &problem), &problem);
}

/* Other tools see only flushed rows, and update only compacted ones. With this writer gone, nobody
 * might move its rows there for a long time. */
static void hand_over_rows(table *t) {
    if (!t->owned_shards || table_is_scoped(t)) return;
    snapshot *s = table_current(t);
    bool due = s->catalog->manifest->foreign_version && s->views.count > s->base_count;
    snapshot_unref(s);
    upw_error problem;
    upw_status rc = due ? table_flush(t, &problem) : UPW_OK;
    if (due && rc == UPW_OK) rc = table_compact(t, &problem);
    report_share(t, "the closing checkpoint", rc, &problem);
}

void table_do_share(table *t) {
    mutex_lock(&t->worker_lock);
    bool has_written = t->workers[JOB_COLLECT].started;
    mutex_unlock(&t->worker_lock);
    if (has_written) hand_over_rows(t);
    if (!has_written || t->tended) return;
    share s = {t->env, t->env->steady_ns(t->env) + SHARE_NS};
    s.callers = interrupt_swap((upw_interrupt){share_is_over, &s});
    share_job(t, JOB_FLUSH, false);
    share_job(t, JOB_COMPACT, false);
    interrupt_swap(s.callers);
    share_job(t, JOB_COLLECT, true);
}

void table_stop_workers(table *t) {
    mutex_lock(&t->worker_lock);
    t->closing = true;
    for (job j = 0; j < JOB_COUNT; j++)
        if (t->workers[j].started) condition_wake_one(&t->workers[j].woken);
    mutex_unlock(&t->worker_lock);
    for (job j = 0; j < JOB_COUNT; j++)
        if (t->workers[j].started) thread_join(t->workers[j].thread);
}

upw_status table_maintain(table *t, upw_error *err) {
    upw_status first = UPW_OK;
    for (job j = 0; j < JOB_COUNT && first != UPW_CANCELLED; j++) {
        if (t->options.read_only && j != JOB_INDEX) continue;
        upw_status rc = jobs[j].run(t, true, first == UPW_OK ? err : NULL);
        if (first == UPW_OK) first = rc;
    }
    return first;
}
