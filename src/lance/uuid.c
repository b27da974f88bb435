#include "lance/uuid.h"

#include <uuid/uuid.h>

lance_uuid lance_uuid_random(env *e) {
    lance_uuid id;
    store_u64(id.bytes, e->random(e));
    store_u64(id.bytes + 8, e->random(e));
    id.bytes[6] = (id.bytes[6] & 0x0f) | 0x40; /* Version 4. */
    id.bytes[8] = (id.bytes[8] & 0x3f) | 0x80; /* The standard variant. */
    return id;
}

uuid_text lance_uuid_text(lance_uuid id) {
    uuid_text out;
    uuid_unparse_lower(id.bytes, out.text);
    return out;
}

bool lance_uuid_parse(const char *text, lance_uuid *out) {
    return uuid_parse(text, out->bytes) == 0;
}
