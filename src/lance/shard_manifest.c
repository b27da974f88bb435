#include "lance/shard_manifest.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sort.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"

enum { STATUS_ACTIVE, STATUS_SEALED };
enum { BINARY_DIGITS = 64, MAX_PROBES = 16 };

#define MEM_WAL_SUFFIX "_mem_wal"
/* For `removed_through`. LanceDB puts it in the message of a handle that is too old. */
#define REMOVED_DIRECTORY "cleaned_up_since_this_handle_was_opened"

/* ---- Names ---- */

bool mem_wal_directory_of_id(const char *dir_id, mem_wal_directory *out) {
    static const char allowed[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-";
    *out = (mem_wal_directory){0};
    int size =
        snprintf(out->name, sizeof out->name, "%s%s" MEM_WAL_SUFFIX, *dir_id ? "_" : "", dir_id);
    return (size_t)size < sizeof out->name && !dir_id[strspn(dir_id, allowed)];
}

static bool parse_mem_wal_directory(const char *name, mem_wal_directory *out) {
    char dir_id[sizeof out->name] = "";
    size_t size = strlen(name), around = strlen("_" MEM_WAL_SUFFIX);
    if (size > around && size < sizeof dir_id) memcpy(dir_id, name + 1, size - around);
    return mem_wal_directory_of_id(dir_id, out) && strcmp(name, out->name) == 0;
}

store_path shard_path(shard_address shard, const char *rest) {
    return store_join(shard.directory.name, "%s%s", lance_uuid_text(shard.id).text, rest);
}

store_path shard_numbered_path(shard_address shard, const char *directory, uint64_t number,
                               const char *extension) {
    store_path path = shard_path(shard, directory);
    char *to = path.text + strlen(path.text);
    for (int bit = 0; bit < BINARY_DIGITS; bit++) *to++ = (char)('0' + (number >> bit & 1));
    memcpy(to, extension, strlen(extension) + 1);
    return path;
}

bool shard_parse_numbered(const char *name, const char *extension, uint64_t *number) {
    if (strspn(name, "01") != BINARY_DIGITS || strcmp(name + BINARY_DIGITS, extension) != 0)
        return false;
    *number = 0;
    for (int bit = 0; bit < BINARY_DIGITS; bit++) *number |= (uint64_t)(name[bit] - '0') << bit;
    return true;
}

store_path shard_hint_path(shard_address shard) {
    return shard_path(shard, "/manifest/version_hint.json");
}

store_path shard_pruned_path(shard_address shard) {
    return shard_path(shard, "/" SHARD_PRUNED_NAME);
}

store_path shard_directory(shard_address shard) {
    return shard_path(shard, "");
}

store_path shard_manifest_path(shard_address shard, uint64_t version) {
    return shard_numbered_path(shard, "/manifest/", version, ".binpb");
}

store_path sstable_root(shard_address shard, const generation_name *directory) {
    return store_join(shard_directory(shard).text, "%s", directory->text);
}

generation_name generation_name_new(env *e, uint64_t generation) {
    generation_name name = {0};
    snprintf(name.text, sizeof name.text, "%08" PRIx32 "_gen_%" PRIu64, (uint32_t)e->random(e),
             generation);
    return name;
}

bool generation_name_parse(const char *name, uint64_t *generation) {
    return strspn(name, "0123456789abcdef") == 8 && strncmp(name + 8, "_gen_", 5) == 0 &&
           is_decimal(name + 13, generation);
}

/* ---- Listings ---- */

upw_status shard_list_numbered(store *st, const char *directory, const char *extension,
                               number_list *out, upw_error *err) {
    *out = (number_list){0};
    store_listing listing;
    TRY(store_list(st, directory, 0, &listing, err));
    upw_status rc = VEC_RESERVE(*out, listing.count, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++)
        out->count += shard_parse_numbered(listing.at[i].name, extension, &out->at[out->count]);
    out->count = sort_distinct(out->at, out->count);
    store_listing_free(&listing);
    return rc;
}

upw_status shard_manifest_versions(store *st, shard_address shard, number_list *out,
                                   upw_error *err) {
    return shard_list_numbered(st, shard_path(shard, "/manifest").text, ".binpb", out, err);
}

upw_status mem_wals_list(store *st, mem_wal_directories *out, upw_error *err) {
    *out = (mem_wal_directories){0};
    store_listing listing;
    TRY(store_list(st, "", 0, &listing, err));
    upw_status rc = VEC_RESERVE(*out, listing.count, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++)
        out->count += listing.at[i].is_directory &&
                      parse_mem_wal_directory(listing.at[i].name, &out->at[out->count]);
    store_listing_free(&listing);
    return rc;
}

static upw_status add_shards(store *st, mem_wal_directory directory, shard_list *to,
                             upw_error *err) {
    store_listing listing;
    TRY(store_list(st, directory.name, 0, &listing, err));
    upw_status rc = VEC_RESERVE(*to, listing.count, err);
    for (size_t i = 0; rc == UPW_OK && i < listing.count; i++) {
        const char *name = listing.at[i].name;
        lance_uuid id;
        if (lance_uuid_parse(name, &id) && strcmp(name, lance_uuid_text(id).text) == 0)
            to->at[to->count++] = (shard_address){directory, id};
    }
    store_listing_free(&listing);
    return rc;
}

upw_status list_shards(store *st, mem_wal_directory directory, shard_list *out, upw_error *err) {
    *out = (shard_list){0};
    return add_shards(st, directory, out, err);
}

upw_status shards_list_all(store *st, shard_list *out, upw_error *err) {
    *out = (shard_list){0};
    mem_wal_directories all;
    upw_status rc = mem_wals_list(st, &all, err);
    for (size_t i = 0; rc == UPW_OK && i < all.count; i++) rc = add_shards(st, all.at[i], out, err);
    mem_free(all.at);
    if (rc != UPW_OK) {
        mem_free(out->at);
        *out = (shard_list){0};
    }
    return rc;
}

/* ---- Loading ---- */

static upw_status unpack(pb_pool *pool, const buffer *file, Pb__ShardManifest **out, unsigned *seal,
                         upw_error *err) {
    slice message = buffer_slice(file);
    TRY(seal_open(message, &message, seal, err));
    return pb_unpack(pool, &pb__shard_manifest__descriptor, message, out, err);
}

static int compare_sstables(const void *left, const void *right) {
    const sstable_info *a = left, *b = right;
    return (a->generation > b->generation) - (a->generation < b->generation);
}

/* Clean-up removes an SSTable's directory whole, so it must not be any other. */
static upw_status check_sstables(const shard_manifest *m, upw_status code, upw_error *err) {
    if (m->removed_through >= m->next_generation)
        return FAIL(err, code, "generation %" PRIu64 " is out of sequence", m->removed_through);
    for (size_t i = 0; i < m->sstables.count; i++) {
        const sstable_info *s = &m->sstables.at[i];
        const char *name = s->directory.text;
        if (!*name || *name == '.' || strchr(name, '/') || strcmp(name, "wal") == 0 ||
            strcmp(name, "manifest") == 0)
            return FAIL(err, code, "\"%s\" cannot be the directory of an SSTable", name);
        if (s->generation >= m->next_generation ||
            s->generation <= (i ? s[-1].generation : m->removed_through))
            return FAIL(err, code, "generation %" PRIu64 " is out of sequence", s->generation);
    }
    return UPW_OK;
}

static upw_status decode(pb_pool *pool, shard_manifest *m, upw_error *err) {
    Pb__ShardManifest *from;
    unsigned seal;
    lance_uuid shard;
    TRY(unpack(pool, m->stored, &from, &seal, err));
    TRY(uuid_from_message(from->shard, &shard, err));
    if (!m->version) { /* The caller has no name to hold it to. */
        m->version = from->version;
        m->shard.id = shard;
    }
    if (from->version != m->version || !lance_uuid_equal(shard, m->shard.id))
        return FAIL(err, UPW_CORRUPT, "it says that it is version %" PRIu64 " of shard %s",
                    from->version, lance_uuid_text(shard).text);
    if (from->status > STATUS_SEALED)
        return FAIL(err, UPW_UNSUPPORTED, "the shard has the unknown status %u", from->status);
    if ((from->writer_epoch | from->replay_after | from->last_seen_position |
         from->next_generation) > INT64_MAX)
        return FAIL(err, UPW_CORRUPT, "one of its counters is beyond 2^63");
    m->spec_id = from->spec_id;
    m->writer_epoch = from->writer_epoch;
    m->replay_after = from->replay_after;
    m->last_seen_position = from->last_seen_position;
    m->next_generation = MAX(from->next_generation, 1);
    m->dropping = from->status == STATUS_SEALED;
    m->ours = seal & SEAL_PRESENT;
    const Pb__Sharing *shared = from->sharing;
    if (shared && shared->epoch && shared->epoch == from->writer_epoch)
        m->sharing = (shard_sharing){shared->epoch, shared->first_version, shared->fence_position,
                                     shared->holder, shared->holds};
    unknown_field_find(&from->base, &m->unknown);
    TRY(VEC_RESERVE(m->sstables, from->n_sstables, err));
    for (size_t i = 0; i < from->n_sstables; i++) {
        const Pb__Sstable *s = from->sstables[i];
        if (strcmp(s->directory, REMOVED_DIRECTORY) == 0) {
            m->removed_through = s->generation;
            continue;
        }
        sstable_info *to = &m->sstables.at[m->sstables.count++];
        *to = (sstable_info){s->generation, {{0}}, s->memory_bytes, s->rows, s->key_bytes};
        size_t size = strlen(s->directory);
        if (size >= sizeof to->directory.text)
            return FAIL(err, UPW_LIMIT, "an SSTable's directory has a name of %zu bytes", size);
        memcpy(to->directory.text, s->directory, size);
    }
    qsort(m->sstables.at, m->sstables.count, sizeof *m->sstables.at, compare_sstables);
    return check_sstables(m, UPW_CORRUPT, err);
}

upw_status shard_manifest_decode(buffer *file, shard_manifest *out, upw_error *err) {
    *out = (shard_manifest){.stored = buffer_ref(file)};
    pb_pool pool = {0};
    upw_status rc = decode(&pool, out, err);
    pb_pool_free(&pool);
    if (rc != UPW_OK) shard_manifest_free(out);
    return rc;
}

upw_status shard_manifest_load(store *st, shard_address shard, uint64_t version,
                               shard_manifest *out, upw_error *err) {
    *out = (shard_manifest){.shard = shard, .version = version};
    store_path path = shard_manifest_path(shard, version);
    TRY(store_get(st, path.text, &out->stored, err));
    pb_pool pool = {0};
    upw_status rc = decode(&pool, out, err);
    pb_pool_free(&pool);
    if (rc != UPW_OK) {
        error_prefix(err, "shard manifest %" PRIu64 " (%s/%s)", version, st->uri, path.text);
        shard_manifest_free(out);
    }
    return rc;
}

upw_status shard_manifest_read_receipt(const shard_manifest *m, last_entry entry, bool *known,
                                       bool *taken_in, upw_error *err) {
    pb_pool pool = {0};
    Pb__ShardManifest *from;
    upw_status rc = unpack(&pool, m->stored, &from, &(unsigned){0}, err);
    const Pb__Receipt *r = rc == UPW_OK && from->sharing ? from->sharing->receipt : NULL;
    *known = r && r->through == m->replay_after && r->after < entry.position &&
             r->n_authors == r->n_positions;
    *taken_in = false;
    for (size_t i = 0; *known && i < r->n_authors; i++)
        *taken_in |= r->authors[i] == entry.author && r->positions[i] == entry.position;
    pb_pool_free(&pool);
    return rc;
}

upw_status shard_manifest_probe(store *st, shard_address shard, uint64_t version, bool *changed,
                                upw_error *err) {
    return store_exists(st, shard_manifest_path(shard, version + 1).text, changed, err);
}

/* Gives 0 if the hint is of no use: missing, wrong, or far behind. */
static upw_status follow_hint(store *st, shard_address shard, uint64_t *latest, upw_error *err) {
    *latest = 0;
    uint64_t hint;
    TRY(hint_read(st, shard_hint_path(shard).text, &hint, err));
    for (uint64_t version = hint; version && version - hint < MAX_PROBES; version++) {
        bool found;
        TRY(store_exists(st, shard_manifest_path(shard, version).text, &found, err));
        if (found) continue;
        if (version > hint) *latest = version - 1;
        break;
    }
    return UPW_OK;
}

/* Say that a writer publishes version 7, and sleeps for hours before it writes the hint. If 7 is
 * permanent and 8 has been pruned, 7 then looks like the latest. So a permanent version is held
 * against the record of pruning. UPW_NOT_FOUND if the hint is of no use. */
static upw_status load_hinted(store *st, shard_address shard, shard_manifest *out, upw_error *err) {
    uint64_t latest, pruned;
    TRY(follow_hint(st, shard, &latest, err));
    if (!latest) return UPW_NOT_FOUND;
    TRY(shard_manifest_load(st, shard, latest, out, err));
    if (!shard_manifest_is_permanent(out)) return UPW_OK;
    upw_status rc = hint_read(st, shard_pruned_path(shard).text, &pruned, err);
    if (rc == UPW_OK && latest <= pruned) rc = UPW_NOT_FOUND;
    if (rc != UPW_OK) shard_manifest_free(out);
    return rc;
}

/* The highest version below `end` that a listing shows, or 0. */
static upw_status last_listed(store *st, shard_address shard, uint64_t end, uint64_t *out,
                              upw_error *err) {
    number_list versions;
    TRY(shard_manifest_versions(st, shard, &versions, err));
    size_t below = sorted_position(versions.at, versions.count, end);
    *out = below ? versions.at[below - 1] : 0;
    mem_free(versions.at);
    return UPW_OK;
}

upw_status shard_manifest_load_latest(store *st, shard_address shard, shard_manifest *out,
                                      upw_error *err) {
    *out = (shard_manifest){0};
    upw_status rc = load_hinted(st, shard, out, err);
    if (rc != UPW_NOT_FOUND) return rc;
    *out = shard_manifest_before_first(shard);
    uint64_t latest;
    TRY(last_listed(st, shard, UINT64_MAX, &latest, err));
    if (!latest) return UPW_OK;
    TRY(shard_manifest_load(st, shard, latest, out, err));
    out->unhinted = true;
    return UPW_OK;
}

upw_status shard_manifest_load_before(store *st, shard_address shard, uint64_t version,
                                      shard_manifest *out, upw_error *err) {
    upw_status rc = shard_manifest_load(st, shard, version - 1, out, err);
    if (rc != UPW_NOT_FOUND) return rc;
    TRY(last_listed(st, shard, version - 1, &version, err));
    return version ? shard_manifest_load(st, shard, version, out, err) : rc;
}

/* ---- Publishing ---- */

static upw_status encode_sstable(pb_pool *pool, const sstable_info *s, Pb__ShardManifest *to,
                                 upw_error *err) {
    Pb__Sstable *entry;
    TRY(PB_MESSAGE(pool, entry, &pb__sstable__descriptor, err));
    to->sstables[to->n_sstables++] = entry;
    entry->generation = s->generation;
    entry->memory_bytes = s->memory_bytes;
    entry->rows = s->rows;
    entry->key_bytes = s->key_bytes;
    return (entry->directory = pb_strdup(pool, s->directory.text)) ? UPW_OK : FAIL_MEMORY(err);
}

static upw_status encode_sstables(pb_pool *pool, const shard_manifest *m, Pb__ShardManifest *to,
                                  upw_error *err) {
    TRY(PB_NEW(pool, to->sstables, m->sstables.count + 1, err));
    to->n_sstables = 0;
    if (m->removed_through)
        TRY(encode_sstable(pool, &(sstable_info){m->removed_through, {REMOVED_DIRECTORY}}, to,
                           err));
    for (size_t i = 0; i < m->sstables.count; i++)
        TRY(encode_sstable(pool, &m->sstables.at[i], to, err));
    return UPW_OK;
}

static upw_status encode_receipt(pb_pool *pool, const shard_manifest *m, Pb__Receipt **out,
                                 upw_error *err) {
    size_t count = m->receipt->entries.count;
    TRY(PB_MESSAGE(pool, *out, &pb__receipt__descriptor, err));
    Pb__Receipt *to = *out;
    TRY(PB_NEW(pool, to->authors, count + 1, err));
    TRY(PB_NEW(pool, to->positions, count + 1, err));
    to->after = m->receipt->after;
    to->through = m->replay_after;
    to->n_authors = to->n_positions = count;
    for (size_t i = 0; i < count; i++) {
        to->authors[i] = m->receipt->entries.at[i].author;
        to->positions[i] = m->receipt->entries.at[i].position;
    }
    return UPW_OK;
}

static upw_status encode_sharing(pb_pool *pool, const shard_manifest *m, Pb__Sharing **out,
                                 upw_error *err) {
    *out = NULL;
    if (!m->sharing.epoch || m->sharing.epoch != m->writer_epoch) return UPW_OK;
    TRY(PB_MESSAGE(pool, *out, &pb__sharing__descriptor, err));
    Pb__Sharing *to = *out;
    to->epoch = m->sharing.epoch;
    to->first_version = m->sharing.first_version;
    to->fence_position = m->sharing.fence_position;
    to->holder = m->sharing.holder;
    to->holds = m->sharing.holds;
    return m->receipt ? encode_receipt(pool, m, &to->receipt, err) : UPW_OK;
}

static upw_status encode_next(pb_pool *pool, const shard_manifest *m, bytes *file, upw_error *err) {
    Pb__ShardManifest *to;
    unsigned seal;
    if (m->stored)
        TRY(unpack(pool, m->stored, &to, &seal, err));
    else
        TRY(PB_MESSAGE(pool, to, &pb__shard_manifest__descriptor, err));
    TRY(uuid_to_message(pool, m->shard.id, &to->shard, err));
    to->version = m->version + 1;
    to->spec_id = m->spec_id;
    to->writer_epoch = m->writer_epoch;
    to->replay_after = m->replay_after;
    to->last_seen_position = m->last_seen_position;
    to->next_generation = m->next_generation;
    to->status = m->dropping ? STATUS_SEALED : STATUS_ACTIVE;
    TRY(encode_sstables(pool, m, to, err));
    TRY(encode_sharing(pool, m, &to->sharing, err));
    return pb_pack(&to->base, file, err);
}

upw_status shard_manifest_sync(store *st, shard_manifest *m, upw_error *err) {
    if (m->durable || m->version == 0) return UPW_OK;
    store_path path = shard_manifest_path(m->shard, m->version);
    TRY(store_sync(st, (const char *[]){path.text}, 1, err));
    m->durable = true;
    return UPW_OK;
}

upw_status shard_manifest_check_writable(const shard_manifest *m, upw_error *err) {
    upw_status rc = unknown_field_check(m->unknown, NULL, err);
    if (rc != UPW_OK) error_prefix(err, "%s", shard_manifest_path(m->shard, m->version).text);
    return rc;
}

static upw_status publish_and_announce(store *st, const shard_manifest *m, slice file, bool sync,
                                       upw_error *err) {
    board *b = store_board_for_writing(st), *if_new = m->version ? NULL : b;
    unsigned slot = shard_board_slot(m->shard.id);
    board_begin_change(if_new, BOARD_NEW_SHARDS, NULL);
    board_begin_change(b, slot, NULL);
    upw_status rc =
        publish_sealed(st, shard_manifest_path(m->shard, m->version + 1).text, file, sync, err);
    board_end_change(b, slot, NULL);
    board_end_change(if_new, BOARD_NEW_SHARDS, NULL);
    return rc;
}

upw_status shard_manifest_put(store *st, env *e, shard_manifest *m, bool sync, upw_error *err) {
    TRY(shard_manifest_check_writable(m, err));
    TRY(check_sstables(m, UPW_INVALID, err));
    pb_pool pool = {0};
    bytes file = {0};
    upw_status rc;
    CHECK(seal_begin(&file, e, sync, err));
    CHECK(encode_next(&pool, m, &file, err));
    seal_finish(&file, 0);
    /* Say that version 8 survives a power loss and the unsynced version 7 does not. Readers count
     * upwards from the hint, and would stop at 6. So the previous version is synced first. */
    if (sync) CHECK(shard_manifest_sync(st, m, err));
    CHECK(publish_and_announce(st, m, bytes_slice(&file), sync, err));
    buffer_unref(m->stored);
    m->stored = bytes_finish(&file);
    m->ours = true;
    m->durable = sync;
    m->version++;
done:
    bytes_free(&file);
    pb_pool_free(&pool);
    return rc;
}

/* Say that we load version 7 and sleep for hours, while others publish 8 to 90 and prune 8. A put
 * of 8 would then succeed. So we first see that 7 is still the latest, which the hint usually
 * tells. The first version is permanent, and needs no such care. */
static upw_status require_latest(store *st, const shard_manifest *m, upw_error *err) {
    uint64_t latest = 0;
    if (m->version) TRY(hint_read(st, shard_hint_path(m->shard).text, &latest, err));
    if (latest == m->version) return UPW_OK;
    bool overtaken;
    TRY(shard_manifest_probe(st, m->shard, m->version, &overtaken, err));
    if (!overtaken) TRY(last_listed(st, m->shard, UINT64_MAX, &latest, err));
    if (!overtaken && latest <= m->version) return UPW_OK;
    return FAIL(err, UPW_CONFLICT, "another writer published %s first",
                shard_manifest_path(m->shard, m->version + 1).text);
}

/* The sleep may also come between that look and the put, or after the put. If the version is old
 * enough to prune, nothing tells which it was. */
static upw_status judge_late_put(store *st, const shard_manifest *m, bool *is_latest,
                                 upw_error *err) {
    uint64_t latest;
    if (last_listed(st, m->shard, UINT64_MAX, &latest, NULL) != UPW_OK) latest = UINT64_MAX;
    *is_latest = latest == m->version;
    if (latest < m->version + SHARD_MANIFEST_KEPT_VERSIONS) return UPW_OK;
    return FAIL(err, UPW_OUTCOME_UNKNOWN,
                "%s may or may not have been published: this process was held up for too long",
                shard_manifest_path(m->shard, m->version).text);
}

upw_status shard_manifest_publish(store *st, env *e, shard_manifest *m, bool sync, upw_error *err) {
    clock_pair started = clock_pair_now(e);
    TRY(require_latest(st, m, err));
    TRY(shard_manifest_put(st, e, m, sync, err));
    bool is_latest = true;
    if (!clock_pair_is_within(started, clock_pair_now(e), SHARD_MANIFEST_TRUST_NS))
        TRY(judge_late_put(st, m, &is_latest, err));
    /* Once there can be gaps, LanceDB needs a hint that power loss cannot tear. */
    unsigned flags = m->version > SHARD_MANIFEST_KEPT_VERSIONS ? PUT_SYNC_BYTES : 0;
    if (is_latest) (void)!hint_put(st, shard_hint_path(m->shard).text, m->version, flags, NULL);
    return UPW_OK;
}

upw_status shard_manifest_secure_hint(store *st, shard_manifest *m, upw_error *err) {
    store_path path = shard_hint_path(m->shard);
    uint64_t hint;
    TRY(shard_manifest_sync(st, m, err));
    TRY(hint_read(st, path.text, &hint, err));
    store_path hinted = shard_manifest_path(m->shard, hint);
    bool is_good = hint == m->version;
    if (hint > m->version) TRY(store_exists(st, hinted.text, &is_good, err));
    return is_good ? store_sync(st, (const char *[]){hinted.text, path.text}, 2, err)
                   : hint_put(st, path.text, m->version, PUT_SYNC, err);
}

uint64_t shard_compacted_generation(const manifest *base, const shard_manifest *m) {
    bool is_its_mem_wal = base && base->mem_wal &&
                          mem_wal_directory_equal(&base->mem_wal->directory, &m->shard.directory);
    uint64_t recorded = is_its_mem_wal ? manifest_compacted_generation(base, m->shard.id) : 0;
    return MAX(recorded, m->removed_through);
}

upw_status shard_manifest_copy(const shard_manifest *from, shard_manifest *to, upw_error *err) {
    *to = *from;
    to->sstables.at = mem_dup(from->sstables.at, from->sstables.count * sizeof *from->sstables.at);
    to->sstables.capacity = from->sstables.count;
    if (!to->sstables.at) {
        *to = (shard_manifest){0};
        return FAIL_MEMORY(err);
    }
    buffer_ref(to->stored);
    return UPW_OK;
}

void shard_manifest_free(shard_manifest *m) {
    mem_free(m->sstables.at);
    buffer_unref(m->stored);
    *m = (shard_manifest){0};
}
