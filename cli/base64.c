#include "base64.h"

void base64_encode(span bytes, buffer *to) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = MIN(bytes.size - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)(uint8_t)bytes.data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            buffer_put_char(to, i <= count ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
}

static int digit_value(char c) {
    if (is_letter(c)) return c >= 'a' ? c - 'a' + 26 : c - 'A';
    if (is_digit(c)) return c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

bool base64_decode(span text, buffer *to) {
    for (int i = 0; i < 2 && text.size && text.data[text.size - 1] == '='; i++) text.size--;
    buffer_room(to, text.size);
    uint32_t pending = 0;
    int bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        int value = digit_value(text.data[i]);
        if (value < 0) return false;
        pending = pending << 6 | (uint32_t)value;
        if ((bits += 6) < 8) continue;
        bits -= 8;
        to->data[to->size++] = (char)(pending >> bits);
        pending &= (1u << bits) - 1;
    }
    return bits < 6 && pending == 0;
}
