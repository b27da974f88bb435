#include "base/bits.h"

#include "base/buffer.h"
#include "base/cpu.h"

static inline size_t count_words(const uint8_t *bytes_in, size_t words) {
    size_t total = 0;
    for (size_t i = 0; i < words; i++)
        total += (size_t)__builtin_popcountll(load_u64(bytes_in + 8 * i));
    return total;
}

TARGET_AVX2 static size_t count_words_avx2(const uint8_t *bytes_in, size_t words) {
    return count_words(bytes_in, words);
}

size_t bits_count(const void *bits, size_t start, size_t count) {
    size_t total = 0, end = start + count;
    for (; start < end && start % 8; start++) total += bit_get(bits, start);
    size_t words = (end - start) / 64;
    if (words) {
        const uint8_t *first = (const uint8_t *)bits + start / 8;
        total += cpu_has_avx2() ? count_words_avx2(first, words) : count_words(first, words);
    }
    for (start += words * 64; start < end; start++) total += bit_get(bits, start);
    return total;
}

static void bit_put(void *bits, size_t i, bool value) {
    if (value)
        bit_set(bits, i);
    else
        bit_clear(bits, i);
}

void bits_fill(void *bits, size_t start, size_t count, bool value) {
    size_t end = start + count;
    for (; start < end && start % 8; start++) bit_put(bits, start, value);
    size_t whole = (end - start) / 8;
    if (whole) memset((uint8_t *)bits + start / 8, value ? 0xff : 0, whole);
    for (start += whole * 8; start < end; start++) bit_put(bits, start, value);
}

void bits_copy(void *to, size_t to_start, const void *from, size_t from_start, size_t count) {
    for (; count && to_start % 8; count--) bit_put(to, to_start++, bit_get(from, from_start++));
    size_t whole = count / 8, shift = from_start % 8;
    if (whole) {
        uint8_t *out = (uint8_t *)to + to_start / 8;
        const uint8_t *in = (const uint8_t *)from + from_start / 8;
        if (shift == 0)
            memcpy(out, in, whole);
        else
            for (size_t i = 0; i < whole; i++)
                out[i] = (uint8_t)(in[i] >> shift | in[i + 1] << (8 - shift));
    }
    for (size_t i = whole * 8; i < count; i++)
        bit_put(to, to_start + i, bit_get(from, from_start + i));
}

size_t bits_to_rows(const uint64_t *words, size_t count, uint32_t base, uint32_t *rows) {
    size_t found = 0;
    for (size_t w = 0; w < bit_words(count); w++) {
        uint64_t word = words[w];
        if (count - w * 64 < 64) word &= (UINT64_C(1) << (count % 64)) - 1;
        for (; word; word &= word - 1)
            rows[found++] = base + (uint32_t)(w * 64) + (uint32_t)__builtin_ctzll(word);
    }
    return found;
}
