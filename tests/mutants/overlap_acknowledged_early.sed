# src/wal/writer.c: an overlapped sync commit does not wait for the entries before it.
s/sync_earlier_entries(w, wal_patience_ns(w, started_ns), err)/UPW_OK/
