/* Exact statistics of a part's live rows, kept cheap while rows keep dying.
 *
 * BM25 needs the number of live rows that hold each term (FT1). A part never changes, so that is
 * the length of the term's list less its *gone* rows: those that the mask calls dead, or that lie
 * beyond the mask.
 *
 * Say that a list has a million rows, and three rows of the part have died since it was last
 * counted. Counting it again would read all of it. Instead the cache keeps a ring of the latest
 * rows that changed, and each long list has a counter of its gone rows as of some point in that
 * ring. The counter catches up by looking for just those three rows. A query on an older snapshot
 * brings rows back, so the ring records changes in both directions. */
#ifndef UPW_INDEX_TEXT_LIVE_H
#define UPW_INDEX_TEXT_LIVE_H

#include "base/thread.h"
#include "index/text/postings.h"
#include "index/text/text.h"

typedef struct gone_counter {
    uint64_t changes;
    uint32_t gone;
} gone_counter;

typedef struct live_cache {
    mutex lock; /* Guards all of the rest. */
    uint64_t dead_stamp;
    uint32_t mask_rows, first;
    text_totals gone_totals;
    uint64_t changes;
    /* One allocation, made when a row is first gone. */
    uint64_t *gone; /* The words of the segment's bit sets that cover the part. */
    gone_counter *counters;
    uint32_t *ring; /* Row * 2, + 1 if it went. */
} live_cache;

void live_cache_init(live_cache *cache);
void live_cache_free(live_cache *cache);

/* Whether any row may be gone. Counting then reads the lists, the lengths and the present bits. */
bool live_has_gone_rows(const text_part *part, uint32_t first, const row_mask *mask);
/* Adds the part's live rows to `totals`, and those in each list to `counts`. The part starts at row
 * `first` of the mask, before its end. */
STATUS live_count(text_part *part, uint32_t first, const row_mask *mask, const posting_list *lists,
                  size_t list_count, text_totals *totals, uint64_t *counts, upw_error *err);

#endif
