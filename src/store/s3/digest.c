#include "store/s3/digest.h"

#include <nettle/base16.h>
#include <nettle/base64.h>
#include <nettle/hmac.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <nettle/version.h>

#if NETTLE_VERSION_MAJOR < 4
#define FINISH(function, state, to) function(state, sizeof(to), to)
#else
#define FINISH(function, state, to) function(state, to)
#endif

static digest_text in_hex(const uint8_t *digest, size_t size) {
    digest_text out = {""};
    base16_encode_update(out.text, size, digest);
    return out;
}

sha256_value sha256_of(const slice *parts, size_t count) {
    struct sha256_ctx state;
    sha256_value out;
    sha256_init(&state);
    for (size_t i = 0; i < count; i++)
        if (parts[i].size) sha256_update(&state, parts[i].size, parts[i].data);
    FINISH(sha256_digest, &state, out.bytes);
    return out;
}

sha256_value hmac_sha256_of(slice key, slice message) {
    struct hmac_sha256_ctx state;
    sha256_value out;
    hmac_sha256_set_key(&state, key.size, key.data);
    hmac_sha256_update(&state, message.size, message.data);
    FINISH(hmac_sha256_digest, &state, out.bytes);
    return out;
}

digest_text sha1_in_hex(slice message) {
    struct sha1_ctx state;
    uint8_t digest[SHA1_DIGEST_SIZE];
    sha1_init(&state);
    sha1_update(&state, message.size, message.data);
    FINISH(sha1_digest, &state, digest);
    return in_hex(digest, sizeof digest);
}

digest_text sha256_in_hex(sha256_value value) {
    return in_hex(value.bytes, sizeof value.bytes);
}

digest_text digest_in_base64(slice digest) {
    digest_text out = {""};
    ASSERT(BASE64_ENCODE_RAW_LENGTH(digest.size) < sizeof out.text);
    base64_encode_raw(out.text, digest.size, digest.data);
    return out;
}
