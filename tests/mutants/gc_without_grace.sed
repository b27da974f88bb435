# src/gc/gc_shards.c: clean-up removes flushed WAL entries from a remote store at once.
s/found->listed_ns + WAL_GRACE_NS/found->listed_ns/
