/* What every layer of an open table works with: its store, clock, options, memory and threads.
 *
 * Except for two flags, the members are set when the table is opened and never change. There is no
 * lock. A layer that needs work from one above it does not call up. It wakes that layer's job. */
#ifndef UPW_SEGMENT_RESOURCES_H
#define UPW_SEGMENT_RESOURCES_H

#include "base/pool.h"
#include "catalog/reconcile.h"
#include "segment/table_memory.h"

/* A table's background jobs. table/background.c says what each does. */
typedef enum {
    JOB_LOG,
    JOB_FLUSH,
    JOB_INDEX,
    JOB_COMPACT,
    JOB_MERGE,
    JOB_COLLECT,
    JOB_COUNT
} job_kind;

typedef struct bucket_set {
    uint64_t words[MAX_BUCKETS / 64];
} bucket_set;

typedef struct resources {
    store *store;
    env *env;
    upw_open_options options; /* With the defaults filled in. */
    bucket_set scope;         /* The options' `buckets`. */
    table_memory memory;
    schema_history history;
    /* It was opened with manual maintenance and one thread, and so uses none of the pool's. */
    bool keeps_to_callers_threads;
    thread_pool *pool;
    pool_job *jobs[JOB_COUNT]; /* NULL under manual maintenance. */
    atomic_bool has_written;   /* It has claimed a shard or made a commit. */
    atomic_bool closing;
} resources;

/* Checks the options and fills in their defaults. */
STATUS open_options_sanitize(upw_open_options *o, upw_error *err);

/* Takes its own reference to the store. Call resources_free whatever the outcome. */
STATUS resources_init(resources *res, store *st, env *e, const upw_open_options *options,
                      upw_error *err);
void resources_free(resources *res);

void log_message(const resources *res, upw_log_level level, const char *format, ...) PRINTF(3, 4);

static inline void wake_job(const resources *res, job_kind job) {
    if (res->jobs[job]) pool_wake(res->pool, res->jobs[job]);
}

/* The jobs that follow on a claim or a commit. */
static inline void wake_maintenance(resources *res) {
    res->has_written = true;
    for (job_kind job = JOB_COMPACT; job <= JOB_COLLECT; job++) wake_job(res, job);
}

static inline int64_t steady_now(const resources *res) {
    return res->env->steady_ns(res->env);
}

static inline int64_t wall_now(const resources *res) {
    return res->env->wall_ns(res->env);
}

/* Whether the handle has only some of the table's buckets (follow/bucket_scope.h). */
static inline bool is_scoped(const resources *res) {
    return res->options.buckets != NULL;
}

/* Say that one commit was dated while a clock was a year ahead. Whatever waits for it to grow old
 * would wait for a year. So a time that is later than machines' clocks differ counts as unknown. */
static inline bool time_is_ahead(int64_t time_ns, int64_t now_ns) {
    return time_ns > now_ns + 60 * NS_PER_SECOND;
}

#endif
