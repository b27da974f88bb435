# src/lsm/compact.c: a compactor does not sync the shard manifests that it rests on.
s/table_sync_flushes(edit->table, s, err)/UPW_OK/
