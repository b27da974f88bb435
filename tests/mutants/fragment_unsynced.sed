# src/commit/new_fragments.c: a compacted fragment's data file is not synced.
s/file_writer_finish(to.writer, PUT_SYNC/file_writer_finish(to.writer, 0/
