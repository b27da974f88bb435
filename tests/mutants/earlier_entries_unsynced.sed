# src/wal/writer.c: a sync commit does not sync the entries before it.
/if (label.sync == WAL_SYNCED) TRY(sync_earlier_entries/d
s/sync_earlier_entries(w, wal_patience_ns(w, started_ns), err)/UPW_OK/
