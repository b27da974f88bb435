/* Clean-up: removing what no reader or writer can need any more. */
#ifndef UPW_LSM_GC_H
#define UPW_LSM_GC_H

#include "lsm/table.h"

/* A file of ours that no version has claimed for this long is an orphan. */
#define LONGEST_COMMIT_NS (3600 * NS_PER_SECOND)

typedef struct gc_request {
    int64_t retention_ns;
    bool dry_run, foreign_versions;
    /* Look for orphans even if no version has expired, which takes reading every version. */
    bool thorough;
    /* Optional. Told of each file that goes. */
    upw_status (*report)(void *context, const char *path, const char *kind, uint64_t bytes,
                         upw_error *err);
    void *context;
} gc_request;

STATUS table_gc(table *t, const gc_request *request, upw_error *err);

#endif
