#include "arrow/utf8.h"

size_t ascii_prefix(slice text) {
    const uint64_t high_bits = UINT64_C(0x8080808080808080);
    size_t at = 0;
    for (; text.size - at >= 64; at += 64) {
        uint64_t any = 0;
        for (size_t i = 0; i < 64; i += 8) any |= load_u64(text.data + at + i);
        if (any & high_bits) break;
    }
    while (text.size - at >= 8 && !(load_u64(text.data + at) & high_bits)) at += 8;
    while (at < text.size && text.data[at] < 0x80) at++;
    return at;
}

/* The size of the sequence of two to four bytes at the start, or 0 if it is invalid. */
static inline size_t sequence_size(const uint8_t *at, size_t left) {
    uint8_t lead = at[0];
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || size > left) return 0;
    uint8_t lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < lowest || at[1] > highest) return 0;
    for (size_t i = 2; i < size; i++)
        if ((at[i] & 0xc0) != 0x80) return 0;
    return size;
}

bool utf8_is_valid(slice text) {
    for (size_t at = 0; at < text.size;) {
        slice rest = slice_of(text.data + at, text.size - at);
        size_t size =
            rest.data[0] < 0x80 ? ascii_prefix(rest) : sequence_size(rest.data, rest.size);
        if (size == 0) return false;
        at += size;
    }
    return true;
}
