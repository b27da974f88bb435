#include "table/background.h"

#include "base/interrupt.h"
#include "commit/compact.h"
#include "commit/fragment_merge.h"
#include "commit/mem_wal_details.h"
#include "follow/baseline.h"
#include "shard/claim.h"
#include "shard/flush.h"
#include "shard/generation.h"

#define CLOSING_WORK_NS (2 * NS_PER_SECOND) /* What closing may spend on compaction. */
#define FOLLOWING_NS (10 * NS_PER_MS)
#define FIRST_RETRY_NS (50 * NS_PER_MS)
#define LAST_RETRY_NS (10 * NS_PER_SECOND)

/* ---- The jobs ---- */

static upw_status log_queued(background *b, bool thorough, upw_error *err) {
    (void)thorough, (void)err; /* A failure reaches the writes' tickets. */
    shards_drain(b->shards);
    return UPW_OK;
}

/* An idle writer too must learn of other tools' commits. Requests are paid for, so on a remote
 * store it looks only if one has committed before. */
static upw_status watch_other_tools(follower *f, upw_error *err) {
    catalog *c = current_catalog(f->current);
    bool looks = f->current->claimed_shards &&
                 (c->manifest->foreign_version || !store_is_remote(f->res->store));
    catalog_unref(c);
    if (!looks) return UPW_OK;
    TRY(store_confirm(f->res->store, err));
    return follower_catch_up_with_base(f, err);
}

static upw_status flush_due(background *b, bool thorough, upw_error *err) {
    shard_set *set = b->shards;
    TRY(shards_lock_after_takeover(set, err));
    TRY(shards_freeze_due(set, thorough, err));
    TRY(shards_flush_frozen(set, err));
    shards_trim_due(set);
    TRY(watch_other_tools(set->follower, err));
    return baseline_store_if_due(set->follower, false, err);
}

/* With a board, looking for other processes' writes costs next to nothing. It reads them as a
 * search would just now, and leaves any failure for that search to report. */
static upw_status index_due(background *b, bool thorough, upw_error *err) {
    snapshot *s;
    if (b->res->store->board && !b->res->options.read_consistency_ms &&
        indexer_is_in_demand(b->shards->indexer) &&
        follower_for_read(b->shards->follower, (shard_choice){0}, &s, NULL) == UPW_OK)
        snapshot_unref(s);
    return indexer_run(b->shards->indexer, thorough, err);
}

/* Maintenance is left to any other process that is at it, or that has the table to itself. A ticket
 * costs requests, so without a board that is asked only once other writers have been seen. */
static upw_status may_begin(background *b, turn *t, bool *out, upw_error *err) {
    turn table_turn = turn_of(&b->shards->turns, TURN_TABLE, NULL);
    bool has_board = b->res->store->board != NULL;
    *out = !has_board && !b->shards->follower->has_peers;
    if (*out || (has_board && turn_is_wanted(&table_turn))) return UPW_OK;
    TRY(turn_take(t, TURN_IF_FREE, err));
    *out = t->is_held;
    return UPW_OK;
}

static bool is_compaction_due(const background *b) {
    snapshot *s = current_get(b->committer->current);
    bool due = !b->res->closing && compaction_is_due(b->res, s);
    snapshot_unref(s);
    return due;
}

static upw_status compact_due(background *b, bool thorough, upw_error *err) {
    if (is_scoped(b->res)) return UPW_OK;
    TRY(mem_wal_details_update(b->committer, err));
    if (!is_compaction_due(b)) return UPW_OK;
    turn t = turn_of(&b->shards->turns, TURN_COMPACT, NULL);
    bool begins = thorough;
    upw_status rc = begins ? UPW_OK : may_begin(b, &t, &begins, err);
    while (rc == UPW_OK && begins && is_compaction_due(b)) rc = compact(b->committer, err);
    turn_release(&t);
    return rc;
}

static upw_status merge_due(background *b, bool thorough, upw_error *err) {
    if (is_scoped(b->res) || !merge_may_be_due(b->committer, thorough)) return UPW_OK;
    turn t = turn_of(&b->shards->turns, TURN_MERGE, NULL);
    bool begins = thorough;
    upw_status rc = begins ? UPW_OK : may_begin(b, &t, &begins, err);
    if (rc == UPW_OK && begins) rc = merge_due_fragments(b->committer, thorough, err);
    turn_release(&t);
    return rc;
}

static upw_status collect_due(background *b, bool thorough, upw_error *err) {
    if (is_scoped(b->res) || (!thorough && !gc_is_due(b->collector))) return UPW_OK;
    turn t = turn_of(&b->shards->turns, TURN_CLEAN_UP, NULL);
    bool begins = thorough;
    upw_status rc = begins ? UPW_OK : may_begin(b, &t, &begins, err);
    if (rc == UPW_OK) rc = gc_collect_as_usual(b->collector, !begins, err);
    turn_release(&t);
    return rc;
}

static const struct {
    const char *name;
    /* `thorough` asks for what would otherwise be put off, as upw_maintain does. */
    upw_status (*run)(background *b, bool thorough, upw_error *err);
    int64_t interval_ns; /* It runs this often even if nothing wakes it. */
    bool is_long;        /* It computes at low priority, and stops when the table closes. */
} job_kinds[JOB_COUNT] = {
    [JOB_LOG] = {"logging", log_queued, 60 * NS_PER_SECOND},
    [JOB_FLUSH] = {"flush", flush_due, NS_PER_SECOND},
    [JOB_INDEX] = {"indexing", index_due, NS_PER_SECOND / 4, true},
    [JOB_COMPACT] = {"compaction", compact_due, NS_PER_SECOND, true},
    [JOB_MERGE] = {"merge", merge_due, NS_PER_SECOND, true},
    [JOB_COLLECT] = {"clean-up", collect_due, NS_PER_SECOND},
};

