# src/segment/sstable.c: an SSTable's data file is not synced.
s/file_writer_finish(w, PUT_SYNC/file_writer_finish(w, 0/
