#include "wal/entry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "arrow/dictionary.h"
#include "base/hash.h"
#include "catalog/reconcile.h"
#include "catalog/tombstones.h"
#include "wal/files.h"

#define EPOCH_KEY "writer_epoch"
#define SENTINEL_KEY "fence_sentinel"
#define SYNCED_KEY "upwell.synced"
#define BYTES_SYNCED_KEY "upwell.bytes_synced"
#define REMOVABLE_KEY "upwell.removable"
#define SYNCED_TAG "UPWELL.S"
#define UNSYNCED_TAG "UPWELL.U"
#define KILL_LIST_TAG "UPWELL.K"
#define SYNCED_BIT (UINT64_C(1) << 63)
#define END_MARKER "\xff\xff\xff\xff\0\0\0\0"
#define TRAILER_MAGIC "UPWELLWL"
enum { TRAILER_BYTES = 24, CHECKSUM_AT = 8, MAGIC_AT = 16, SUM_BLOCK = 4096 };
enum { EXTRA_BYTES = 24, AUTHOR_AT = 8, TAG_AT = 16 }; /* The line before the trailer. */
enum { KILL_LIST_END_BYTES = 16 };
/* A new header takes time to make, so a kept one serves while its null columns cost this little.
 * Each counts for the bytes of its nulls, and something for being described. */
enum { MAX_WASTE = 1024, WASTE_PER_COLUMN = 64 };

static upw_status metadata_set_number(metadata *m, const char *key, uint64_t number,
                                      upw_error *err) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return metadata_set(m, key, slice_of_text(text), err);
}

uint64_t metadata_number(const metadata *m, const char *key) {
    const char *text = metadata_get(m, key);
    return text ? strtoull(text, NULL, 10) : 0;
}

/* The checksum chains the hashes of 4 KiB blocks, so it does not depend on how `parts` is cut. */
static uint64_t checksum(const slice *parts, size_t count, uint64_t position) {
    uint8_t block[SUM_BLOCK];
    size_t filled = 0;
    uint64_t sum = position;
    for (size_t i = 0; i < count; i++) {
        for (slice rest = parts[i]; rest.size;) {
            size_t taken = MIN(SUM_BLOCK - filled, rest.size);
            const uint8_t *whole = rest.data;
            if (taken < SUM_BLOCK) {
                memcpy(block + filled, rest.data, taken);
                whole = block;
            }
            filled = (filled + taken) % SUM_BLOCK;
            if (!filled) sum = hash_u64(sum + hash_bytes(whole, SUM_BLOCK, 0));
            rest = slice_of(rest.data + taken, rest.size - taken);
        }
    }
    return hash_u64(sum + hash_bytes(block, filled, 0));
}

/* The field whose metadata holds our keys. */
static field *stamped_field(const schema *s) {
    ptrdiff_t at = field_child_named(&s->root, TOMBSTONE_COLUMN);
    return (field *)(at < 0 ? &s->root : &s->root.children[at]);
}

static upw_status add_columns(const catalog *c, const bool *wanted, field *root, upw_error *err) {
    field f;
    for (size_t i = 0; i < catalog_column_count(c); i++) {
        if (!wanted[i]) continue;
        TRY(field_copy(&c->fresh_schema->root.children[i], &f, err));
        TRY(field_add_child(root, &f, err));
    }
    TRY(field_init(&f, TOMBSTONE_COLUMN, TYPE_BOOL, false, err));
    return field_add_child(root, &f, err);
}

static upw_status describe_entry(const catalog *c, wal_header *h, upw_error *err) {
    TRY(schema_new(&h->schema, err));
    metadata *meta = &h->schema->root.meta;
    TRY(c ? add_columns(c, h->has_column, &h->schema->root, err)
          : metadata_set(meta, SENTINEL_KEY, slice_of_text("true"), err));
    TRY(metadata_set_number(meta, EPOCH_KEY, h->epoch, err));
    meta = &stamped_field(h->schema)->meta;
    TRY(metadata_set_number(meta, BASE_VERSION_KEY, h->version, err));
    if (h->sync)
        TRY(metadata_set(meta, h->sync == WAL_SYNCED ? SYNCED_KEY : BYTES_SYNCED_KEY,
                         slice_of_text("true"), err));
    if (h->removable) { /* Its value makes the entry too large to pass for a fence by its size. */
        char padding[WAL_SURELY_FENCE_BYTES / 2];
        memset(padding, ' ', sizeof padding);
        TRY(metadata_set(meta, REMOVABLE_KEY, slice_of(padding, sizeof padding), err));
    }
    return ipc_schema_message(h->schema, IPC_FIELD_IDS, &h->message, err);
}

