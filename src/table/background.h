/* The work that a table does by itself, as jobs on the process's threads (base/pool.h).
 *
 * Each kind of work is a job of its own. So a long merge delays neither a compaction nor a flush,
 * and a compaction that fails on a full disk does not keep clean-up from freeing it. A job starts
 * when it is first woken, so a handle that only reads has none but indexing. One that fails says
 * so, and is tried again after a growing pause. */
#ifndef UPW_TABLE_BACKGROUND_H
#define UPW_TABLE_BACKGROUND_H

#include "gc/gc.h"

typedef struct background_job {
    pool_job job;
    struct background *owner;
    int64_t retry_ns;  /* The last pause, while it is failing. */
    upw_error failure; /* Guarded by the owner's lock. */
} background_job;

typedef struct background {
    resources *res;
    shard_set *shards;
    committer *committer;
    collector *collector;
    mutex lock; /* Innermost. */
    background_job jobs[JOB_COUNT];
} background;

/* `b` is zeroed. */
void background_init(background *b, collector *gc);
/* Does all that is due on the caller's thread, for upw_maintain. */
STATUS background_run_all(background *b, upw_error *err);
/* Why a job is failing just now, or UPW_OK. */
STATUS background_failure(background *b, upw_error *err);
/* Before closing. A table that only short-lived writers open would never be compacted or cleaned
 * up. So such a writer compacts and merges what is due, for up to two seconds, and then cleans up.
 * Any writer of a table that it shares with other tools checkpoints. */
void background_finish_due(background *b);
/* On return no job runs. `b` may still be zeroed. */
void background_stop(background *b);

#endif
