# src/lsm/flush.c: WAL entries are removed before the manifest lists their SSTable.
s|^\( *\)upw_status rc = f.shard ? store_generation|\1if (f.shard) remove_flushed_entries(t, \&f, memtable.last_position);\n&|
