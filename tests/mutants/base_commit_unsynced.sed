# src/commit/transaction.c: a base commit is not synced.
s/&tx->change, true, NULL/\&tx->change, false, NULL/
