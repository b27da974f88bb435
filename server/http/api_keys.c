#include "http/api_keys.h"

static upw_status add_key(key_ring *keys, span text, size_t line, upw_error *err) {
    if (keys->count == MAX_KEYS) return FAIL(err, UPW_LIMIT, "at most %d keys fit", MAX_KEYS);
    if (text.size > MAX_KEY_BYTES)
        return FAIL(err, UPW_LIMIT, "line %zu: a key has at most %d bytes", line, MAX_KEY_BYTES);
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return INVALID(err, "line %zu: a key is printable ASCII without spaces", line);
    memcpy(keys->at[keys->count++].padded, text.data, text.size);
    return UPW_OK;
}

upw_status api_keys_parse(span text, key_ring *out, upw_error *err) {
    *out = (key_ring){allocate(MAX_KEYS, sizeof(api_key))};
    for (size_t line = 1; text.size; line++) {
        const char *end = memchr(text.data, '\n', text.size);
        span whole = end ? span_between(text.data, end + 1) : text, key = span_trim(whole);
        if (key.size) TRY(add_key(out, key, line, err));
        text = span_after(text, whole.size);
    }
    return out->count ? UPW_OK : INVALID(err, "there is no key in it");
}

bool api_keys_accept(const key_ring *keys, const char *offered) {
    api_key given = {0};
    size_t size = strlen(offered);
    if (size > MAX_KEY_BYTES) return false;
    memcpy(given.padded, offered, size);
    unsigned matches = 0;
    for (size_t k = 0; k < keys->count; k++) {
        volatile unsigned difference = 0; /* So that the compiler cannot leave the loop early. */
        for (size_t i = 0; i < MAX_KEY_BYTES; i++)
            difference |= (uint8_t)(given.padded[i] ^ keys->at[k].padded[i]);
        matches += difference == 0;
    }
    return matches > 0;
}

void api_keys_free(key_ring *keys) {
    free(keys->at);
    *keys = (key_ring){0};
}
