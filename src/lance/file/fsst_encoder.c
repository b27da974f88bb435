#include "lance/file/fsst_encoder.h"

#include "lance/file/coded_strings.h"

/* Where a symbol starts depends on the one before, which leaves the processor idle. So the strings
 * are taken as one text, a window at a time, and a window is cut into lanes that advance side by
 * side. They only note their matches, and a second pass spells those out. */
enum { LANES = 4, LANE_BYTES = 4000, WINDOW_BYTES = LANES * LANE_BYTES };

static size_t symbol_count(const fsst_table *t) {
    size_t count = 0;
    while (count < FSST_ESCAPE && t->sizes[count]) count++;
    return count;
}

void fsst_matcher_init(fsst_matcher *m, const fsst_table *t) {
    size_t count = symbol_count(t);
    fsst_match *by_one = m->by_two_bytes;
    for (size_t slot = 0; slot < COUNT_OF(m->symbols); slot++) {
        m->symbols[slot] = 1; /* Which no word has under an empty mask. */
        m->masks[slot] = m->matches[slot] = 0;
    }
    for (size_t i = 0; i < 256; i++)
        by_one[i] = (fsst_match)(1 << MATCH_SIZE_SHIFT | MATCH_ESCAPES | i);
    for (size_t code = 0; code < count; code++)
        if (t->sizes[code] == 1)
            by_one[t->symbols[code]] = (fsst_match)(1 << MATCH_SIZE_SHIFT | code);
    for (size_t i = 1; i < 256; i++) memcpy(by_one + 256 * i, by_one, 256 * sizeof *by_one);
    for (size_t code = 0; code < count; code++) {
        size_t size = t->sizes[code], slot = fsst_slot_of(t->symbols[code]);
        fsst_match match = (fsst_match)(size << MATCH_SIZE_SHIFT | code);
        if (size == 2) m->by_two_bytes[t->symbols[code]] = match;
        if (size <= 2) continue;
        m->symbols[slot] = t->symbols[code];
        m->masks[slot] = ~fsst_terminators(size);
        m->matches[slot] = match;
    }
}

void fsst_table_store(const fsst_table *t, uint8_t out[FSST_STORED_BYTES]) {
    size_t count = symbol_count(t);
    memset(out, 0, FSST_STORED_BYTES);
    store_u64(out, UINT64_C(0x46535354) << 32 | 1 << 24 | count);
    memcpy(out + 8, t->symbols, 8 * count);
    memcpy(out + 8 + 8 * count, t->sizes, count);
}

/* A byte's room is the size of the longest symbol that may start there, plus ENDS_STRING if a
 * symbol of that size would end its string. */
enum { ROOM_MASK = 15, ENDS_STRING = 16 };

typedef struct window {
    fsst_matcher matcher;
    uint8_t text[WINDOW_BYTES + FSST_SYMBOL_BYTES];  /* A word can be loaded at any byte. */
    uint8_t rooms[FSST_SYMBOL_BYTES + WINDOW_BYTES]; /* The first few lie before the text. */
    fsst_match matches[LANES][LANE_BYTES];
    uint8_t rooms_of_matches[LANES][LANE_BYTES];
    uint64_t terminators[2 * ENDS_STRING]; /* For each room. */
    size_t counts[LANES];
    /* Where the codes end of the last string before the window, and then of each that ends in it.
     * Empty strings are left out. */
    uint32_t ends[WINDOW_BYTES + 2];
} window;

static size_t lane_start(size_t size, size_t lane) {
    return size * lane / LANES;
}

/* The strings from `first` to `end` end in the window, which begins at their offset `origin`. */
static void mark_rooms(window *w, const array *strings, size_t first, size_t end, size_t origin,
                       size_t size) {
    const uint64_t last_rooms = UINT64_C(0x0102030405060708) + UINT64_MAX / 255 * ENDS_STRING;
    uint8_t *rooms = w->rooms + FSST_SYMBOL_BYTES;
    memset(rooms, FSST_SYMBOL_BYTES, size);
    /* Backwards, since a short string's marks spill over those before it. */
    for (size_t i = end; i > first; i--)
        store_u64(w->rooms + (array_offset(strings, i) - origin), last_rooms);
    for (size_t lane = 1; lane <= LANES; lane++) {
        size_t cut = lane_start(size, lane);
        for (size_t left = 1; left <= MIN(cut, (size_t)FSST_SYMBOL_BYTES); left++)
            if ((rooms[cut - left] & ROOM_MASK) > left) rooms[cut - left] = (uint8_t)left;
    }
}

/* Returns where the next match starts. */
static inline size_t match_at(window *w, size_t at, size_t lane, size_t number) {
    uint8_t room = w->rooms[FSST_SYMBOL_BYTES + at];
    unsigned match = fsst_find(&w->matcher, load_u64(w->text + at) | w->terminators[room]);
    w->matches[lane][number] = (fsst_match)match;
    w->rooms_of_matches[lane][number] = room;
    return at + (match >> MATCH_SIZE_SHIFT);
}

