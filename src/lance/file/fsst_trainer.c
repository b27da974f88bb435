/* Makes an FSST table as the paper does (fsst_encoder.h). It begins with none. Each round
 * compresses a sample, and counts the symbols that it used and the pairs of them that followed one
 * another. The next table has those, pairs joined, that covered the most bytes. */
#include <stdlib.h>

#include "base/hash.h"
#include "lance/file/coded_strings.h"
#include "lance/file/fsst_encoder.h"

enum {
    SAMPLE_BYTES = 16 << 10,
    PIECE_BYTES = 256, /* The sample is made of pieces of strings, of at most this size. */
    MOST_PIECES = 4096,
    ROUNDS = 6,
    TOKENS = 512, /* A token is a single byte, or 256 plus the code of a longer symbol. */
    LEAST_COUNT = 3,
    /* An escape costs two bytes, so a single byte is worth more than it covers. */
    BYTE_WORTH = 4,
};

typedef struct candidate {
    uint64_t symbol;
    uint32_t gain, size;
} candidate;

typedef struct trainer {
    uint8_t sample[SAMPLE_BYTES + PIECE_BYTES + sizeof(uint64_t)];
    uint32_t piece_ends[MOST_PIECES];
    size_t piece_count;
    fsst_table table;
    fsst_matcher matcher;
    uint32_t counts[TOKENS];
    uint16_t pair_counts[TOKENS * TOKENS];
    uint32_t pairs[2 * (SAMPLE_BYTES + PIECE_BYTES)]; /* Those whose count is above 0. */
    size_t pair_count;
    VEC(candidate) candidates;
} trainer;

/* The string that has the byte at that offset. */
static size_t string_at(const array *strings, size_t offset) {
    size_t low = 0;
    for (size_t left = strings->length; left > 1; left -= left / 2)
        if (array_offset(strings, low + left / 2) <= offset) low += left / 2;
    return low;
}

/* Strings are drawn by their size, since that is what each stands to gain. */
static void draw_sample(trainer *t, const array *strings) {
    size_t origin = array_offset(strings, 0), total = text_bytes_of(strings), size = 0;
    uint64_t seed = total;
    while (size < MIN(total, (size_t)SAMPLE_BYTES) && t->piece_count < MOST_PIECES) {
        size_t offset = origin + random_next(&seed) % total, i = string_at(strings, offset);
        size_t start = offset - (offset - array_offset(strings, i)) % PIECE_BYTES;
        size_t piece = MIN(array_offset(strings, i + 1) - start, (size_t)PIECE_BYTES);
        memcpy(t->sample + size, (const uint8_t *)strings->values + start, piece);
        t->piece_ends[t->piece_count++] = (uint32_t)(size += piece);
    }
}

static void count_pair(trainer *t, size_t first, size_t second) {
    size_t pair = first * TOKENS + second;
    t->pairs[t->pair_count] = (uint32_t)pair;
    t->pair_count += t->pair_counts[pair]++ == 0;
}

/* Returns the size of the compressed sample. A longer symbol's first byte counts as well, so that
 * symbols can grow by single bytes and need not double. */
static size_t count_tokens(trainer *t) {
    size_t compressed = 0;
    fsst_matcher_init(&t->matcher, &t->table);
    for (size_t i = 0, at = 0; i < t->piece_count; i++) {
        for (size_t end = t->piece_ends[i], before = TOKENS; at < end;) {
            uint64_t word = load_u64(t->sample + at) | fsst_terminators(end - at);
            unsigned match = fsst_find(&t->matcher, word);
            size_t size = match >> MATCH_SIZE_SHIFT, code = match & 0xff, byte = t->sample[at];
            size_t token = size == 1 ? byte : 256 + code;
            t->counts[token]++;
            t->counts[byte] += size > 1;
            if (before < TOKENS) count_pair(t, before, token);
            if (before < TOKENS && size > 1) count_pair(t, before, byte);
            compressed += match & MATCH_ESCAPES ? 2 : 1;
            before = token;
            at += size;
        }
    }
    return compressed;
}

