/* Finds which of a chunk's unsigned numbers pass a test, unpacking as little as it can. */
#ifndef UPW_LANCE_FILE_NUMBER_SELECT_H
#define UPW_LANCE_FILE_NUMBER_SELECT_H

#include "lance/file/codec.h"
#include "lance/file/value_test.h"

/* Which numbers pass: those in the ranges, or if there are `verdicts` those whose byte there is 1.
 * The last verdict stands for all higher numbers too. */
typedef struct number_test {
    number_ranges ranges;
    const uint8_t *verdicts;
    size_t last_verdict;
} number_test;

/* How many verdicts to have for the numbers below `count`. Those of 8 or 16 bits are looked up
 * more quickly if there is one for every number. */
static inline size_t verdict_table_size(size_t count) {
    return count < 1 << 8 ? 1 << 8 : MAX(count + 1, 1 << 16);
}

/* Flat, bit-packed or in runs, of 8, 16, 32 or 64 bits. */
bool numbers_can_select(const codec *c);
/* Writes a bit for each number. `hits` has room for whole blocks of 1,024, and what follows the
 * last number is arbitrary. `buffers` is as for fixed_width_decode. */
STATUS numbers_select(const codec *c, const slice *buffers, size_t count, const number_test *t,
                      uint64_t *hits, upw_error *err);

#endif
