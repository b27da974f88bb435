/* Compresses strings with FSST (fsst.h), after Boncz, Neumann and Leis, "FSST: Fast Random Access
 * String Compression", VLDB 2020.
 *
 * As in the paper, a lookup never probes twice: a table has at most one symbol of three or more
 * bytes for each hash of its first three. Where the paper ends strings with a byte that no symbol
 * contains, this compares a symbol's size with what is left of the string. */
#ifndef UPW_LANCE_FILE_FSST_ENCODER_H
#define UPW_LANCE_FILE_FSST_ENCODER_H

#include "arrow/array.h"
#include "lance/file/fsst.h"

enum { FSST_STORED_BYTES = 2312, FSST_SLOT_BITS = 11 };

/* A match is its code, plus 256 times the bytes that it stands for. */
typedef uint16_t fsst_match;

/* A table arranged for finding the longest symbol at the start of some text. */
typedef struct fsst_matcher {
    struct fsst_slot {
        uint64_t symbol;
        uint32_t unused_bits; /* Of a word that begins with the symbol. */
        uint32_t match;
    } slots[1 << FSST_SLOT_BITS];
    /* Short symbols and escapes: by the next two bytes, and then by a string's last byte. */
    fsst_match by_bytes[(1 << 16) + 256];
} fsst_matcher;

static inline size_t fsst_slot_of(uint64_t word) {
    return ((uint32_t)word << 8) * UINT32_C(0x9e3779b1) >> (32 - FSST_SLOT_BITS);
}

/* `word` has the next 8 bytes, of which `left`, at least 1, belong to the string. There is no
 * branch, as the processor could not predict one. */
static inline unsigned fsst_find(const fsst_matcher *m, uint64_t word, size_t left) {
    const struct fsst_slot *slot = &m->slots[fsst_slot_of(word)];
    size_t is_last = left == 1;
    unsigned brief = m->by_bytes[(word & (0xffff >> 8 * is_last)) + (is_last << 16)];
    unsigned fits = ((word ^ slot->symbol) << slot->unused_bits == 0) & (slot->match >> 8 <= left);
    return brief ^ ((brief ^ slot->match) & -fits);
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
