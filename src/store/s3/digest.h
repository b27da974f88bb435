/* The digests that AWS asks for, from Nettle. */
#ifndef UPW_STORE_S3_DIGEST_H
#define UPW_STORE_S3_DIGEST_H

#include "base/buffer.h"

typedef struct sha256_value {
    uint8_t bytes[32];
} sha256_value;

/* Room for any of these digests as text. */
typedef struct digest_text {
    char text[65];
} digest_text;

/* Of the parts, one after another. */
sha256_value sha256_of(const slice *parts, size_t count);
sha256_value hmac_sha256_of(slice key, slice message);
digest_text sha1_in_hex(slice message);

digest_text sha256_in_hex(sha256_value value);
/* Of at most 48 bytes. */
digest_text digest_in_base64(slice digest);

#endif
