/* Clean-up: removing what no reader or writer can need any more. */
#ifndef UPW_LSM_GC_H
#define UPW_LSM_GC_H

#include "lsm/table.h"

/* A file of ours that no version has claimed for this long is an orphan. */
#define LONGEST_COMMIT_NS (3600 * NS_PER_SECOND)

/* Say that one commit was dated while a clock was a year ahead. Whatever waits for it to grow old
 * would wait for a year. So a time that is later than machines' clocks differ counts as unknown. */
static inline bool time_is_ahead(int64_t time_ns, int64_t now_ns) {
    return time_ns > now_ns + 60 * NS_PER_SECOND;
}

typedef struct gc_request {
    int64_t retention_ns;
    int64_t history_ns; /* For versions that a user's call made or replaced, if it is longer. */
    bool dry_run, foreign_versions;
    /* Look for orphans even if no version has expired, which takes reading every version. */
    bool thorough;
    /* Optional. Told of each file that goes. */
    upw_status (*report)(void *context, const char *path, const char *kind, uint64_t bytes,
                         upw_error *err);
    void *context;
} gc_request;

/* What the handle's options ask for. */
gc_request table_gc_request(const table *t);
/* UPW_BUSY while clean-up is locked out (gc_lock.h). Only a thorough one waits for that to end. */
STATUS table_gc(table *t, const gc_request *request, upw_error *err);

#endif
