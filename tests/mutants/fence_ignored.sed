# src/wal/writer.c: a writer whose WAL position is taken writes over it.
s/prepared_put_publish(&w->prepared, err)/store_put(w->res->store, w->path.text, w->prepared.parts, w->prepared.count, w->prepared.sync ? PUT_SYNC_BYTES : 0, err)/