static void header_free(wal_header *h) {
    schema_unref(h->schema);
    buffer_unref(h->message);
    mem_free(h->has_column);
    *h = (wal_header){0};
}

static size_t column_count(const wal_encoder *e) {
    return e->catalog ? catalog_column_count(e->catalog) : 0;
}

static bool needs_column(const wal_encoder *e, size_t position) {
    for (size_t i = 0; i < e->batches.count; i++)
        if (!array_is_all_null(e->batches.at[i].rows->children[position])) return true;
    return catalog_column(e->catalog, position)->key_position != 0;
}

/* Whether these columns, or all if `has_column` is NULL, hold the entry and little else. */
static bool columns_suit(const wal_encoder *e, const bool *has_column) {
    size_t waste = 0;
    for (size_t position = 0; position < column_count(e) && waste < MAX_WASTE; position++) {
        bool has = !has_column || has_column[position];
        if (has == needs_column(e, position)) continue;
        if (!has) return false;
        waste += WASTE_PER_COLUMN;
        for (size_t i = 0; i < e->batches.count; i++)
            waste += array_bytes(e->batches.at[i].rows->children[position]);
    }
    return waste < MAX_WASTE;
}

static upw_status choose_header(wal_encoder *e, const wal_header **out, upw_error *err) {
    uint64_t version = e->catalog ? e->catalog->version : 0;
    for (size_t i = 0; i < COUNT_OF(e->headers); i++) {
        const wal_header *h = *out = &e->headers[i];
        if (h->message && h->version == version && h->epoch == e->label.epoch &&
            h->sync == e->label.sync && h->removable == e->label.removable &&
            columns_suit(e, h->has_column))
            return UPW_OK;
    }
    wal_header *h = &e->headers[e->headers_made++ % COUNT_OF(e->headers)];
    header_free(h);
    *h = (wal_header){.version = version,
                      .epoch = e->label.epoch,
                      .sync = e->label.sync,
                      .removable = e->label.removable};
    TRY(ALLOC(h->has_column, column_count(e), err));
    bool all = columns_suit(e, NULL);
    for (size_t i = 0; i < column_count(e); i++) h->has_column[i] = all || needs_column(e, i);
    *out = h;
    return describe_entry(e->catalog, h, err);
}

void wal_begin(wal_encoder *e, const catalog *c) {
    e->catalog = c;
    e->batches.count = e->kill_list.size = 0;
}

upw_status wal_add(wal_encoder *e, const array *rows, bool deletions, upw_error *err) {
    return VEC_PUSH(e->batches, ((wal_batch){rows, deletions}), err);
}

/* Adds as many rows from `*start` as one set of dictionaries holds, and moves it past them. */
static upw_status add_some(wal_encoder *e, const schema *s, const array *batch, size_t *start,
                           upw_error *err) {
    size_t end = batch->length;
    array *some;
    TRY(dictionary_fit(&s->root, batch, *start, &end, err));
    TRY(array_slice(batch, *start, MAX(end - *start, 1), &some, err));
    *start += some->length;
    upw_status rc = ipc_write_sparse_batch(&e->output, s, some, err);
    array_unref(some);
    return rc;
}

static upw_status encode_batch(wal_encoder *e, const wal_header *h, wal_batch from,
                               upw_error *err) {
    size_t length = from.rows->length, columns = 0;
    array *batch;
    TRY(array_new_struct(h->schema->root.child_count, length, &batch, err));
    for (size_t i = 0; i < from.rows->child_count; i++)
        if (h->has_column[i]) batch->children[columns++] = array_ref(from.rows->children[i]);
    upw_status rc;
    CHECK(tombstones_of(NULL, length, &batch->children[columns], err));
    if (from.deletions) bits_fill((void *)batch->children[columns]->values, 0, length, true);
    for (size_t start = 0; start < length;) CHECK(add_some(e, h->schema, batch, &start, err));
done:
    array_unref(batch);
    return rc;
}

