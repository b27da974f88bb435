# src/commit/rebase.c: a merge keeps rows that were deleted while it was copying them.
/if (row_set_has(gone, row)) row_set_add(f->deleted, copied);/d
