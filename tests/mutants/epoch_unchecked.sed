# src/lsm/claim.c: a writer does not check its epoch in the shard's manifest.
s/if (out->writer_epoch == epoch) return/if (epoch) return/
