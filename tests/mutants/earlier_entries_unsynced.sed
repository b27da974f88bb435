# src/wal/writer.c: a sync commit does not sync the entries before it.
/if (sync) TRY(sync_earlier_entries/d
