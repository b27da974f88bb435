/* Reads a posting list forwards, a block at a time. Rows are those of the segment, in which the
 * part starts at `first`; none that is asked for may lie before that.
 *
 * Whatever the bytes, the rows that it gives rise and lie within the part. At a block that breaks
 * this it sets `damaged` and ends. */
#ifndef UPW_INDEX_TEXT_CURSOR_H
#define UPW_INDEX_TEXT_CURSOR_H

#include "index/text/dictionary.h"

#define NO_ROW UINT32_MAX

typedef struct posting_cursor {
    const text_part *part;
    posting_list list;
    uint32_t first, last; /* The part's rows. */
    uint32_t blocks;
    uint32_t block; /* `blocks` at the end. May be set back to an earlier value. */
    bool damaged;   /* Opening leaves it as it is. */

    /* The decoded block. */
    bool has_frequencies, has_ends;
    uint8_t frequency_width, position_width;
    uint32_t loaded, count;
    const uint8_t *packed_frequencies;
    uint64_t positions_at;
    uint32_t rows[PACKED_BLOCK + PACKED_SPILL]; /* Followed by NO_ROW. */
    uint32_t frequencies[PACKED_BLOCK + PACKED_SPILL];
    uint32_t ends[PACKED_BLOCK + PACKED_SPILL]; /* Posting i's positions end at ends[i]. */
} posting_cursor;

/* The positions of a term in one row: packed values `at` to `end`. */
typedef struct position_run {
    const uint8_t *packed;
    uint32_t width, at, end;
} position_run;

/* `part` may be NULL if the list is empty. */
void posting_cursor_open(posting_cursor *c, const text_part *part, uint32_t first,
                         const posting_list *list);

/* These three decode the current block. The first gives false at the end; the others follow it. */
bool posting_cursor_load(posting_cursor *c);
const uint32_t *posting_cursor_frequencies(posting_cursor *c);
/* All of the block's positions, or false. */
bool posting_cursor_block_positions(posting_cursor *c, position_run *run);

/* Skips ahead: the list has no row from `from` up to the result, which is NO_ROW at the end. The
 * result need not be in the list, since a block is decoded only if that could skip `worthwhile`
 * rows. */
uint32_t posting_cursor_next(posting_cursor *c, uint32_t from, uint32_t worthwhile);
/* A row such that at most `count` postings lie from `from` up to it. It decodes nothing, and looks
 * no further than a block that is decoded. */
uint32_t posting_cursor_reach(posting_cursor *c, uint32_t from, uint32_t count);
/* A row after `from` such that the postings from `from` up to it lie in at most `blocks` blocks,
 * which is at least 1. It decodes nothing. */
uint32_t posting_cursor_end_of_blocks(posting_cursor *c, uint32_t from, uint32_t blocks);
/* A lower bound on the stored ratios of rows in [from, to); INFINITY if there are none. */
float posting_cursor_least_ratio(posting_cursor *c, uint32_t from, uint32_t to);
/* The postings in [from, to), but for blocks whose ratios are all above `worst_ratio`. The
 * caller knows that they fit its `room`, so more than that is damage. */
size_t posting_cursor_read(posting_cursor *c, uint32_t from, uint32_t to, float worst_ratio,
                           size_t room, uint32_t *rows, uint32_t *frequencies);
/* Looks for rising rows. Gives the index and the frequency of each that the list has. */
size_t posting_cursor_match(posting_cursor *c, const uint32_t *rows, size_t count, uint32_t *which,
                            uint32_t *frequencies);
/* False if the list lacks the row. */
bool posting_cursor_positions(posting_cursor *c, uint32_t row, position_run *run);

#endif
