/* Any bytes as version 1 of a shard's manifest, and as its hint. One that loads must be one that
 * can be followed. */
#include "lance/shard_manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lance_uuid shard = shard_id_unsharded();
    store_path hint = store_join(shard_directory(shard).text, "manifest/version_hint.json");
    slice input = slice_of(data, size);
    store *s;
    ASSERT(store_open("memory://", env_system(), &s, NULL) == UPW_OK);
    ASSERT(store_put(s, shard_manifest_path(shard, 1).text, &input, 1, 0, NULL) == UPW_OK);
    ASSERT(store_put(s, hint.text, &input, 1, 0, NULL) == UPW_OK);
    shard_manifest m, next = {0};
    if (shard_manifest_load_latest(s, shard, &m, NULL) == UPW_OK) {
        ASSERT(shard_manifest_publish(s, env_system(), &m, false, NULL) == UPW_OK);
        ASSERT(shard_manifest_load_latest(s, shard, &next, NULL) == UPW_OK);
        ASSERT(next.version == 2 && next.sstables.count == m.sstables.count);
    }
    shard_manifest_free(&m);
    shard_manifest_free(&next);
    store_unref(s);
    return 0;
}
