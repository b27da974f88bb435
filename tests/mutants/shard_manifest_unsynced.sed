# src/shard/generation.c: the manifest that lists an SSTable is not synced.
s/shard_manifest_publish(res->store, res->env, m, true/shard_manifest_publish(res->store, res->env, m, false/
