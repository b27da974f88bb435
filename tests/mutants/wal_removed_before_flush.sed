# src/shard/generation.c: WAL entries are removed before the manifest lists their SSTable.
s|^\( *\)TRY(sstable_write(|\1wal_trim(res, (wal_range){f->address, MAX(f->replay_after, f->fence_position + 1), f->memtable.last_position});\n&|
