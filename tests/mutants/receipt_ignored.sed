# src/wal/receipt.c: an entry that a flush took in is taken for a ghost, and logged again.
s/taken_in ? TAKEN_IN : PASSED_OVER/PASSED_OVER/
