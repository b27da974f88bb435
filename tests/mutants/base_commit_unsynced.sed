# src/lsm/base_commit.c: a base commit is not synced.
s/base, c, true, NULL/base, c, false, NULL/
