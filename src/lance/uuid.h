/* UUIDs, which name shards, indexes and transactions. */
#ifndef UPW_LANCE_UUID_H
#define UPW_LANCE_UUID_H

#include "base/buffer.h"
#include "base/env.h"

typedef struct lance_uuid {
    uint8_t bytes[16];
} lance_uuid;

typedef struct uuid_text {
    char text[37];
} uuid_text;

static inline bool lance_uuid_equal(lance_uuid a, lance_uuid b) {
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

lance_uuid lance_uuid_random(env *e);
/* Lower case, with hyphens. */
uuid_text lance_uuid_text(lance_uuid id);
bool lance_uuid_parse(const char *text, lance_uuid *out);

#endif
