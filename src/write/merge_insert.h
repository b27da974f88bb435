/* Merge-insert, which also serves partial upserts and every write by key to the base table. */
#ifndef UPW_WRITE_MERGE_INSERT_H
#define UPW_WRITE_MERGE_INSERT_H

#include "catalog/catalog.h"
#include "write/write.h"

typedef struct merge_insert_request {
    const given_rows *given; /* It may hold deletions only if the merge-insert is on the key. */
    upw_merge merge;
} merge_insert_request;

/* One attempt of write/attempts.h, for that catalog. */
STATUS merge_insert_attempt(write_call *call, const catalog *c, const merge_insert_request *request,
                            upw_error *err);

#endif
