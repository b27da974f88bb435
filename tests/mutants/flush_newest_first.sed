# src/shard/generation.c: a shard's newest frozen memtable is flushed before the older ones.
s|^\( *\)if (r.first == r.end .. !shards_own(set, s, i)) continue;|&\n\1while (r.first + 1 < r.end \&\& s->views.at[r.first + 1].frozen) r.first++;|
