/* Finds the lists of a query's terms in every part, and makes ready all that scoring them reads.
 *
 * For parts on S3, each of these steps is one round trip for all parts and terms together
 * (index/missing.h):
 *
 * 1. The terms' pages, which hold their postings. The rows' lengths come too, if they are few or
 *    the directory shows that many will be needed.
 * 2. Only if any is lacking by then: the lengths of the rows in the lists, and the positions of
 *    the terms of phrases.
 *
 * Counting a part's dead rows out of the statistics (live.h) reads the same lists and lengths, and
 * so takes no round trip of its own. */
#ifndef UPW_INDEX_TEXT_LOOK_UP_H
#define UPW_INDEX_TEXT_LOOK_UP_H

#include "index/text/plan.h"

/* Fills in the `lists` of the plan's `count` placed parts. */
STATUS text_plan_look_up(text_plan *plan, size_t count, upw_error *err);

#endif