static upw_status add_kill_list(wal_encoder *e, upw_error *err) {
    uint8_t end[KILL_LIST_END_BYTES];
    store_u64(end, e->kill_list.size);
    memcpy(end + sizeof(uint64_t), KILL_LIST_TAG, sizeof end - sizeof(uint64_t));
    TRY(ipc_output_add(&e->output, bytes_slice(&e->kill_list), err));
    return ipc_output_add(&e->output, slice_of(end, sizeof end), err); /* Which copies so few. */
}

upw_status wal_finish(wal_encoder *e, wal_label label, const slice **parts, size_t *count,
                      upw_error *err) {
    const wal_header *h;
    uint8_t *extra = e->footer, *trailer = extra + EXTRA_BYTES;
    e->label = label;
    ipc_output_clear(&e->output);
    TRY(choose_header(e, &h, err));
    TRY(ipc_output_add(&e->output, buffer_slice(h->message), err));
    for (size_t i = 0; i < e->batches.count; i++) TRY(encode_batch(e, h, e->batches.at[i], err));
    TRY(ipc_write_end(&e->output, err));
    if (e->kill_list.size) TRY(add_kill_list(e, err));

    store_u64(extra, label.synced_through);
    store_u64(extra + AUTHOR_AT, label.author);
    memcpy(extra + TAG_AT, label.sync ? SYNCED_TAG : UNSYNCED_TAG, EXTRA_BYTES - TAG_AT);
    TRY(ipc_output_add(&e->output, slice_of(extra, EXTRA_BYTES), err));
    TRY(ipc_output_slices(&e->output, parts, count, err));

    uint64_t position = label.position | (label.sync == WAL_SYNCED ? SYNCED_BIT : 0);
    store_u64(trailer, position);
    store_u64(trailer + CHECKSUM_AT, checksum(*parts, *count, position));
    memcpy(trailer + MAGIC_AT, TRAILER_MAGIC, TRAILER_BYTES - MAGIC_AT);
    TRY(ipc_output_add(&e->output, slice_of(trailer, TRAILER_BYTES), err));
    return ipc_output_slices(&e->output, parts, count, err);
}

bool wal_is_finished_entry(const wal_encoder *e, slice stored) {
    return stored.size == e->output.size &&
           memcmp(stored.data + stored.size - sizeof e->footer, e->footer, sizeof e->footer) == 0;
}

void wal_encoder_free(wal_encoder *e) {
    for (size_t i = 0; i < COUNT_OF(e->headers); i++) header_free(&e->headers[i]);
    mem_free(e->batches.at);
    bytes_free(&e->kill_list);
    ipc_output_free(&e->output);
}

static bool mentions(slice text, const char *word) {
    return text.size && memmem(text.data, text.size, word, strlen(word));
}

static bool ends_with(slice stored, const char *last_eight) {
    return stored.size >= TRAILER_BYTES &&
           memcmp(stored.data + stored.size - 8, last_eight, 8) == 0;
}

static slice before_trailer(slice stored) {
    return slice_of(stored.data, stored.size - TRAILER_BYTES);
}

/* Judges a damaged entry by its trailer and the words in its schema message, which need not parse.
 */
static void guess_origin(slice stored, bool has_trailer, wal_entry *entry) {
    bool marked = has_trailer && load_u64(stored.data + stored.size - TRAILER_BYTES) & SYNCED_BIT;
    bool tagged = has_trailer && ends_with(before_trailer(stored), SYNCED_TAG);
    /* Ours names its epoch before it names us, so one that has lost its end proves nothing. */
    bool plain_stream = ends_with(stored, END_MARKER);
    if (stored.size >= 8) stored.size = MIN(stored.size, 8 + (size_t)load_u32(stored.data + 4));
    entry->synced = marked || mentions(stored, SYNCED_KEY);
    entry->bytes_synced = tagged || mentions(stored, BYTES_SYNCED_KEY);
    entry->synced_through = 0;
    entry->foreign = plain_stream && !mentions(stored, "upwell.") && mentions(stored, EPOCH_KEY);
}

static upw_status check_trailer(slice stored, uint64_t position, upw_error *err) {
    slice body = before_trailer(stored);
    uint64_t written_at = load_u64(body.data + body.size);
    if (load_u64(body.data + body.size + CHECKSUM_AT) != checksum(&body, 1, written_at))
        return FAIL(err, UPW_CORRUPT, "it fails its checksum");
    written_at &= ~SYNCED_BIT;
    if (position && written_at != position)
        return FAIL(err, UPW_CORRUPT, "it was written as entry %" PRIu64, written_at);
    return UPW_OK;
}

