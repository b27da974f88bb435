#include "lance/file/fsst_encoder.h"

#include "base/sort.h"
#include "lance/file/coded_strings.h"

/* Where a symbol starts depends on the one before, which leaves the processor idle. So strings are
 * taken in batches that fit its cache, and a batch is cut into lanes that advance side by side. */
enum { LANES = 4, BATCH_BYTES = 128 << 10, BATCH_STRINGS = 8192 };

static size_t symbol_count(const fsst_table *t) {
    size_t count = 0;
    while (count < FSST_ESCAPE && t->sizes[count]) count++;
    return count;
}

void fsst_matcher_init(fsst_matcher *m, const fsst_table *t) {
    size_t count = symbol_count(t);
    fsst_match *by_one = m->by_bytes + (1 << 16);
    for (size_t i = 0; i < COUNT_OF(m->slots); i++) m->slots[i] = (struct fsst_slot){0};
    for (size_t i = 0; i < 256; i++) by_one[i] = 1 << 8 | FSST_ESCAPE;
    for (size_t code = 0; code < count; code++)
        if (t->sizes[code] == 1) by_one[t->symbols[code]] = (fsst_match)(1 << 8 | code);
    for (size_t i = 0; i < 256; i++) memcpy(m->by_bytes + 256 * i, by_one, 256 * sizeof *by_one);
    /* An empty slot must match no word that leads to it, and only zeros would. */
    m->slots[fsst_slot_of(0)].symbol = 1 << 16;
    for (size_t code = 0; code < count; code++) {
        unsigned size = t->sizes[code];
        uint64_t symbol = t->symbols[code];
        fsst_match match = (fsst_match)(size << 8 | code);
        if (size == 2) m->by_bytes[symbol] = match;
        if (size > 2)
            m->slots[fsst_slot_of(symbol)] = (struct fsst_slot){symbol, 64 - 8 * size, match};
    }
}

void fsst_table_store(const fsst_table *t, uint8_t out[FSST_STORED_BYTES]) {
    size_t count = symbol_count(t);
    memset(out, 0, FSST_STORED_BYTES);
    store_u64(out, UINT64_C(0x46535354) << 32 | 1 << 24 | count);
    memcpy(out + 8, t->symbols, 8 * count);
    memcpy(out + 8 + 8 * count, t->sizes, count);
}

typedef struct batch {
    fsst_matcher matcher;
    size_t count;
    uint64_t starts[BATCH_STRINGS + 1]; /* Of each string in `text`, and then the end. */
    uint32_t code_ends[BATCH_STRINGS];  /* Of each in `codes`. */
    bytes text;                         /* A copy, with room to load a word at any byte. */
    bytes codes; /* A lane's begin at twice the position of its text, so lanes never meet. */
} batch;

typedef struct lane {
    size_t string, at, to;
} lane;

static inline __attribute__((always_inline)) void advance(batch *b, const uint8_t *text,
                                                          uint8_t *codes, lane *l) {
    size_t end = b->starts[l->string + 1];
    if (LIKELY(l->at < end)) {
        uint64_t word = load_u64(text + l->at);
        unsigned match = fsst_find(&b->matcher, word, end - l->at), code = match & 0xff;
        store_u16(codes + l->to, (uint16_t)(word << 8 | code));
        l->to += 1 + (code == FSST_ESCAPE);
        l->at += match >> 8;
    }
    b->code_ends[l->string] = (uint32_t)l->to;
    l->string += l->at == end;
}

/* Lane i has the strings from cuts[i] to cuts[i + 1]. */
static void encode_lanes(batch *b, const size_t *cuts) {
    const uint8_t *text = b->text.data;
    uint8_t *codes = b->codes.data;
    lane lanes[LANES];
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES; i++)
        lanes[i] = (lane){cuts[i], b->starts[cuts[i]], 2 * b->starts[cuts[i]]};
    while (lanes[0].string < cuts[1] && lanes[1].string < cuts[2] && lanes[2].string < cuts[3] &&
           lanes[3].string < cuts[4]) {
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++) advance(b, text, codes, &lanes[i]);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES; i++)
        while (lanes[i].string < cuts[i + 1]) advance(b, text, codes, &lanes[i]);
}

static upw_status fill_batch(batch *b, const array *strings, size_t first, upw_error *err) {
    size_t origin = array_offset(strings, first), size = 0, count = 0;
    size_t most = MIN(strings->length - first, (size_t)BATCH_STRINGS);
    b->starts[0] = 0;
    while (count < most && size < BATCH_BYTES) {
        size = array_offset(strings, first + ++count) - origin;
        b->starts[count] = size;
    }
    b->count = count;
    b->text.size = 0;
    TRY(bytes_append(&b->text, (const uint8_t *)strings->values + origin, size, err));
    TRY(bytes_append_zeros(&b->text, sizeof(uint64_t), err));
    return bytes_reserve(&b->codes, 2 * size, err);
}

static upw_status encode_batch(batch *b, coded_strings *to, upw_error *err) {
    size_t cuts[LANES + 1] = {[LANES] = b->count};
    for (size_t i = 1; i < LANES; i++)
        cuts[i] = sorted_position(b->starts, b->count, b->starts[b->count] / LANES * i);
    encode_lanes(b, cuts);
    for (size_t i = 0; i < LANES; i++) {
        if (cuts[i] == cuts[i + 1]) continue;
        size_t begin = 2 * b->starts[cuts[i]], base = to->data.size;
        TRY(bytes_append(&to->data, b->codes.data + begin, b->code_ends[cuts[i + 1] - 1] - begin,
                         err));
        for (size_t k = cuts[i]; k < cuts[i + 1]; k++)
            coded_strings_end_one(to, base + b->code_ends[k] - begin);
    }
    return UPW_OK;
}

upw_status fsst_encode(const fsst_table *t, const array *strings, array **out, upw_error *err) {
    batch *b;
    TRY(ALLOC(b, 1, err));
    b->text = b->codes = (bytes){0};
    fsst_matcher_init(&b->matcher, t);
    coded_strings to;
    upw_status rc;
    CHECK(coded_strings_init(&to, strings, err));
    for (size_t first = 0; first < strings->length; first += b->count) {
        CHECK(fill_batch(b, strings, first, err));
        CHECK(encode_batch(b, &to, err));
    }
    rc = coded_strings_finish(&to, out, err);
done:
    coded_strings_free(&to);
    bytes_free(&b->text);
    bytes_free(&b->codes);
    mem_free(b);
    return rc;
}