static candidate symbol_of(const trainer *t, size_t token) {
    if (token < 256) return (candidate){token, .size = 1};
    return (candidate){t->table.symbols[token - 256], .size = t->table.sizes[token - 256]};
}

static void propose(trainer *t, candidate c, uint32_t count) {
    c.gain = count * (c.size == 1 ? BYTE_WORTH : c.size);
    if (count >= LEAST_COUNT) t->candidates.at[t->candidates.count++] = c;
}

/* Turns the counts into candidates, and clears them. */
static upw_status propose_all(trainer *t, bool joins_pairs, upw_error *err) {
    t->candidates.count = 0;
    TRY(VEC_RESERVE(t->candidates, TOKENS + t->pair_count, err));
    for (size_t token = 0; token < TOKENS; token++) {
        propose(t, symbol_of(t, token), t->counts[token]);
        t->counts[token] = 0;
    }
    for (; t->pair_count; t->pair_count--) {
        size_t pair = t->pairs[t->pair_count - 1];
        candidate c = symbol_of(t, pair / TOKENS), second = symbol_of(t, pair % TOKENS);
        if (joins_pairs && c.size < 8 && (second.symbol & 0xff) != FSST_TERMINATOR) {
            c.symbol |= second.symbol << 8 * c.size;
            c.size = MIN(c.size + second.size, 8);
            propose(t, c, t->pair_counts[pair]);
        }
        t->pair_counts[pair] = 0;
    }
    return UPW_OK;
}

static int by_falling_gain(const void *a, const void *b) {
    const candidate *x = a, *y = b;
    if (x->gain != y->gain) return x->gain < y->gain ? 1 : -1;
    if (x->size != y->size) return x->size < y->size ? 1 : -1;
    return (x->symbol > y->symbol) - (x->symbol < y->symbol);
}

/* Whether the matcher could not tell it from one of the table's first `count` symbols. */
static bool clashes(const fsst_table *table, size_t count, candidate c, uint64_t *used_slots) {
    if (c.size > 2) {
        bool is_used = bit_get((const uint8_t *)used_slots, fsst_slot_of(c.symbol));
        bit_set((uint8_t *)used_slots, fsst_slot_of(c.symbol));
        return is_used;
    }
    for (size_t i = 0; i < count; i++)
        if (table->symbols[i] == c.symbol && table->sizes[i] == c.size) return true;
    return false;
}

static void choose_symbols(trainer *t) {
    uint64_t used_slots[(1 << FSST_SLOT_BITS) / 64] = {0};
    qsort(t->candidates.at, t->candidates.count, sizeof(candidate), by_falling_gain);
    t->table = (fsst_table){0};
    for (size_t i = 0, count = 0; i < t->candidates.count && count < FSST_ESCAPE; i++) {
        candidate c = t->candidates.at[i];
        if (clashes(&t->table, count, c, used_slots)) continue;
        t->table.symbols[count] = c.symbol;
        t->table.sizes[count++] = (uint8_t)c.size;
    }
}

upw_status fsst_train(const array *strings, fsst_table *out, upw_error *err) {
    trainer *t;
    TRY(NEW(t, 1, err));
    draw_sample(t, strings);
    upw_status rc = UPW_OK;
    for (size_t round = 0, least = SIZE_MAX;; round++) {
        size_t compressed = count_tokens(t);
        if (compressed < least) *out = t->table;
        least = MIN(least, compressed);
        if (round == ROUNDS) break;
        /* The last round only drops the symbols that longer ones have made idle. */
        CHECK(propose_all(t, round + 1 < ROUNDS, err));
        choose_symbols(t);
    }
done:
    mem_free(t->candidates.at);
    mem_free(t);
    return rc;
}
