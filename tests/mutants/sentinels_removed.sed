# src/lsm/gc_shards.c: clean-up removes fence sentinels.
/if (!goes) continue;/d