/* The lanes are spelt out, to keep them in registers. */
static void match_lanes(window *w, size_t size) {
    size_t cuts[LANES + 1], count = 0;
    for (size_t lane = 0; lane <= LANES; lane++) cuts[lane] = lane_start(size, lane);
    size_t a = cuts[0], b = cuts[1], c = cuts[2], d = cuts[3];
    for (; a < cuts[1] && b < cuts[2] && c < cuts[3] && d < cuts[4]; count++) {
        a = match_at(w, a, 0, count);
        b = match_at(w, b, 1, count);
        c = match_at(w, c, 2, count);
        d = match_at(w, d, 3, count);
    }
    const size_t reached[LANES] = {a, b, c, d};
    for (size_t lane = 0; lane < LANES; lane++) {
        size_t own = count;
        for (size_t at = reached[lane]; at < cuts[lane + 1]; own++) at = match_at(w, at, lane, own);
        w->counts[lane] = own;
    }
}

/* Appends a lane's codes, for which there is room. Notes the end of each string from `ends` on, and
 * returns the place for the next. Matches are taken in groups, of which few have an escape. */
static uint32_t *spell_out(const window *w, size_t lane, bytes *to, uint32_t *ends) {
    enum { GROUP = 8 };
    typedef fsst_match match_group __attribute__((vector_size(2 * GROUP), aligned(1), may_alias));
    typedef uint8_t byte_group __attribute__((vector_size(GROUP), aligned(1), may_alias));
    const fsst_match *matches = w->matches[lane];
    const uint8_t *rooms = w->rooms_of_matches[lane];
    uint8_t *codes = to->data;
    size_t size = to->size, count = w->counts[lane];
    for (size_t i = 0; i < count;) {
        if (count - i >= GROUP && !((load_u64(matches + i) | load_u64(matches + i + GROUP / 2)) &
                                    UINT64_MAX / UINT16_MAX * MATCH_ESCAPES)) {
            match_group group = *(const match_group *)(matches + i);
            byte_group sizes = __builtin_convertvector(group >> MATCH_SIZE_SHIFT, byte_group);
            uint64_t last = (uint64_t)(sizes + ENDS_STRING == *(const byte_group *)(rooms + i));
            *(byte_group *)(codes + size) = __builtin_convertvector(group, byte_group);
            for (last &= UINT64_MAX / UINT8_MAX; last; last &= last - 1)
                *ends++ = (uint32_t)size + (uint32_t)__builtin_ctzll(last) / 8 + 1;
            size += GROUP;
            i += GROUP;
            continue;
        }
        for (size_t end = MIN(i + GROUP, count); i < end; i++) {
            codes[size] = FSST_ESCAPE;
            size += (matches[i] & MATCH_ESCAPES) != 0;
            codes[size++] = (uint8_t)matches[i];
            *ends = (uint32_t)size;
            ends += (matches[i] >> MATCH_SIZE_SHIFT) + ENDS_STRING == rooms[i];
        }
    }
    to->size = size;
    return ends;
}

/* Encodes `size` bytes from the offset `origin`, and advances `*next` past the strings that end. */
static upw_status encode_window(window *w, size_t origin, size_t size, size_t *next,
                                coded_strings *to, upw_error *err) {
    const array *strings = to->from;
    size_t first = *next, end = first;
    while (end < strings->length && array_offset(strings, end + 1) <= origin + size) end++;
    memcpy(w->text, (const uint8_t *)strings->values + origin, size);
    memset(w->text + size, 0, FSST_SYMBOL_BYTES);
    mark_rooms(w, strings, first, end, origin, size);
    match_lanes(w, size);

    TRY(bytes_reserve(&to->data, 2 * size, err));
    uint32_t *ends = w->ends + 1;
    for (size_t lane = 0; lane < LANES; lane++) ends = spell_out(w, lane, &to->data, ends);
    ends = w->ends;
    for (size_t i = first; i < end; i++) {
        ends += array_offset(strings, i) < array_offset(strings, i + 1);
        coded_strings_end_one(to, *ends);
    }
    w->ends[0] = *ends;
    *next = end;
    return UPW_OK;
}

upw_status fsst_encode(const fsst_table *t, const array *strings, array **out, upw_error *err) {
    window *w;
    TRY(ALLOC(w, 1, err));
    fsst_matcher_init(&w->matcher, t);
    for (size_t room = 0; room < COUNT_OF(w->terminators); room++)
        w->terminators[room] = fsst_terminators(room & ROOM_MASK);
    w->ends[0] = 0;
    coded_strings to;
    upw_status rc;
    CHECK(coded_strings_init(&to, strings, err));
    size_t origin = array_offset(strings, 0), end = array_offset(strings, strings->length);
    for (size_t next = 0; next < strings->length; origin += WINDOW_BYTES)
        CHECK(encode_window(w, origin, MIN(end - origin, (size_t)WINDOW_BYTES), &next, &to, err));
    rc = coded_strings_finish(&to, out, err);
done:
    coded_strings_free(&to);
    mem_free(w);
    return rc;
}
