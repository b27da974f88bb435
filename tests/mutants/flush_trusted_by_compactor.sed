# src/commit/compact.c: a compactor does not sync the shard manifests that it rests on.
s/sync_others_flushes(res->store, resolved, err)/UPW_OK/
