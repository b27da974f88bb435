/* Compresses strings with FSST (fsst.h), after Boncz, Neumann and Leis, "FSST: Fast Random Access
 * String Compression", VLDB 2020.
 *
 * As in the paper, a lookup never probes twice: a table has at most one symbol of three or more
 * bytes for each hash of its first three. A match cannot run past the end of a string, because
 * the bytes there are read as FSST_TERMINATOR, which no symbol has after its first byte. */
#ifndef UPW_LANCE_FILE_FSST_ENCODER_H
#define UPW_LANCE_FILE_FSST_ENCODER_H

#include "arrow/array.h"
#include "lance/file/fsst.h"

enum { FSST_TERMINATOR = 0xff, FSST_STORED_BYTES = 2312, FSST_SLOT_BITS = 11 };

/* A match's low byte is a code, or with MATCH_ESCAPES a byte that has none. Its top four bits say
 * how many bytes it stands for. */
typedef uint16_t fsst_match;
enum { MATCH_ESCAPES = 1 << 8, MATCH_SIZE_SHIFT = 12 };

/* A table arranged for finding the longest symbol at the start of some text. */
typedef struct fsst_matcher {
    /* For each slot, a symbol of three bytes or more, the bits of a word that it has, and its
     * match. */
    uint64_t symbols[1 << FSST_SLOT_BITS], masks[1 << FSST_SLOT_BITS];
    fsst_match matches[1 << FSST_SLOT_BITS];
    fsst_match by_two_bytes[1 << 16]; /* Shorter symbols, and escapes. */
} fsst_matcher;

static inline size_t fsst_slot_of(uint64_t word) {
    return ((uint32_t)word << 8) * UINT32_C(0x9e3779b1) >> (32 - FSST_SLOT_BITS);
}

/* What turns the bytes of a word after the first `left` into terminators, by a bitwise or. */
static inline uint64_t fsst_terminators(size_t left) {
    return left < FSST_SYMBOL_BYTES ? UINT64_MAX << 8 * left : 0;
}

/* `word` has the next 8 bytes. There is no branch, as the processor could not predict one. */
static inline unsigned fsst_find(const fsst_matcher *m, uint64_t word) {
    size_t slot = fsst_slot_of(word);
    unsigned brief = m->by_two_bytes[word & 0xffff], longer = m->matches[slot];
    unsigned differs = (word & m->masks[slot]) != m->symbols[slot];
    return brief ^ ((brief ^ longer) & (differs - 1));
}

/* The table's symbols come first, and the rest of it has size 0. */
void fsst_matcher_init(fsst_matcher *m, const fsst_table *t);

/* Makes a table from a sample of the strings. The same strings give the same table. */
STATUS fsst_train(const array *strings, fsst_table *out, upw_error *err);
/* Gives an array of the same type and nulls, with each string's codes. The strings have less than
 * 1 GiB together. */
STATUS fsst_encode(const fsst_table *t, const array *strings, array **out, upw_error *err);
/* The table as a page's description has it. */
void fsst_table_store(const fsst_table *t, uint8_t out[FSST_STORED_BYTES]);

#endif
