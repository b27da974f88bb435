/* A memtable's key index: one writer, and readers that take no lock.
 *
 * A hash table maps each tag to the newest row that has it, and each row links to the previous row
 * with the same tag. A reader skips the rows that its snapshot does not have, and compares keys
 * itself. Outgrown tables are kept until the index is freed, since readers may still be in them. */
#ifndef UPW_SEGMENT_MEMTABLE_KEYS_H
#define UPW_SEGMENT_MEMTABLE_KEYS_H

#include "base/error.h"

#define NO_ROW UINT32_MAX

typedef struct memtable_keys memtable_keys;

STATUS memtable_keys_new(memtable_keys **out, upw_error *err);
void memtable_keys_free(memtable_keys *m);

/* Adds the next rows, all or none. */
STATUS memtable_keys_add(memtable_keys *m, const uint32_t *tags, size_t count, upw_error *err);
/* The rows added so far. For the writer. */
uint32_t memtable_keys_rows(const memtable_keys *m);

void memtable_keys_prefetch(const memtable_keys *m, uint32_t tag);
/* The newest row below `limit` that has the tag, or NO_ROW. */
uint32_t memtable_keys_newest(const memtable_keys *m, uint32_t tag, uint32_t limit);
/* The row before this one that has the same tag, or NO_ROW. */
uint32_t memtable_keys_previous(const memtable_keys *m, uint32_t row);

#endif
