/* Checking every file that a table needs, without opening the table. */
#ifndef UPW_LSM_VERIFY_H
#define UPW_LSM_VERIFY_H

#include "store/store.h"

typedef struct verify_request {
    /* Told of each damaged or missing file. One that is `rebuildable` holds only derived data. */
    upw_status (*damage)(void *context, const char *path, const char *problem, bool rebuildable,
                         upw_error *err);
    void *context;
    upw_progress progress; /* Optional. In bytes. */
} verify_request;

typedef struct verify_totals {
    uint64_t files, bytes;
} verify_totals;

/* Safe beside writers and clean-up. Damage is not a failure. */
STATUS verify_table(store *st, const verify_request *request, verify_totals *out, upw_error *err);

#endif
