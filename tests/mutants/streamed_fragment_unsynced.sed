# src/commit/fragment_stream.c: the data file of a write to the base table is not synced.
s/file_writer_finish(w, PUT_SYNC/file_writer_finish(w, 0/
