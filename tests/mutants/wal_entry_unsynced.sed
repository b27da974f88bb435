# src/wal/writer.c: a sync commit does not sync its WAL entry.
s/PUT_IF_ABSENT | (sync ? PUT_SYNC : 0)/PUT_IF_ABSENT/
