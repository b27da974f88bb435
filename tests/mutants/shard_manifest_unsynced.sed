# src/lsm/flush.c: the manifest that lists an SSTable is not synced.
s/shard_manifest_publish(t->store, t->env, &m, true/shard_manifest_publish(t->store, t->env, \&m, false/
