/* Searches FSST codes for a substring, without decoding them.
 *
 * It runs the automaton of Knuth, Morris and Pratt, whose state is how much of the substring has
 * just been seen, over whole symbols: a table gives the state after each code. It may report a
 * match that is none, as it looks for only the first few bytes, but it never misses one.
 *
 * With SIMD it runs that only where a match may start. Say that "iron" is sought. A match lies
 * within one symbol, or else a symbol ends with "i", "ir" or "iro" and the next one goes on with
 * the rest. Few codes can play either part, and such pairs are looked for among 32 codes at once.
 */
#ifndef UPW_LANCE_FILE_FSST_SEARCH_H
#define UPW_LANCE_FILE_FSST_SEARCH_H

#include "lance/file/fsst.h"

typedef struct fsst_search {
    uint64_t next_states[256];
    /* The codes that can play a part, by their low four bits: those that share them are in
     * different layers. */
    size_t layer_count;
    struct {
        uint8_t codes[16], parts[16];
    } layers[16];
} fsst_search;

/* The substring is not empty. */
void fsst_search_init(fsst_search *s, const fsst_table *t, slice substring);
/* The position of the code in which the first match ends, or else the number of codes. They start
 * where a string does, and may be those of several. */
size_t fsst_search_run(const fsst_search *s, slice codes);

#endif
