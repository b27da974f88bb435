/* The writer defaults of a write spec: LanceDB's keys, and ours. */
#ifndef UPW_CATALOG_SETTINGS_H
#define UPW_CATALOG_SETTINGS_H

#include "lance/manifest.h"

typedef struct writer_settings {
    upw_durability durability;
    bool wal_only;
    uint64_t memtable_bytes, memtable_rows, memtable_batches;
    uint64_t unflushed_bytes; /* 0: only the memory budget limits them. */
    uint64_t memtable_age_ms;
    uint64_t
        retained_bytes; /* Of the rows of SSTables that stay for LanceDB. 0: see gc/gc_shards.c. */
} writer_settings;

/* With `strict`, an unknown key or a bad value is UPW_INVALID. Without, as for what another tool
 * stored, it is ignored. */
STATUS writer_settings_parse(const setting *settings, size_t count, bool strict,
                             writer_settings *out, upw_error *err);

#endif
