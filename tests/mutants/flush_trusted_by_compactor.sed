# src/commit/compact.c: a compactor does not sync the shard manifests that it rests on.
s/sync_flushes(res->store, deduplicated, err)/UPW_OK/
