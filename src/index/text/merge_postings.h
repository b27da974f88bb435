/* Reads a part's lists for a merge, with the rows renumbered and the dropped ones left out. */
#ifndef UPW_INDEX_TEXT_MERGE_POSTINGS_H
#define UPW_INDEX_TEXT_MERGE_POSTINGS_H

#include "index/text/cursor.h"

typedef struct merge_source {
    const text_part *part;
    uint32_t first;     /* The new number of its first kept row. */
    uint32_t *new_rows; /* NO_ROW for a dropped row. NULL if none is. */
} merge_source;

/* One term's postings from all the sources. */
typedef struct merged_postings {
    postings postings;
    uint64_t positions_left; /* Damaged lists may overlap; this bounds what they can yield. */
    size_t work;             /* For interrupt_pace. */
} merged_postings;

/* `term` is one that text_part_term_at gave. */
STATUS merged_postings_append(merged_postings *m, const merge_source *s, slice term,
                              upw_error *err);

#endif
