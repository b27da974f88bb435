/* The best rows for plain words joined by OR, which is what most queries are. It is the MaxScore of
 * scorer.h, and keeps that file's rules, but takes the rows in a better order.
 *
 * Say that the query is "aardvark burrow in the". The best rows most likely hold its rarest word.
 * So a first *pass* over the table takes just the rows with "aardvark" as candidates, and looks up
 * the other words for them. That leaves a threshold close to the final one. The next pass, led by
 * "burrow", is for the rows without "aardvark", and needs no candidates from a part or a block in
 * which "burrow in the" cannot reach the threshold. The pass for "in" and "the" is most likely not
 * needed at all. Terms that are about equally common lead one pass together, so that they are
 * decoded once. */
#ifndef UPW_INDEX_TEXT_DISJUNCTION_H
#define UPW_INDEX_TEXT_DISJUNCTION_H

#include "index/text/plan.h"

/* Whether the scorer is a term, or a sum of optional terms that are not too many. */
bool scorer_is_disjunction(const scorer *s);
/* As text_search, for a plan whose root is that. */
STATUS disjunction_search(text_plan *plan, const text_segment *segments, size_t segment_count,
                          top_hits *top, upw_error *err);

#endif
