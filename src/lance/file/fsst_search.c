/* A code's next states are packed in one word, six bits for each state, and a state is kept as the
 * position of its own six bits. A step is then a single shift, and no load waits for another. */
#include "lance/file/fsst_search.h"

#include "base/cpu.h"

enum { STATE_BITS = 6, STATE_MASK = 63, MAX_SOUGHT_BYTES = 8, STEP_CODES = 16 };
/* After the states for 0 to 7 bytes seen. */
enum { MATCHED = MAX_SOUGHT_BYTES * STATE_BITS, ESCAPED = MATCHED + STATE_BITS };

/* The same kind of table, for bytes rather than codes. */
static void make_byte_steps(slice sought, uint64_t steps[256]) {
    for (size_t b = 0; b < 256; b++) steps[b] = (uint64_t)MATCHED << MATCHED;
    for (size_t seen = 0, fallback = 0; seen < sought.size; seen++) {
        size_t state = seen * STATE_BITS;
        for (size_t b = 0; seen && b < 256; b++)
            steps[b] |= (steps[b] >> fallback & STATE_MASK) << state;
        uint64_t *step = &steps[sought.data[seen]];
        if (seen) fallback = *step >> fallback & STATE_MASK;
        uint64_t next = seen + 1 == sought.size ? MATCHED : state + STATE_BITS;
        *step = (*step & ~((uint64_t)STATE_MASK << state)) | next << state;
    }
}

void fsst_search_init(fsst_search *s, const fsst_table *t, slice substring) {
    slice sought = slice_of(substring.data, MIN(substring.size, MAX_SOUGHT_BYTES));
    uint64_t steps[256];
    make_byte_steps(sought, steps);
    for (size_t code = 0; code < 256; code++) {
        uint64_t next = (uint64_t)MATCHED << MATCHED;
        for (uint64_t from = 0; from < sought.size * STATE_BITS; from += STATE_BITS) {
            uint64_t state = code == FSST_ESCAPE ? ESCAPED : from;
            for (size_t i = 0; code != FSST_ESCAPE && i < t->sizes[code]; i++)
                state = steps[t->symbols[code] >> 8 * i & 0xff] >> state & STATE_MASK;
            next |= state << from;
        }
        s->next_states[code] = next;
    }
    /* An escape forgets what came before it. So a literal byte that is among those sought, which is
     * rare, counts as a match. */
    for (size_t i = 0; i < sought.size; i++)
        s->next_states[sought.data[i]] |= (uint64_t)MATCHED << ESCAPED;
}

static inline __attribute__((always_inline)) size_t run(const fsst_search *s, slice codes) {
    uint64_t state = 0;
    size_t at = 0;
    for (; at + STEP_CODES <= codes.size; at += STEP_CODES) {
        uint64_t after = state;
#pragma GCC unroll 16
        for (size_t i = 0; i < STEP_CODES; i++)
            after = s->next_states[codes.data[at + i]] >> (after & STATE_MASK);
        if (UNLIKELY((after & STATE_MASK) == MATCHED)) break;
        state = after;
    }
    for (; at < codes.size; at++) {
        state = s->next_states[codes.data[at]] >> (state & STATE_MASK);
        if ((state & STATE_MASK) == MATCHED) break;
    }
    return at;
}

TARGET_AVX2 static size_t run_avx2(const fsst_search *s, slice codes) {
    return run(s, codes);
}

size_t fsst_search_run(const fsst_search *s, slice codes) {
    return cpu_has_avx2() ? run_avx2(s, codes) : run(s, codes);
}
