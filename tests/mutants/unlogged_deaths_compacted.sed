# src/commit/compact.c: compaction stores deaths that memtable rows caused.
s/TRY(view_forget_kills(&d->views.at\[at\], err))/continue/
