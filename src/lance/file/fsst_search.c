/* A code's next states are packed in one word, six bits for each state, and a state is kept as the
 * position of its own six bits. A step is then a single shift, and no load waits for another. */
#include "lance/file/fsst_search.h"

#include "base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { STATE_BITS = 6, STATE_MASK = 63, MAX_SOUGHT_BYTES = 8, STEP_CODES = 16 };
/* After the states for 0 to 7 bytes seen. */
enum { MATCHED = MAX_SOUGHT_BYTES * STATE_BITS, ESCAPED = MATCHED + STATE_BITS };

/* A code's parts. Bit k - 1 says that it ends with the first k bytes sought, and bit k + 3 that it
 * may go on from there. Every code may go on from one that has all those bytes and the next. */
enum { SPLITS = 3, HAS_START = 1 << SPLITS, GOES_ON_SHIFT = 4, GOES_ON_FROM_ANY = 0x70 };

/* ---- The tables ---- */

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

static uint8_t parts_of(slice symbol, slice sought) {
    unsigned parts = 0;
    if (memmem(symbol.data, symbol.size, sought.data, MIN(sought.size, SPLITS + 1)))
        parts = HAS_START;
    for (size_t k = 1; symbol.size && k <= SPLITS && k < sought.size; k++) {
        if (symbol.size >= k && memcmp(symbol.data + symbol.size - k, sought.data, k) == 0)
            parts |= 1u << (k - 1);
        if (memcmp(symbol.data, sought.data + k, MIN(symbol.size, sought.size - k)) == 0)
            parts |= 1u << (k - 1 + GOES_ON_SHIFT);
    }
    return (uint8_t)parts;
}

static void make_layers(fsst_search *s, const fsst_table *t, slice sought) {
    uint8_t used[16] = {0};
    memset(s->layers, 0, sizeof s->layers);
    s->layer_count = 0;
    for (size_t code = 0; code < 256; code++) {
        uint8_t parts = code == FSST_ESCAPE
                            ? GOES_ON_FROM_ANY
                            : parts_of(slice_of(&t->symbols[code], t->sizes[code]), sought);
        if (code == sought.data[0]) parts |= sought.size == 1 ? HAS_START : 1; /* As a literal. */
        if (!parts) continue;
        size_t layer = used[code % 16]++;
        s->layers[layer].codes[code % 16] = (uint8_t)code;
        s->layers[layer].parts[code % 16] = parts;
        s->layer_count = MAX(s->layer_count, layer + 1);
    }
}

void fsst_search_init(fsst_search *s, const fsst_table *t, slice substring) {
    slice sought = slice_of(substring.data, MIN(substring.size, MAX_SOUGHT_BYTES));
    uint64_t steps[256];
    make_layers(s, t, sought);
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

/* ---- Searching ---- */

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

#if defined(__x86_64__)

/* Far enough ahead to cover memory's latency, which hardware prefetch does not across pages. */
enum { PREFETCH_BYTES = 2048 };

/* Where to start the automaton to be in step at `at`, which may be a literal after an escape. */
static inline size_t step_back(slice codes, size_t at) {
    while (at && codes.data[at - 1] == FSST_ESCAPE) at--;
    return at;
}

/* Follows a match that may start at `*at`. If there is none, that becomes where none is under way.
 */
static inline bool follow(const fsst_search *s, slice codes, size_t *at) {
    uint64_t state = 0;
    size_t i = step_back(codes, *at);
    for (; i < codes.size && (state || i <= *at); i++) {
        state = s->next_states[codes.data[i]] >> state & STATE_MASK;
        if (state == MATCHED) break;
    }
    *at = i;
    return state == MATCHED;
}

TARGET_AVX2 static inline __m256i look_up(const uint8_t table[16], __m256i indices) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table)),
                               indices);
}

/* A bit for each of 32 codes that may go on from the one before. `*before` has the parts of the 32
 * codes before them, and gets theirs. */
TARGET_AVX2 static inline uint64_t find_pairs(__m256i parts, __m256i *before) {
    __m256i earlier =
        _mm256_alignr_epi8(parts, _mm256_permute2x128_si256(*before, parts, 0x21), 15);
    __m256i goes_on = _mm256_srli_epi16(parts, GOES_ON_SHIFT) | _mm256_set1_epi8(HAS_START);
    __m256i both = earlier & goes_on & _mm256_set1_epi8(15);
    *before = parts;
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpgt_epi8(both, _mm256_setzero_si256()));
}

TARGET_AVX2 static size_t run_avx2(const fsst_search *s, slice codes) {
    __m256i before = _mm256_setzero_si256(), low_half = _mm256_set1_epi8(15);
    size_t at = 0, followed = 0;
    for (; at + 64 <= codes.size; at += 64) {
        __builtin_prefetch(codes.data + at + PREFETCH_BYTES);
        __m256i a = _mm256_loadu_si256((const __m256i *)(codes.data + at));
        __m256i b = _mm256_loadu_si256((const __m256i *)(codes.data + at + 32));
        __m256i low_a = a & low_half, low_b = b & low_half, of_a = {0}, of_b = {0};
        for (size_t i = 0; i < s->layer_count; i++) {
            const uint8_t *listed = s->layers[i].codes, *parts = s->layers[i].parts;
            of_a |= _mm256_cmpeq_epi8(look_up(listed, low_a), a) & look_up(parts, low_a);
            of_b |= _mm256_cmpeq_epi8(look_up(listed, low_b), b) & look_up(parts, low_b);
        }
        uint64_t pairs = find_pairs(of_a, &before);
        for (pairs |= find_pairs(of_b, &before) << 32; UNLIKELY(pairs); pairs &= pairs - 1) {
            size_t start = at + (size_t)__builtin_ctzll(pairs) - 1;
            if (start < followed) continue;
            followed = start;
            if (follow(s, codes, &followed)) return followed;
        }
    }
    at = step_back(codes, at ? at - 1 : 0);
    return at + run(s, slice_of(codes.data + at, codes.size - at));
}

#endif

size_t fsst_search_run(const fsst_search *s, slice codes) {
#if defined(__x86_64__)
    if (cpu_has_avx2()) return run_avx2(s, codes);
#endif
    return run(s, codes);
}
