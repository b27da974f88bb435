/* A handle that has only some buckets: those of its options' `buckets`.
 *
 * B1. Its snapshots have the shards of those buckets, whether they exist yet or not, and no others.
 * B2. Base rows that hash elsewhere are dead in them. A row's bucket never changes, so it is in the
 *     same scope in every tier and at every version.
 * B3. Those rows are not deleted, so view_forget_kills revives them and no commit drops them.
 * B4. It cannot see the other shards' rows, so it commits only to change its own. Such a commit
 *     still holds after one of another scope, and is rebased rather than made again
 *     (commit/rebase.h). */
#ifndef UPW_FOLLOW_BUCKET_SCOPE_H
#define UPW_FOLLOW_BUCKET_SCOPE_H

#include "follow/follower.h"

/* Checks the options' buckets against the table's write spec, and keeps them. */
STATUS scope_init(resources *res, const catalog *c, upw_error *err);
/* B1, once for a handle. */
STATUS scope_add_shards(resources *res, snapshot *d, upw_error *err);
/* UPW_INVALID unless every row of a batch with the catalog's columns is in the scope. */
STATUS scope_require_rows(const resources *res, const catalog *c, const array *rows,
                          upw_error *err);
/* Sets a base view's `outside`. */
STATUS scope_mark_outside(const resources *res, const catalog *c, view *v, upw_error *err);
/* The oldest base version that fresh rows of any shard refer to, or UINT64_MAX. It reads the shards
 * one at a time. */
STATUS scope_oldest_stamp(follower *f, uint64_t *out, upw_error *err);

/* Writes the bucket of each row of a caller's batch, which has the sharding column. */
STATUS buckets_of_rows(const catalog *c, const field *root, const array *batch, uint16_t *out,
                       upw_error *err);

#endif