_Static_assert((int)JOB_COUNT < (int)POOL_JOB_KINDS,
               "the pool has a queue for each, and for the pulse");

/* ---- Running them ---- */

static bool is_closing(void *res) {
    return ((const resources *)res)->closing;
}

static job_delay run_job(pool_job *self) {
    background_job *j = (background_job *)self;
    background *b = j->owner;
    const char *name = job_kinds[self->kind].name;
    upw_error problem;
    if (self->low_priority) interrupt_swap((upw_interrupt){is_closing, b->res});
    bool failed = !b->res->closing && job_kinds[self->kind].run(b, false, &problem) != UPW_OK &&
                  !b->res->closing;
    interrupt_swap((upw_interrupt){0});
    if (failed) {
        error_prefix(&problem, "background %s failed", name);
        log_message(b->res, UPW_LOG_ERROR, "%s", problem.message);
    } else if (j->retry_ns && !b->res->closing) {
        log_message(b->res, UPW_LOG_INFO, "background %s works again", name);
    }
    mutex_lock(&b->lock);
    j->failure.code = failed ? error_copy(&j->failure, &problem) : UPW_OK;
    mutex_unlock(&b->lock);
    j->retry_ns = failed ? MIN(MAX(j->retry_ns * 2, FIRST_RETRY_NS), LAST_RETRY_NS) : 0;
    if (!failed && self->kind == JOB_INDEX && indexer_is_following(b->shards->indexer))
        return (job_delay){FOLLOWING_NS};
    return (job_delay){failed ? j->retry_ns : job_kinds[self->kind].interval_ns, failed};
}

void background_init(background *b, collector *gc) {
    b->res = gc->res;
    b->shards = gc->committer->shards;
    b->committer = gc->committer;
    b->collector = gc;
    mutex_init(&b->lock);
    for (job_kind kind = 0; kind < JOB_COUNT && !b->res->options.manual_maintenance; kind++) {
        b->jobs[kind] = (background_job){{run_job, kind, job_kinds[kind].is_long}, b};
        b->res->jobs[kind] = &b->jobs[kind].job;
    }
}

upw_status background_run_all(background *b, upw_error *err) {
    upw_status first = UPW_OK;
    for (job_kind kind = 0; kind < JOB_COUNT && first != UPW_CANCELLED; kind++) {
        upw_status rc = job_kinds[kind].run(b, true, first == UPW_OK ? err : NULL);
        if (first == UPW_OK) first = rc;
    }
    return first;
}

upw_status background_failure(background *b, upw_error *err) {
    upw_status rc = UPW_OK;
    mutex_lock(&b->lock);
    for (job_kind kind = 0; kind < JOB_COUNT && rc == UPW_OK; kind++)
        if (b->jobs[kind].failure.code != UPW_OK) rc = error_copy(err, &b->jobs[kind].failure);
    mutex_unlock(&b->lock);
    return rc != UPW_OK || b->res->options.manual_maintenance ? rc : pool_check(b->res->pool, err);
}

void background_stop(background *b) {
    if (!b->res) return;
    b->res->closing = true;
    for (job_kind kind = 0; kind < JOB_COUNT; kind++)
        if (b->res->jobs[kind]) pool_cancel(b->res->pool, b->res->jobs[kind]);
}

/* ---- Closing ---- */

typedef struct deadline {
    const resources *res;
    int64_t end_ns;
    upw_interrupt callers;
} deadline;

static bool has_passed(void *context) {
    const deadline *d = context;
    return steady_now(d->res) >= d->end_ns ||
           (d->callers.requested && d->callers.requested(d->callers.context));
}

/* Nothing is lost if it fails, and the table may have been dropped or taken over by now. */
static void log_if_failed(const background *b, const char *what, upw_status rc,
                          const upw_error *problem) {
    if (rc != UPW_OK && rc != UPW_CANCELLED)
        log_message(b->res,
                    rc == UPW_NOT_FOUND || rc == UPW_FENCED ? UPW_LOG_INFO : UPW_LOG_WARNING,
                    "%s failed, and is left to the next writer: %s", what, problem->message);
}

static void run_here(background *b, job_kind kind, bool thorough) {
    upw_error problem;
    log_if_failed(b, job_kinds[kind].name, job_kinds[kind].run(b, thorough, &problem), &problem);
}

/* Other tools see only flushed rows, and update only compacted ones. With this writer gone, nobody
 * might move its rows there for a long time. */
static void checkpoint_for_other_tools(background *b) {
    committer *cm = b->committer;
    if (!cm->current->claimed_shards || is_scoped(b->res)) return;
    snapshot *s = current_get(cm->current);
    bool due = s->catalog->manifest->foreign_version && snapshot_has_fresh_views(s);
    snapshot_unref(s);
    if (!due) return;
    upw_error problem;
    upw_status rc = flush_every_shard(cm, &problem);
    if (rc == UPW_OK) rc = compact(cm, &problem);
    log_if_failed(b, "the closing checkpoint", rc, &problem);
}

void background_finish_due(background *b) {
    if (!b->res->has_written || b->res->options.manual_maintenance) return;

    checkpoint_for_other_tools(b);
    if (b->collector->has_run) return;
    deadline d = {b->res, steady_now(b->res) + CLOSING_WORK_NS};
    d.callers = interrupt_swap((upw_interrupt){has_passed, &d});
    run_here(b, JOB_FLUSH, false);
    run_here(b, JOB_COMPACT, false);
    run_here(b, JOB_MERGE, false);
    interrupt_swap(d.callers);
    run_here(b, JOB_COLLECT, true);
}
