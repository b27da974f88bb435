/* The MemWAL's entry in a manifest's list of indexes. Everything lives in the pool. */
#ifndef UPW_LANCE_MEM_WAL_INDEX_H
#define UPW_LANCE_MEM_WAL_INDEX_H

#include "lance/manifest_file.h"

STATUS mem_wal_decode(pb_pool *pool, const Pb__Index *entry, const mem_wal_info **out,
                      upw_error *err);
/* The details of a new entry, for a table of that schema. */
STATUS mem_wal_encode(pb_pool *pool, const mem_wal_info *info, const field *root, Pb__Any **out,
                      upw_error *err);
/* Records in an entry's details that those generations are compacted. */
STATUS mem_wal_advance(pb_pool *pool, Pb__Any *details, Pb__ShardGeneration *const *compacted,
                       size_t count, upw_error *err);
STATUS generations_to_message(pb_pool *pool, const shard_generation *generations, size_t count,
                              Pb__ShardGeneration ***out, upw_error *err);

#endif
