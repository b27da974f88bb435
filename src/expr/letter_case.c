#include "expr/letter_case.h"

#include <utf8proc.h>

#include "expr/text.h"

/* ---- Tables, made from utf8proc's on first use ---- */

enum {
    TWO_BYTE_END = 0x800,
    CASED_END = 0x20000, /* The later planes have ideographs, tags and private characters. */
    MAX_CHANGES = 2048,  /* Unicode has about 1,450 in each direction. */
};

typedef struct case_table {
    /* For a character of two bytes, the two that it becomes; 0 if it becomes another number. */
    uint16_t two_bytes[TWO_BYTE_END];
    bool may_change[256]; /* By a character's first byte. */
    size_t count;
    int32_t from[MAX_CHANGES], to[MAX_CHANGES];
} case_table;

static case_table tables[2]; /* TO_LOWER and TO_UPPER. */

static int32_t changed(case_change how, int32_t point) {
    return how == TO_LOWER ? utf8proc_tolower(point) : utf8proc_toupper(point);
}

static void fill_table(case_change how) {
    case_table *t = &tables[how];
    for (int32_t point = 0; point < CASED_END; point++) {
        int32_t result = changed(how, point);
        uint8_t encoded[4];
        if (point < TWO_BYTE_END && utf8proc_encode_char(result, encoded) == 2)
            t->two_bytes[point] = load_u16(encoded);
        if (result == point) continue;
        ASSERT(t->count < MAX_CHANGES);
        utf8proc_encode_char(point, encoded);
        t->may_change[encoded[0]] = true;
        t->from[t->count] = point;
        t->to[t->count++] = result;
    }
}

static void fill_lower(void) {
    fill_table(TO_LOWER);
}

static void fill_upper(void) {
    fill_table(TO_UPPER);
}

static const case_table *table_for(case_change how) {
    static pthread_once_t once[2] = {PTHREAD_ONCE_INIT, PTHREAD_ONCE_INIT};
    pthread_once(&once[how], how == TO_LOWER ? fill_lower : fill_upper);
    return &tables[how];
}

size_t case_sources(case_change how, int32_t point, int32_t *out, size_t most) {
    enum { GROUP = 64 }; /* Most groups have no match, and a search without branches shows that. */
    const case_table *t = table_for(how);
    size_t count = 0;
    for (size_t first = 0; first < t->count; first += GROUP) {
        int any = 0;
        for (size_t i = 0; i < GROUP; i++) any |= t->to[first + i] == point;
        for (size_t i = first; any && i < MIN(first + GROUP, t->count); i++)
            if (t->to[i] == point && count++ < most) out[count - 1] = t->from[i];
    }
    return count;
}

/* ---- Changing text ---- */

#define EACH_BYTE UINT64_C(0x0101010101010101)

/* Flips the case of each byte that is one of the 26 letters from `first`. */
static inline uint64_t change_ascii(uint64_t word, uint8_t first) {
    uint64_t low = word & EACH_BYTE * 0x7f;
    uint64_t from_first = low + EACH_BYTE * (0x80u - first);
    uint64_t past_last = low + EACH_BYTE * (0x80u - first - 26);
    return word ^ (from_first & ~past_last & ~word & EACH_BYTE * 0x80) >> 2;
}

/* Changes the text up to about `end` into as many bytes. It stops at a character that the tables do
 * not settle, and says where. `to` has room for the whole text. */
static size_t change_in_step(case_change how, slice text, size_t end, uint8_t *to) {
    size_t at = 0;
    const case_table *t = NULL;
    uint8_t first = how == TO_LOWER ? 'A' : 'a';
    while (at < end) {
        uint8_t byte = text.data[at];
        if (byte < 0x80 && text.size - at >= 8) {
            uint64_t word = load_u64(text.data + at), high = word & EACH_BYTE * 0x80;
            store_u64(to + at, change_ascii(word, first));
            if (LIKELY(!high)) {
                at += 8;
                continue;
            }
            at += (size_t)__builtin_ctzll(high) / 8;
            byte = text.data[at];
        } else if (byte < 0x80) {
            to[at++] = (uint8_t)change_ascii(byte, first);
            continue;
        }
        if (!t) t = table_for(how);
        if (!t->may_change[byte]) {
            to[at++] = byte;
            continue;
        }
        if (byte >= 0xe0 || at + 1 == text.size || (text.data[at + 1] & 0xc0) != 0x80) break;
        uint16_t pair = t->two_bytes[(byte & 0x1f) << 6 | (text.data[at + 1] & 0x3f)];
        if (!pair) break;
        memcpy(to + at, &pair, sizeof pair);
        at += 2;
    }
    return at;
}

/* Writes the character at `*at` in that case, moves on, and gives the size written. */
static size_t change_one(case_change how, slice text, size_t *at, uint8_t out[4], int32_t *point) {
    *point = next_code_point(text, at);
    if (*point >= 0) return (size_t)utf8proc_encode_char(changed(how, *point), out);
    out[0] = (uint8_t) - *point;
    return 1;
}

upw_status change_case(call *c) {
    slice text = c->args[0].text;
    bool capitals = c->term->call.option == TO_CAPITALS;
    case_change how = c->term->call.option == TO_LOWER ? TO_LOWER : TO_UPPER;
    size_t size = 0, room = text.size;
    uint8_t *to;
    TRY(call_room(c, room, &to));
    while (text.size && !eval_stops(c->run, 1)) {
        size_t end = MIN(text.size, TEXT_BLOCK_BYTES);
        size_t at = capitals ? 0 : change_in_step(how, text, end, to + size);
        size += at;
        eval_stops(c->run, at);
        if (at < end) {
            uint8_t encoded[4];
            int32_t point;
            size_t written = change_one(how, text, &at, encoded, &point), rest = text.size - at;
            if (size + written + rest > room) { /* A character can grow by half. */
                slice done = slice_of(to, size);
                room = size + written + rest + rest / 2;
                TRY(call_room(c, room, &to));
                copy_text(c, to, done);
            }
            memcpy(to + size, encoded, written);
            size += written;
            if (capitals) how = is_letter_or_digit(point) ? TO_LOWER : TO_UPPER;
        }
        text = part_of(text, at, text.size);
    }
    c->result->text = slice_of(to, size);
    return UPW_OK;
}
