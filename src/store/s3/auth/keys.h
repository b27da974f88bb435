/* An access key with its secret, and the replies in which AWS's services hand one out. No message
 * here repeats any part of a reply. */
#ifndef UPW_STORE_S3_AUTH_KEYS_H
#define UPW_STORE_S3_AUTH_KEYS_H

#include "base/buffer.h"

/* Immutable. */
typedef struct aws_keys {
    refcount refs;
    const char *id, *secret;
    const char *token;  /* Or NULL. */
    int64_t expires_ns; /* Since the Unix epoch, or 0 for never. */
} aws_keys;

/* Copies `given`, once it has checked it. `origin` is for messages, as in "the environment". */
STATUS aws_keys_new(aws_keys given, const char *origin, aws_keys **out, upw_error *err);
/* Both accept NULL. */
aws_keys *aws_keys_ref(aws_keys *k);
void aws_keys_unref(aws_keys *k);
bool aws_keys_equal(const aws_keys *a, const aws_keys *b);

typedef enum {
    KEYS_OF_STS,      /* XML. The others are JSON. */
    KEYS_OF_METADATA, /* A container's or an instance's. */
    KEYS_OF_PROCESS,
    KEYS_OF_SSO,
} keys_format;

/* UPW_IO if the reply is malformed. */
STATUS aws_keys_parse(slice reply, keys_format format, aws_keys **out, upw_error *err);

/* A time as in RFC 3339, since the Unix epoch. It is positive, or 0 if the text is no such time. */
int64_t aws_time_ns(const char *text);

#endif
