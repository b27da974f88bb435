# src/wal/writer.c: entries name no author, so another's with the same rows passes for one's own.
s/label.author = w->author;/label.author = 0;/
