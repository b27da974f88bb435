/* Clean-up: removing what no reader or writer can need any more. */
#ifndef UPW_LSM_GC_H
#define UPW_LSM_GC_H

#include "lsm/table.h"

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
