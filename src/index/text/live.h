/* Exact statistics of a part's live rows, kept cheap while rows keep dying.
 *
 * A row is gone if the mask calls it dead or it lies beyond the mask. The cache holds the gone rows
 * of the last mask that it saw, and a ring of the latest rows that changed sides. A long list has a
 * tally of its gone rows as of some change, and catches up by looking for just the rows that
 * changed since. Changes go both ways, so masks may come in any order. */
#ifndef UPW_INDEX_TEXT_LIVE_H
#define UPW_INDEX_TEXT_LIVE_H

#include "base/thread.h"
#include "index/text/postings.h"
#include "index/text/text.h"

typedef struct live_tally {
    uint64_t changes;
    uint32_t gone;
} live_tally;

typedef struct live_cache {
    mutex lock; /* Guards all of the rest. */
    uint64_t dead_stamp;
    uint32_t mask_rows, first;
    text_totals gone_totals;
    uint64_t changes;
    /* One allocation, made when a row is first gone. */
    uint64_t *gone; /* The words of the segment's bit sets that cover the part. */
    live_tally *tallies;
    uint32_t *ring; /* Row * 2, + 1 if it went. */
} live_cache;

void live_cache_init(live_cache *cache);
void live_cache_free(live_cache *cache);

/* Adds the part's live rows to `totals`, and those in each list to `counts`. The part starts at row
 * `first` of the mask, before its end. */
STATUS live_count(text_part *part, uint32_t first, const row_mask *mask, const posting_list *lists,
                  size_t list_count, text_totals *totals, uint64_t *counts, upw_error *err);

#endif
