/* What the system says that this process and its table use. */
#ifndef UPW_SOAK_GAUGES_H
#define UPW_SOAK_GAUGES_H

#include "support/check.h"

#define MIB (1024.0 * 1024.0)

double seconds_now(void);
double thread_seconds(void);
double process_seconds(void);
void sleep_until(double seconds);

/* Resident memory that no file on a disk backs: the heap, the stacks and any tmpfs mapping. */
uint64_t anonymous_bytes(void);
/* What malloc has given out and not had back. */
uint64_t allocated_bytes(void);
/* Memory mappings and open files. */
uint64_t handle_count(void);

typedef struct disk_use {
    uint64_t bytes; /* Allocated. A file with several names counts once. */
    uint64_t files; /* With directories, but without shard manifests. */
} disk_use;

/* Files may come and go meanwhile. One thread at a time. */
disk_use disk_use_of(const char *directory);

/* Sorts the values, of which there must be some. */
double quantile(double *values, size_t count, double share);

#endif
