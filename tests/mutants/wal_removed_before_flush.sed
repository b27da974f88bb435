# src/shard/flush.c: WAL entries are removed before the manifest lists their SSTable.
s|^\( *\)upw_status rc = f.shard ? store_and_install|\1if (f.shard) wal_trim(\&f.shard->log, f.address, memtable.last_position);\n&|
