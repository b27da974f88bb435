/* Mending a damaged table, with all of it that can still be read. */
#ifndef UPW_REPAIR_REPAIR_H
#define UPW_REPAIR_REPAIR_H

#include "store/store.h"

typedef struct repair_request {
    bool dry_run;
    bool takeover;           /* Go ahead beside a writer that holds a shard. */
    int32_t busy_timeout_ms; /* As in upw_open_options. */
    upw_progress progress;   /* Optional. In bytes, for each search for damage. */
} repair_request;

/* `json` gets the report that upwell.h describes. Free it with mem_free. */
STATUS repair_table(store *st, env *e, const repair_request *request, char **json, upw_error *err);

#endif