static void drop_batches(wal_entry *entry) {
    while (entry->batches.count) array_unref(entry->batches.at[--entry->batches.count]);
}

static slice kill_list_ending(slice body) {
    if (!ends_with(body, KILL_LIST_TAG)) return (slice){0};
    size_t end = body.size - KILL_LIST_END_BYTES;
    uint64_t size = load_u64(body.data + end);
    return size <= end ? slice_of(body.data + end - size, size) : (slice){0};
}

static void read_extra(slice body, wal_entry *entry) {
    entry->bytes_synced = ends_with(body, SYNCED_TAG);
    bool has_extra = entry->bytes_synced || ends_with(body, UNSYNCED_TAG);
    entry->synced_through = has_extra ? load_u64(body.data + body.size - EXTRA_BYTES) : 0;
    entry->author = has_extra ? load_u64(body.data + body.size - EXTRA_BYTES + AUTHOR_AT) : 0;
    entry->kill_list =
        has_extra ? kill_list_ending(slice_of(body.data, body.size - EXTRA_BYTES)) : (slice){0};
}

static upw_status parse(buffer *stored, bool has_trailer, wal_entry *entry, upw_error *err) {
    static const ipc_read_options options = {.stored = true};
    TRY(entry->reader ? ipc_reopen_buffer(entry->reader, stored, err)
                      : ipc_open_buffer(stored, &options, &entry->reader, err));
    entry->schema = ipc_schema(entry->reader);
    const metadata *meta = &entry->schema->root.meta, *ours = &stamped_field(entry->schema)->meta;
    if (!has_trailer && metadata_get(ours, BASE_VERSION_KEY))
        return FAIL(err, UPW_CORRUPT, "it is cut short");
    if (!metadata_get(meta, EPOCH_KEY)) return FAIL(err, UPW_CORRUPT, "it has no " EPOCH_KEY);
    for (;;) {
        array *batch;
        TRY(VEC_RESERVE(entry->batches, 1, err));
        TRY(ipc_next(entry->reader, &batch, err));
        if (!batch) break;
        entry->batches.at[entry->batches.count++] = batch;
    }
    entry->epoch = metadata_number(meta, EPOCH_KEY);
    entry->base_version = metadata_number(ours, BASE_VERSION_KEY);
    entry->sentinel = entry->schema->root.child_count == 0;
    entry->synced = has_trailer && metadata_get(ours, SYNCED_KEY);
    entry->removable = entry->sentinel && metadata_get(ours, REMOVABLE_KEY);
    entry->foreign = !has_trailer;
    read_extra(has_trailer ? before_trailer(buffer_slice(stored)) : (slice){0}, entry);
    return UPW_OK;
}

upw_status wal_decode(buffer *stored, uint64_t position, wal_entry *entry, upw_error *err) {
    drop_batches(entry);
    slice whole = buffer_slice(stored);
    bool has_trailer = ends_with(whole, TRAILER_MAGIC);
    entry->stored_bytes = whole.size;
    upw_status rc = UPW_OK;
    if (has_trailer)
        rc = check_trailer(whole, position, err);
    else if (!ends_with(whole, END_MARKER))
        rc = FAIL(err, UPW_CORRUPT, "it is cut short, or its end is damaged");
    if (rc == UPW_OK) rc = parse(stored, has_trailer, entry, err);
    if (rc != UPW_OK) guess_origin(whole, has_trailer, entry);
    return rc;
}

upw_status wal_read(store *st, shard_address shard, uint64_t position, wal_entry *entry,
                    upw_error *err) {
    store_path path = wal_entry_path(shard, position);
    buffer *stored;
    TRY(store_get(st, path.text, &stored, err));
    upw_status rc = wal_decode(stored, position, entry, err);
    buffer_unref(stored);
    if (rc != UPW_OK) error_prefix(err, "WAL entry %" PRIu64 " (%s)", position, path.text);
    return rc;
}

void wal_entry_free(wal_entry *entry) {
    drop_batches(entry);
    mem_free(entry->batches.at);
    ipc_close(entry->reader);
    *entry = (wal_entry){0};
}
