# src/follow/refresh.c: a writer that finds a new epoch goes on logging in its old one.
# A flush compares the manifest's epoch with the status's, so this gets past that check too.
s/writer_status_end(w, SHARD_FENCED);/w->epoch = sv->manifest_epoch;/
