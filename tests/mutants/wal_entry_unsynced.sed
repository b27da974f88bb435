# src/wal/writer.c: a sync commit does not sync its WAL entry.
s/parts, count, label.sync != WAL_UNSYNCED}/parts, count, false}/
