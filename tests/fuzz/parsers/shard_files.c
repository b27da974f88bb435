/* Any bytes as each of a shard's small files: its manifest, that one's hint, a WAL entry and the
 * container of a sidecar. */
#include "follow/baseline.h"
#include "parsers.h"
#include "segment/kill_list.h"
#include "support/data_files.h"
#include "support/random_rows.h"

/* One that loads must be one that can be followed. */
void fuzz_shard_manifest(slice input) {
    store *s = scratch_store();
    shard_address shard = {MEM_WAL_DIRECTORY, shard_id_unsharded()};
    store_path hint = store_join(shard_directory(shard).text, "manifest/version_hint.json");
    ASSERT(store_put(s, shard_manifest_path(shard, 1).text, &input, 1, 0, NULL) == UPW_OK);
    ASSERT(store_put(s, hint.text, &input, 1, 0, NULL) == UPW_OK);
    shard_manifest m, next = {0};
    if (shard_manifest_load_latest(s, shard, &m, NULL) == UPW_OK && !m.unknown.message) {
        ASSERT(shard_manifest_publish(s, env_system(), &m, false, NULL) == UPW_OK);
        ASSERT(shard_manifest_load_latest(s, shard, &next, NULL) == UPW_OK);
        ASSERT(next.version == 2 && next.sstables.count == m.sstables.count);
    }
    shard_manifest_free(&m);
    shard_manifest_free(&next);
    store_unref(s);
}

/* The second reading uses the schema that the first one kept, and must agree with it. */
void fuzz_wal_entry(slice input) {
    buffer *stored;
    wal_entry entry = {0};
    ASSERT(buffer_copy(input, &stored, NULL) == UPW_OK);
    upw_status rc = wal_decode(stored, 0, &entry, NULL);
    size_t batches = entry.batches.count;
    ASSERT(wal_decode(stored, 0, &entry, NULL) == rc && entry.batches.count == batches);
    for (size_t i = 0; rc == UPW_OK && i < batches; i++)
        if (entry.batches.at[i]->length <= input.size)
            expect_valid_array(&entry.schema->root, entry.batches.at[i]);
    if (rc == UPW_OK) fuzz_kill_list(entry.kill_list);
    wal_entry_free(&entry);
    buffer_unref(stored);
}

void fuzz_sidecar_container(slice input) {
    store *s = scratch_store();
    sidecar_name name = {{"sidecar"}};
    blob *opened = NULL;
    ASSERT(store_put(s, name.path.text, &input, 1, 0, NULL) == UPW_OK);
    if (sidecar_open(s, &name, 0, &opened, NULL) == UPW_OK &&
        blob_need(opened, 0, opened->bytes.size, NULL) == UPW_OK)
        ASSERT(opened->bytes.size < input.size &&
               memcmp(opened->bytes.data, input.data, opened->bytes.size) == 0);
    blob_unref(opened);
    store_unref(s);
}

void fuzz_kill_list(slice input) {
    enum { SEGMENTS = 4, ROWS = 1000 };
    kill_list_reader reader = {input};
    for (uint64_t n = 0; n < 2 * (uint64_t)SEGMENTS; n++) {
        slice rows;
        if (!kill_list_find(&reader, n % SEGMENTS, ROWS, &rows)) continue;
        ASSERT(rows.data >= input.data && rows.data + rows.size <= input.data + input.size);
        for (size_t at = 0; at < rows.size; at += sizeof(uint32_t))
            ASSERT(load_u32(rows.data + at) < ROWS);
    }
}

void fuzz_baseline(slice input) {
    buffer *words;
    baseline b = {0};
    ASSERT(buffer_copy(input, &words, NULL) == UPW_OK);
    if (baseline_parse(words, &b, NULL) == UPW_OK) {
        const uint64_t *end = (const uint64_t *)(words->data + words->size);
        ASSERT(b.states + 2 * b.state_count <= end);
        for (size_t i = 0; i < b.generations.count; i++) {
            const baseline_generation *g = &b.generations.at[i];
            ASSERT(g->deleted + g->word_count <= b.states &&
                   baseline_find(&b, g->shard, g->number));
        }
    }
    baseline_free(&b);
    buffer_unref(words);
}
