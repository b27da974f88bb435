# src/wal/fence.c: a writer does not check its epoch in the shard's manifest.
s/if (out->writer_epoch == w->epoch) return/if (w->epoch) return/
