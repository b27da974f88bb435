/* A query made ready for one snapshot: each term's list in every part, the table's live statistics,
 * and the tree of scorers that is weighted and ordered by them. */
#ifndef UPW_INDEX_TEXT_PLAN_H
#define UPW_INDEX_TEXT_PLAN_H

#include "index/text/expand.h"
#include "index/text/scorer.h"

/* A part, and where its rows lie in a segment. */
typedef struct placed_part {
    text_part *part;
    const row_mask *mask;
    uint32_t column;
    uint32_t first, end; /* The rows of it that exist, at least one. */
    posting_list *lists; /* By the slots of the column's terms. */
} placed_part;

typedef struct planned_column {
    uint32_t first_term, term_count; /* Its range of the plan's `by_column` and `counts`. */
    text_totals totals;
    bm25 curve;
    const placed_part *placed; /* Where the search has got to; NULL after the segment's last. */
} planned_column;

typedef struct text_plan {
    const text_query *query;
    planned_column *columns;
    scorer *scorers; /* The root first. */
    uint32_t scorer_count, group_depth;
    float margin; /* Times a score, leaves room for the rounding of bounds (MS3). */
    scored_term *terms, **by_column;
    uint32_t term_count;
    sought_term *sought; /* As `by_column`. */
    uint64_t *counts;
    placed_part *placed_parts; /* By segment, then column, then row. */
    size_t *first_parts;       /* Of each segment, and the count of all. */
    posting_list *lists;
    term_page *pages; /* Of each of `lists`. */
    term_expander expander;
} text_plan;

/* The query has a root. Free the plan after a failure too. */
STATUS text_plan_init(text_plan *plan, const text_query *query, const text_segment *segments,
                      size_t segment_count, upw_error *err);
void text_plan_free(text_plan *plan);
/* A *stretch* is a run of a segment's rows within which no column changes its part. Points the
 * terms' cursors at the stretch that starts at `from`, which is 0 or the end of the one before.
 * Returns where it ends, or NO_ROW if no column goes on. */
uint32_t text_plan_open_stretch(text_plan *plan, size_t segment, uint32_t from);
/* Replaces the counts from these segments with the query's `statistics`. */
void text_plan_use_statistics(text_plan *plan);

#endif
