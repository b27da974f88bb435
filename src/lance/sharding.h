/* Which shard a row belongs to, exactly as LanceDB decides it. */
#ifndef UPW_LANCE_SHARDING_H
#define UPW_LANCE_SHARDING_H

#include "arrow/array.h"
#include "lance/uuid.h"

enum { MAX_BUCKETS = 1024, SHARDING_SPEC_ID = 1 };

typedef enum {
    SHARDING_UNSHARDED,
    SHARDING_BUCKET,
    SHARDING_IDENTITY,
    SHARDING_OTHER, /* Another tool's scheme, or none: its shards can be read, but not routed to. */
} sharding_kind;

typedef struct sharding {
    sharding_kind kind;
    int32_t field_id; /* The column, for bucket and identity. */
    uint32_t buckets;
    const char *description; /* Of SHARDING_OTHER, for messages. */
} sharding;

/* Whether rows of that schema can be routed. The error names the column, type or scheme. */
STATUS sharding_check(const sharding *spec, const field *root, upw_error *err);
/* Arrow's name for the type of an identity column, or NULL if it cannot be one. */
const char *sharding_identity_type(type_id type);

/* Writes the bucket of every row; a null's is 0. The type must have passed sharding_check. */
void sharding_buckets(const array *column, uint32_t buckets, uint16_t *out);

/* These take a SHA-1 each, so compute a shard's id once rather than for every row. */
lance_uuid shard_id_unsharded(void);
lance_uuid shard_id_of_bucket(uint32_t bucket);
/* UPW_INVALID for a null. */
STATUS shard_id_of_value(const array *column, size_t row, lance_uuid *out, upw_error *err);

#endif
