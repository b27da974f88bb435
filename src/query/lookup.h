/* Fetching rows by key, row id or offset. */
#ifndef UPW_QUERY_LOOKUP_H
#define UPW_QUERY_LOOKUP_H

#include "query/rows.h"

/* The columns that a lookup of one key gives. Zeroed is safe to free. */
typedef struct column_choice {
    const schema *schema;
    size_t *positions; /* NULL for all, and then `schema` is borrowed from the catalog. */
} column_choice;

/* No names choose all. */
STATUS column_choice_init(column_choice *choice, const catalog *c, const char *const *names,
                          size_t count, upw_error *err);
void column_choice_free(column_choice *choice);

STATUS lookup_key(const snapshot *s, const upw_value *key, size_t count, row_peek *peek,
                  found_row *out, upw_error *err);

/* The id of the one shard that can have the key. False if that cannot be told. */
bool lookup_key_shard(const snapshot *s, const upw_value *key, size_t count, lance_uuid *out);

/* These append the live rows in the order asked, and leave out what names none. */

typedef struct key_batch {
    const field *root;
    const array *rows;      /* They have the key's columns, among any others. */
    const upw_query *query; /* That will read the rows found. */
} key_batch;

/* `states` may be NULL. */
STATUS lookup_keys(const snapshot *s, const key_batch *given, upw_key_state *states, row_refs *out,
                   upw_error *err);
STATUS lookup_row_ids(const snapshot *s, const uint64_t *ids, size_t count, row_refs *out,
                      upw_error *err);
STATUS lookup_offsets(const snapshot *s, const uint64_t *offsets, size_t count, row_refs *out,
                      upw_error *err);

#endif
