/* Checking every file that a table needs, without opening the table. */
#ifndef UPW_REPAIR_VERIFY_H
#define UPW_REPAIR_VERIFY_H

#include "lance/shard_manifest.h"

typedef struct verify_request {
    /* Told of each damaged or missing file. One that is `rebuildable` holds only derived data. */
    upw_status (*damage)(void *context, const char *path, const char *problem, bool rebuildable,
                         upw_error *err);
    void *context;
    upw_progress progress; /* Optional. In bytes. */
} verify_request;

typedef struct verify_totals {
    uint64_t files, bytes;
    uint64_t last_version; /* The highest base version that exists, or is known to have. */
} verify_totals;

/* Safe beside writers and clean-up. Damage is not a failure. */
STATUS verify_table(store *st, const verify_request *request, verify_totals *out, upw_error *err);

/* Whether a failure to read a file that the table needs is the file's fault. */
static inline bool is_damage(upw_status outcome) {
    return outcome == UPW_CORRUPT || outcome == UPW_NOT_FOUND || outcome == UPW_INVALID;
}

#endif
