/* How large and how old memtables may get. base/budget.h shares out the memory. */
#ifndef UPW_SHARD_MEMTABLE_LIMITS_H
#define UPW_SHARD_MEMTABLE_LIMITS_H

#include "snapshot/current.h"

/* Whether a memtable should be frozen for its size, or for that of its WAL entries. */
bool memtable_is_full(const resources *res, const catalog *c, const view *v);
/* What all of the handle's memtables may hold just now. */
uint64_t memtable_allowance(const current_snapshot *cur, const catalog *c);
/* The most that one memtable may hold, and so the most that one write should add. */
uint64_t largest_memtable(const resources *res);
/* Gives a shard's active memtable, which earlier writers filled, the age that it may have. */
void draft_backdate_memtable(const resources *res, snapshot *d, uint32_t shard_index);

#endif
