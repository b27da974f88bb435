# src/shard/flush.c: a memtable is frozen while writes are still queued.
/^upw_status shard_freeze/,/^}/{/shard_drain/d}
