#include "store/s3/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/thread.h"
#include "store/s3/account.h"
#include "store/s3/shared_directory.h"

#define ENTRY_SUFFIX ".upw2"
#define OLD_ENTRY_SUFFIX ".upw1" /* Release 0.1.0's, with other chunks. They are only swept. */
#define HINT_SUFFIX ".hint"      /* A symbolic link to an entry. */
#define SPOOL_SUFFIX ".part"
enum { NAME_DIGITS = 32, SUM_BYTES = 8, MAX_SPOOLED_IN_MEMORY = 64 << 10 };
enum { SWEEPS_PER_FILLING = 16 }; /* A sweep leaves that share of the limit free. */

#define MAX_MEMORY_BYTES (UINT64_C(1) << 30) /* DC3 */

struct disk_cache {
    int directory; /* -1 if nothing is kept. */
    char *path;
    uint64_t limit_bytes;
    _Atomic uint64_t held_bytes, memory_bytes, unswept_bytes;
    _Atomic uint64_t lowest_held_bytes; /* Since it was last found crowded. */
    atomic_bool swept, overfull;        /* Ever, and when it last was. */
    mutex sweep_lock;
    mapping_set *mappings;
};

typedef struct file_name {
    char text[NAME_DIGITS + sizeof ENTRY_SUFFIX];
} file_name;

static file_name name_of(entry_key key, const char *suffix) {
    file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "%s", key.hash[0],
             key.hash[1], suffix);
    return name;
}

static upw_status fail_cache(const char *verb, const char *path, upw_error *err) {
    char room[128];
    return FAIL(err, errno == ENOMEM ? UPW_NO_MEMORY : UPW_IO, "cannot %s the cache in %s: %s",
                verb, path, strerror_r(errno, room, sizeof room));
}

upw_status cache_open(const storage_settings *settings, disk_cache **out, upw_error *err) {
    const char *given = settings->cache_directory, *caches = env_variable("XDG_CACHE_HOME"),
               *home = env_variable("HOME");
    disk_cache *c;
    TRY(NEW(c, 1, err));
    mutex_init(&c->sweep_lock);
    c->limit_bytes = settings->cache_bytes;
    c->directory = -1;
    c->path = given    ? mem_strdup(given)
              : caches ? mem_format("%s/upwell", caches)
                       : mem_format("%s/.cache/upwell", home ? home : "");
    upw_status rc = c->path ? mapping_set_new(&c->mappings, err) : FAIL_MEMORY(err);
    if (rc == UPW_OK && c->limit_bytes && (given || caches || home) &&
        (c->directory = shared_directory_open(c->path)) < 0 && given)
        rc = fail_cache("keep", given, err);
    if (c->directory < 0) c->limit_bytes = MAX_MEMORY_BYTES;
    if (rc == UPW_OK)
        *out = c;
    else
        cache_free(c);
    return rc;
}

mapping_set *cache_mappings(const disk_cache *c) {
    return c->mappings;
}

uint64_t cache_capacity(const disk_cache *c) {
    return c->limit_bytes;
}

bool cache_is_full(const disk_cache *c) {
    return c->held_bytes > c->limit_bytes || c->memory_bytes > MAX_MEMORY_BYTES;
}

bool cache_is_crowded(disk_cache *c) {
    if (LIKELY(!cache_is_full(c))) return false;
    uint64_t held = c->held_bytes, lowest = c->lowest_held_bytes;
    if (held <= lowest + MIN(c->limit_bytes, MAX_MEMORY_BYTES) / 8) return false;
    return atomic_compare_exchange_strong(&c->lowest_held_bytes, &lowest, held);
}

/* ---- Keeping to the limit ---- */

typedef struct found_file {
    file_name name;
    uint64_t disk_bytes;
    int64_t opened_ns;
} found_file;

static int compare_ages(const void *a, const void *b) {
    int64_t x = ((const found_file *)a)->opened_ns, y = ((const found_file *)b)->opened_ns;
    return (x > y) - (x < y);
}

static bool remove_unless_used(const disk_cache *c, const char *name) {
    int file = openat(c->directory, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0) return errno == ENOENT;
    bool removed = flock(file, LOCK_EX | LOCK_NB) == 0 && unlinkat(c->directory, name, 0) == 0;
    close(file);
    return removed;
}

/* Whatever else the directory holds is not ours, and is neither counted nor touched. */
static bool has_suffix(const char *name, const char *suffix) {
    return strspn(name, "0123456789abcdef") == NAME_DIGITS && !strcmp(name + NAME_DIGITS, suffix);
}

