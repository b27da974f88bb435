/* A table's key, and the rows of an input that repeat one. */
#ifndef UPW_CLI_KEYS_H
#define UPW_CLI_KEYS_H

#include "support.h"

bool has_key(const upw_schema *schema);
/* The key's columns, in the key's order. An error if there is no key. */
STATUS key_schema(const upw_schema *schema, upw_schema **out, upw_error *err);

enum { TOLD_REPEATS = 5 };

/* Remembers keys by a hash of 64 bits. Start it with just `max_bytes`. */
typedef struct repeats {
    size_t max_bytes;
    uint64_t count;                     /* Rows whose key an earlier row had. */
    uint64_t first_lines[TOLD_REPEATS]; /* Where those were. */
    bool incomplete;                    /* Some keys were not remembered, so there may be more. */
    uint64_t *slots;                    /* Open addressing, with 0 for empty. */
    size_t capacity, used;
} repeats;

/* `schema` is the table's. `lines` has an entry for each row, or is NULL. */
void repeats_add(repeats *r, const upw_schema *schema, const upw_batch *rows,
                 const uint64_t *lines);
void repeats_free(repeats *r);

/* How many different keys of the batch have a row in the table. */
STATUS count_live_keys(upw_table *table, const upw_schema *schema, const upw_batch *keys,
                       uint64_t *out, upw_error *err);

#endif
