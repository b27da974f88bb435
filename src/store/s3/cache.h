/* Copies of remote objects, in a directory that processes share.
 *
 * An entry is a sparse file: the object's bytes, padded to whole chunks, and then a checksum for
 * each chunk, which is 0 until the chunk is there. Nothing is synced, so a chunk is verified when a
 * process first uses it. Its name covers the object's ETag, so an entry is never out of date.
 *
 * DC1. An entry that is mapped has a shared flock, which lasts as long as the mapping. Only entries
 *      without one are removed, the least recently opened first.
 * DC2. Say that a scan reads a table that is larger than the cache. Its files are mapped, so DC1
 *      lets none be removed. The cache then reports that it is full, and readers open their files
 *      anew. Those start empty under the old names, and the old files go with their last reader.
 * DC3. The cache never fails a read. A chunk that cannot go to the disk stays in memory. Over 1 GiB
 *      of those count as a cache that is over its limit. */
#ifndef UPW_STORE_S3_CACHE_H
#define UPW_STORE_S3_CACHE_H

#include "base/buffer.h"
#include "base/env.h"
#include "store/mapping.h"
#include "store/settings.h"

/* A chunk is the least that is fetched. It must be whole pages, which elsewhere may have 64 KiB. */
#ifdef __x86_64__
#define CHUNK_SHIFT 14
#else
#define CHUNK_SHIFT 16
#endif
enum { CHUNK_BYTES = 1 << CHUNK_SHIFT };

typedef struct disk_cache disk_cache;

typedef struct entry_key {
    uint64_t hash[2];
} entry_key;

static inline uint64_t chunks_in(uint64_t size) {
    return (size + CHUNK_BYTES - 1) >> CHUNK_SHIFT;
}

/* Fails only for a directory that the settings name. Without the usual one, it keeps nothing. */
STATUS cache_open(const storage_settings *settings, disk_cache **out, upw_error *err);
void cache_free(disk_cache *c);
/* How much it may hold: on the disk, or in memory if it has no directory. */
uint64_t cache_capacity(const disk_cache *c);
/* Of its entries and spools. Borrowed. */
mapping_set *cache_mappings(const disk_cache *c);
/* store_is_full and store_is_crowded, for the entries that are mapped through `c`. */
bool cache_is_full(const disk_cache *c);
bool cache_is_crowded(disk_cache *c);

/* An object's addresses. Calls for different chunks may run at once. */
typedef struct cache_entry {
    disk_cache *cache;
    entry_key key;
    uint8_t *data;
    uint64_t size;
    uint64_t inode; /* 0 if it has no file. */
    mapping *mapping;
    _Atomic uint64_t held, in_memory; /* The bytes of the chunks that are in use; those of DC3. */
    /* Its file has taken no chunk (DC2, DC3). Each fill then costs one of the process's limited
     * number of mappings, so fills should be large. */
    atomic_bool is_patched;
} cache_entry;

STATUS cache_map(disk_cache *c, entry_key key, uint64_t size, cache_entry *out, upw_error *err);
void cache_unmap(cache_entry *e);
/* Whether the chunk is there and intact. If so, it may be read from now on. */
bool cache_use_chunk(cache_entry *e, uint64_t chunk);
/* Whether it seems to be there. It is not verified. */
bool cache_has_chunk(const cache_entry *e, uint64_t chunk);
/* Stores whole chunks, from that one on. */
STATUS cache_fill(cache_entry *e, uint64_t chunk, slice content, upw_error *err);
/* An entry's key needs the object's ETag, so it takes a request to find. A *hint* under a key that
 * needs only the path says that there is an entry, so that this request need bring no bytes. */
void cache_leave_hint(const disk_cache *c, entry_key entry, entry_key hint);
bool cache_has_hint(const disk_cache *c, entry_key hint);
/* Takes its name away, as DC2 does. */
void cache_evict(const disk_cache *c, entry_key key);
/* Gives an entry, if there is one, a second key. */
void cache_link(disk_cache *c, entry_key from, entry_key to);

/* An object on its way to the server, which can become an entry once its ETag is known. It is held
 * in memory while it is small, or if there is no cache. */
typedef struct spool {
    disk_cache *cache;
    bytes memory;
    int file; /* -1 while it is in memory. */
    entry_key name;
    uint64_t size;
    mapping *mapping;
} spool;

spool spool_new(disk_cache *c);
STATUS spool_write(spool *s, const slice *parts, size_t count, upw_error *err);
/* Ends the writing. `out` lasts until the spool is freed. */
STATUS spool_content(spool *s, slice *out, upw_error *err);
/* After spool_content. */
void spool_keep(spool *s, entry_key key);
void spool_free(spool *s);

#endif
