/* The versions that callers were told of while the table had fresh rows.
 *
 * Say that a program upserts, and reads the version: 7. It means the table as it is, but version 7
 * lacks the rows that are still in the log. Tagging and restoring (write/history.h) ask here
 * whether a number could have been meant that way. */
#ifndef UPW_TABLE_REPORTED_VERSIONS_H
#define UPW_TABLE_REPORTED_VERSIONS_H

#include "base/thread.h"

/* Zeroed is empty. */
typedef struct reported_versions {
    mutex lock;
    uint64_t recent[64]; /* A ring of different versions. */
    size_t count;        /* Of all that were ever added. */
    int64_t last_ns;     /* When the latest was last reported. */
    /* Needs no lock. The version that was last reported or tagged while it had every row, or 0 once
     * one has been reported beside fresh rows. */
    atomic_uint_fast64_t complete;
} reported_versions;

void reported_versions_add(reported_versions *r, uint64_t version, int64_t now_ns);
bool reported_versions_have(reported_versions *r, uint64_t version);
/* Whether it is the latest of them, and was reported at that time or after. */
bool reported_versions_end_with(reported_versions *r, uint64_t version, int64_t since_ns);

#endif