static bool leads_to_entry(const disk_cache *c, const char *hint) {
    return faccessat(c->directory, hint, F_OK, 0) == 0;
}

static void sweep_files(disk_cache *c, DIR *stream) {
    VEC(found_file) files = {0};
    uint64_t total = 0, wanted = c->limit_bytes - c->limit_bytes / SWEEPS_PER_FILLING;
    for (const struct dirent *d; (d = readdir(stream));) {
        struct stat info;
        if (has_suffix(d->d_name, HINT_SUFFIX) && !leads_to_entry(c, d->d_name))
            unlinkat(c->directory, d->d_name, 0);
        bool is_spool = has_suffix(d->d_name, SPOOL_SUFFIX);
        bool is_entry =
            has_suffix(d->d_name, ENTRY_SUFFIX) || has_suffix(d->d_name, OLD_ENTRY_SUFFIX);
        if (is_spool ? remove_unless_used(c, d->d_name) : !is_entry) continue;
        if (fstatat(c->directory, d->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
        found_file f = {.disk_bytes = (uint64_t)info.st_blocks * 512 / MAX(info.st_nlink, 1),
                        .opened_ns = (int64_t)((uint64_t)info.st_mtim.tv_sec * NS_PER_SECOND +
                                               (uint64_t)info.st_mtim.tv_nsec)};
        memcpy(f.name.text, d->d_name, sizeof f.name.text);
        if (VEC_PUSH(files, f, NULL) == UPW_OK) total += f.disk_bytes;
    }
    if (files.count) qsort(files.at, files.count, sizeof *files.at, compare_ages);
    /* What is in use may have lost its name (DC2), and then is not among the files. */
    uint64_t room = c->held_bytes > c->limit_bytes ? 0 : wanted;
    for (size_t i = 0; i < files.count && total > room; i++)
        if (remove_unless_used(c, files.at[i].name.text)) total -= files.at[i].disk_bytes;
    c->overfull = total > wanted;
    mem_free(files.at);
}

static void sweep(disk_cache *c) {
    if (!mutex_try(&c->sweep_lock)) return;
    c->unswept_bytes = 0;
    c->swept = true;
    int own = openat(c->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = own < 0 ? NULL : fdopendir(own);
    if (stream) {
        sweep_files(c, stream);
        closedir(stream);
    } else if (own >= 0) {
        close(own);
    }
    mutex_unlock(&c->sweep_lock);
}

/* Other processes fill the cache too, so its size is unknown until a store first adds to it, and
 * sweeps it. */
static void note_addition(disk_cache *c, uint64_t size) {
    uint64_t unswept = atomic_fetch_add(&c->unswept_bytes, size) + size;
    if (unswept >= c->limit_bytes / SWEEPS_PER_FILLING || !c->swept) sweep(c);
}

void cache_free(disk_cache *c) {
    if (!c) return;
    if (c->overfull) sweep(c);
    if (c->directory >= 0) shared_directory_close(c->directory);
    mapping_set_unref(c->mappings);
    mem_free(c->path);
    mem_free(c);
}

/* ---- Entries ---- */

static uint64_t sums_offset(uint64_t size) {
    return chunks_in(size) << CHUNK_SHIFT;
}

static uint64_t file_size(uint64_t size) {
    return sums_offset(size) + chunks_in(size) * SUM_BYTES;
}

static uint64_t sum_chunk(uint64_t chunk, const uint8_t *data, size_t size) {
    return hash_bytes(data, size, chunk) | 1;
}

static bool write_at(int file, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(
            pwrite(file, (const uint8_t *)data + done, size - done, (off_t)(offset + done)));
        if (wrote <= 0) return false;
        done += (size_t)wrote;
    }
    return true;
}

/* DC1. Gives -1 on failure. */
static int open_in_use(const disk_cache *c, file_name name, struct stat *info) {
    for (int attempt = 0; c->directory >= 0 && attempt < 3; attempt++) {
        int file = openat(c->directory, name.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (file < 0) break;
        /* A sweep may have removed it before it was locked. */
        if (TEMP_FAILURE_RETRY(flock(file, LOCK_SH)) == 0 && fstat(file, info) == 0 &&
            info->st_nlink && S_ISREG(info->st_mode) && info->st_uid == geteuid())
            return file;
        close(file);
    }
    return -1;
}

/* The checksums get their blocks now, since reading a hole can need space too. */
static bool make_room(int file, const struct stat *info, uint64_t size) {
    if ((uint64_t)info->st_size >= file_size(size)) return true;
    if (fallocate(file, 0, (off_t)sums_offset(size), (off_t)(chunks_in(size) * SUM_BYTES)) == 0)
        return true;
    return errno == EOPNOTSUPP && ftruncate(file, (off_t)file_size(size)) == 0;
}

void cache_evict(const disk_cache *c, entry_key key) {
    if (c->directory >= 0) unlinkat(c->directory, name_of(key, ENTRY_SUFFIX).text, 0);
}

upw_status cache_map(disk_cache *c, entry_key key, uint64_t size, cache_entry *out,
                     upw_error *err) {
    struct stat info;
    void *address = MAP_FAILED;
    if (cache_is_full(c)) cache_evict(c, key); /* DC2 */
    int file = open_in_use(c, name_of(key, ENTRY_SUFFIX), &info);
    if (file >= 0) {
        if (make_room(file, &info, size))
            address = mmap(NULL, file_size(size), PROT_READ, MAP_SHARED, file, 0);
        futimens(file, NULL);
        close(file);
    }
    uint64_t inode = address == MAP_FAILED ? 0 : info.st_ino;
    if (!inode)
        address = mmap(NULL, file_size(size), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) return FAIL_MEMORY(err);
    mapping *m;
    TRY(mapping_register(c->mappings, address, file_size(size), c->path,
                         name_of(key, ENTRY_SUFFIX).text, &m, err));
    *out = (cache_entry){c, key, address, size, inode, m};
    return UPW_OK;
}

void cache_unmap(cache_entry *e) {
    if (!e->data) return;
    mapping_free(e->mapping);
    e->cache->memory_bytes -= e->in_memory;
    uint64_t held = atomic_fetch_sub(&e->cache->held_bytes, e->held) - e->held;
    if (held < e->cache->lowest_held_bytes) e->cache->lowest_held_bytes = held;
    if (e->cache->overfull && e->held) sweep(e->cache);
}

/* Counts a chunk as in use. To notice that the file was cut short, the mapping needs a word near
 * its end that is not zero (store/mapping.h). The checksums follow the chunks and are never
 * cleared, so any that has been written will do. */
static void hold(cache_entry *e, uint64_t chunk, uint64_t size) {
    size_t sum_at = sums_offset(e->size) + chunk * SUM_BYTES;
    if (e->inode && load_u64(e->data + sum_at)) mapping_choose_witness(e->mapping, sum_at);
    e->held += size;
    e->cache->held_bytes += size;
}

static uint64_t stored_sum(const cache_entry *e, uint64_t chunk) {
    return e->inode ? load_u64(e->data + sums_offset(e->size) + chunk * SUM_BYTES) : 0;
}

bool cache_has_chunk(const cache_entry *e, uint64_t chunk) {
    return stored_sum(e, chunk) != 0;
}

bool cache_use_chunk(cache_entry *e, uint64_t chunk) {
    uint64_t start = chunk << CHUNK_SHIFT, size = MIN(CHUNK_BYTES, e->size - start);
    uint64_t sum = stored_sum(e, chunk);
    if (!sum || sum != sum_chunk(chunk, e->data + start, size)) return false;
    hold(e, chunk, size);
    return true;
}

static bool write_sums(int file, uint64_t size, uint64_t chunk, slice content) {
    for (size_t at = 0; at < content.size;) {
        uint64_t sums[512], offset = sums_offset(size) + chunk * SUM_BYTES;
        size_t count = 0;
        for (; count < COUNT_OF(sums) && at < content.size; at += CHUNK_BYTES)
            sums[count++] =
                sum_chunk(chunk++, content.data + at, MIN(CHUNK_BYTES, content.size - at));
        if (!write_at(file, sums, count * SUM_BYTES, offset)) return false;
    }
    return true;
}

/* A mapping holds no descriptor, so the file is found again by its name. If that has gone to
 * another file, these chunks are mapped from there. */
static bool fill_file(cache_entry *e, uint64_t chunk, slice content) {
    struct stat info;
    uint64_t offset = chunk << CHUNK_SHIFT;
    int file = open_in_use(e->cache, name_of(e->key, ENTRY_SUFFIX), &info);
    if (file < 0) return false;
    if (info.st_ino != e->inode) e->is_patched = true;
    bool filled = make_room(file, &info, e->size) &&
                  write_at(file, content.data, content.size, offset) &&
                  write_sums(file, e->size, chunk, content) &&
                  (info.st_ino == e->inode ||
                   mmap(e->data + offset, content.size, PROT_READ, MAP_FIXED | MAP_SHARED, file,
                        (off_t)offset) != MAP_FAILED);
    close(file);
    return filled;
}

upw_status cache_fill(cache_entry *e, uint64_t chunk, slice content, upw_error *err) {
    uint8_t *place = e->data + (chunk << CHUNK_SHIFT);
    if (e->inode && fill_file(e, chunk, content)) {
        note_addition(e->cache, content.size);
    } else { /* DC3 */
        e->is_patched = e->inode != 0;
        if (e->inode && mmap(place, content.size, PROT_READ | PROT_WRITE,
                             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            return FAIL_MEMORY(err);
        memcpy(place, content.data, content.size);
        e->in_memory += content.size;
        e->cache->memory_bytes += content.size;
    }
    hold(e, chunk, content.size);
    return UPW_OK;
}

void cache_leave_hint(const disk_cache *c, entry_key entry, entry_key hint) {
    file_name name = name_of(hint, HINT_SUFFIX), target = name_of(entry, ENTRY_SUFFIX);
    if (c->directory < 0 || faccessat(c->directory, target.text, F_OK, 0) != 0) return;
    unlinkat(c->directory, name.text, 0);
    int ignored = symlinkat(target.text, c->directory, name.text);
    (void)ignored;
}

bool cache_has_hint(const disk_cache *c, entry_key hint) {
    return c->directory >= 0 && !cache_is_full(c) &&
           leads_to_entry(c, name_of(hint, HINT_SUFFIX).text);
}

void cache_link(disk_cache *c, entry_key from, entry_key to) {
    if (c->directory >= 0 && linkat(c->directory, name_of(from, ENTRY_SUFFIX).text, c->directory,
                                    name_of(to, ENTRY_SUFFIX).text, 0) == 0)
        utimensat(c->directory, name_of(to, ENTRY_SUFFIX).text, NULL, 0);
}

/* ---- Spools ---- */

spool spool_new(disk_cache *c) {
    return (spool){c, .file = -1};
}

/* Without a file it goes on in memory. */
static void move_to_file(spool *s) {
    env *e = env_system();
    struct stat info;
    s->name = (entry_key){{e->random(e), e->random(e)}};
    s->file = open_in_use(s->cache, name_of(s->name, SPOOL_SUFFIX), &info);
    if (s->file < 0) return;
    if (write_at(s->file, s->memory.data, s->memory.size, 0)) {
        bytes_free(&s->memory);
    } else {
        close(s->file);
        s->file = -1;
    }
}

upw_status spool_write(spool *s, const slice *parts, size_t count, upw_error *err) {
    for (size_t i = 0; i < count; s->size += parts[i++].size) {
        if (s->size <= MAX_SPOOLED_IN_MEMORY && s->size + parts[i].size > MAX_SPOOLED_IN_MEMORY)
            move_to_file(s);
        if (s->file < 0)
            TRY(bytes_append(&s->memory, parts[i].data, parts[i].size, err));
        else if (!write_at(s->file, parts[i].data, parts[i].size, s->size))
            return fail_cache("write to", s->cache->path, err);
    }
    return UPW_OK;
}

upw_status spool_content(spool *s, slice *out, upw_error *err) {
    *out = bytes_slice(&s->memory);
    if (s->file < 0) return UPW_OK;
    void *address = mmap(NULL, s->size, PROT_READ, MAP_SHARED, s->file, 0);
    if (address == MAP_FAILED) return fail_cache("read", s->cache->path, err);
    TRY(mapping_register(s->cache->mappings, address, s->size, s->cache->path,
                         name_of(s->name, SPOOL_SUFFIX).text, &s->mapping, err));
    mapping_choose_witness(s->mapping, s->size - sizeof(uint64_t));
    *out = slice_of(address, s->size);
    return UPW_OK;
}

void spool_keep(spool *s, entry_key key) {
    int directory = s->cache->directory;
    if (s->mapping && write_sums(s->file, s->size, 0, slice_of(s->mapping->data, s->size)) &&
        mappings_recheck(s->cache->mappings, NULL) == UPW_OK &&
        linkat(directory, name_of(s->name, SPOOL_SUFFIX).text, directory,
               name_of(key, ENTRY_SUFFIX).text, 0) == 0) {
        uint64_t size = s->size;
        spool_free(s); /* It is not in use yet, so the sweep may take it too. */
        note_addition(s->cache, size);
    }
}

void spool_free(spool *s) {
    mapping_free(s->mapping);
    if (s->file >= 0) {
        unlinkat(s->cache->directory, name_of(s->name, SPOOL_SUFFIX).text, 0);
        close(s->file);
    }
    bytes_free(&s->memory);
    *s = spool_new(s->cache);
}
