/* How a reader on S3 learns from one request that none of many shards has new rows.
 *
 * The notice is one small object with random contents. Putting it says: "rows may be logged in the
 * next NOTICE_NS". A writer acknowledges no entry that a notice of its own does not cover. It puts
 * one beside its entries, and at most twice in that time, so a write takes no longer for it.
 *
 * Say that a reader has seen the same notice for that long, and then finds every shard unchanged.
 * From then on no row can be acknowledged until the notice changes. */
#ifndef UPW_FOLLOW_NOTICE_H
#define UPW_FOLLOW_NOTICE_H

#include "catalog/catalog.h"
#include "segment/resources.h"

#define NOTICE_NS (2 * NS_PER_SECOND)

/* Initialise the lock, and zero the rest. */
typedef struct notice_state {
    mutex lock;     /* Held while one is put. */
    clock_pair put; /* When the last put that succeeded began. */

    /* Hashes of notices, never 0: the last that was seen, and one that has run out. */
    atomic_uint_fast64_t seen, quiet;
    atomic_int_fast64_t seen_since_ns;
} notice_state;

/* A few shards are as quickly probed one by one. */
bool table_uses_notices(const resources *res, const catalog *c);

/* For a writer. The first is for beside a put, and the second for after it. */
void notice_renew(notice_state *n, const resources *res);
STATUS notice_cover_entry(notice_state *n, const resources *res, upw_error *err);

/* For a reader. */
STATUS notice_read(const resources *res, uint64_t *out, upw_error *err);
/* After a look at every shard, which began at that time, found that notice and no change. */
void notice_note_no_change(notice_state *n, const resources *res, uint64_t notice,
                           int64_t started_ns);

#endif
