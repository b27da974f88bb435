# src/shard/generation.c: a flush removes its WAL entries from a remote store at once.
s/if (!store_is_remote(res->store)) return flushed;/return flushed;/
