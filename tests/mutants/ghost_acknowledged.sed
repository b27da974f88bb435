# src/wal/receipt.c: a put at a position that was flushed and removed is acknowledged.
s/if (reply == UPW_OK && remote && is_within_grace(w, w->manifest_confirmed))/if (reply == UPW_OK)/
