/* Searches FSST codes for a substring, without decoding them.
 *
 * It runs the automaton of Knuth, Morris and Pratt, whose state is how much of the substring has
 * just been seen, over whole symbols: a table gives the state after each code. It may report a
 * match that is none, as it looks for only the first few bytes, but it never misses one. */
#ifndef UPW_LANCE_FILE_FSST_SEARCH_H
#define UPW_LANCE_FILE_FSST_SEARCH_H

#include "lance/file/fsst.h"

typedef struct fsst_search {
    uint64_t next_states[256];
} fsst_search;

/* The substring is not empty. */
void fsst_search_init(fsst_search *s, const fsst_table *t, slice substring);
/* The position of the code in which the first match ends, or else the number of codes. They start
 * where a string does, and may be those of several. */
size_t fsst_search_run(const fsst_search *s, slice codes);

#endif
