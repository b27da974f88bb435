/* The MemWAL's entry in a manifest's list of indexes. Everything lives in the pool. */
#ifndef UPW_LANCE_MEM_WAL_INDEX_H
#define UPW_LANCE_MEM_WAL_INDEX_H

#include "lance/commit.h"
#include "lance/manifest_file.h"

STATUS mem_wal_decode(pb_pool *pool, const Pb__Index *entry, const mem_wal_info **out,
                      unknown_field *unknown, upw_error *err);
/* The details of a new entry, for a table of that schema. */
STATUS mem_wal_encode(pb_pool *pool, const mem_wal_info *info, const field *root, Pb__Any **out,
                      upw_error *err);
/* Applies a CHANGE_UPDATE to the details of the base's entry, and says whether that raised a vector
 * index's catch-up record. */
STATUS mem_wal_advance(pb_pool *pool, const manifest *base, const change *c, Pb__Any *details,
                       bool *raised_vectors, upw_error *err);
STATUS generations_to_message(pb_pool *pool, const shard_generation *generations, size_t count,
                              Pb__ShardGeneration ***out, upw_error *err);

#endif
