/* Clean-up: removing what no reader or writer can need any more. gc_run.h has the rules. */
#ifndef UPW_GC_GC_H
#define UPW_GC_GC_H

#include "commit/committer.h"

typedef struct collector {
    resources *res;
    committer *committer;
    checked_mutex
        lock; /* One clean-up at a time, or none (gc_lock.h). It is the outermost of all. */
    atomic_int_fast64_t
        collected_ns;    /* When the background last cleaned up, or the table was opened. */
    atomic_bool has_run; /* In the background, so the handle is no short-lived one. */
} collector;

/* `gc` is zeroed. */
void collector_init(collector *gc, committer *cm);

typedef struct gc_params {
    int64_t retention_ns;
    int64_t history_ns; /* For versions that a user's call made or replaced, if it is longer. */
    bool dry_run, foreign_versions;
    /* Look for orphans even if no version has expired, which takes reading every version. */
    bool thorough;
    /* Optional. Told of each file that goes. */
    upw_status (*report)(void *context, const char *path, const char *kind, uint64_t bytes,
                         upw_error *err);
    void *context;
} gc_params;

/* What the handle's options ask for. */
gc_params gc_default_params(const resources *res);
/* UPW_BUSY while clean-up is locked out (gc_lock.h). Only a thorough one waits for that to end. */
STATUS gc_collect(collector *gc, const gc_params *params, upw_error *err);
/* For the job. The second makes a pass with the default parameters. With `is_left_to_another` it
 * only notes that one is being made. */
bool gc_is_due(const collector *gc);
STATUS gc_collect_as_usual(collector *gc, bool is_left_to_another, upw_error *err);

#endif
