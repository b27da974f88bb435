/* API keys. */
#ifndef UPW_SERVER_API_KEYS_H
#define UPW_SERVER_API_KEYS_H

#include "support.h"

enum { MAX_KEY_BYTES = 256, MAX_KEYS = 64 };

/* Padded with zeros, so that a comparison takes the same time whatever a key's length. */
typedef struct api_key {
    char padded[MAX_KEY_BYTES];
} api_key;

/* Zeroed is empty. */
typedef struct key_ring {
    api_key *at;
    size_t count;
} key_ring;

/* One key a line, and at least one. No message quotes the text. */
STATUS api_keys_parse(span text, key_ring *out, upw_error *err);
/* Its time depends on the number of keys and the length of `offered`, and on nothing else. */
bool api_keys_accept(const key_ring *keys, const char *offered);
void api_keys_free(key_ring *keys);

#endif
