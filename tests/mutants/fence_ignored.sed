# src/wal/writer.c: a writer whose WAL position is taken writes over it.
s/PUT_IF_ABSENT | (sync/(sync/
