# src/wal/trim.c: clean-up removes fence sentinels.
/if (!goes) continue;/d
