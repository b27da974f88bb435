# src/wal/writer.c: a WAL entry is not announced on the board.
/board_begin_change(/d
/board_end_change(/d
