/* Finds a query's best rows without scoring them all, by MaxScore (Turtle and Flood) with a bound
 * for each block of postings, as in block-max WAND (Ding and Suel).
 *
 * Say that the query is "the aardvark", and the kth best row so far scores 5. That is the
 * *threshold*. If "the" can add at most 1, a row without "aardvark" cannot reach it. So only the
 * rows of "aardvark", the *essential* term, are candidates, and "the" is looked up just for those
 * that score 4 or more without it.
 *
 * Where this departs from the papers:
 *
 * - It takes a window of rows at a time, one term after another, and not one row at a time. The
 *   loops then vectorise, and which terms are essential is decided anew for each window.
 * - It applies at every level of a tree of groups and phrases, not only to a list of terms.
 * - A block stores no score, since scores change with every write. It stores a ratio, from which a
 *   bound follows under any statistics (bm25.h).
 *
 * MS1. A group adds its children's scores in one order, which the table's live statistics decide.
 *      So the rounding of a row's score is the same whichever way the row was found.
 * MS2. Every match scores above 0.
 * MS3. Given a threshold, a scorer may omit or underscore a row that scores below it, and no other.
 *      The caller lowers the threshold enough to cover rounding in the bounds.
 * MS4. Windows come in rising order, and lie within one part of each column. */
#ifndef UPW_INDEX_TEXT_SCORER_H
#define UPW_INDEX_TEXT_SCORER_H

#include "index/text/cursor.h"
#include "index/text/query.h"

enum { WINDOW_ROWS = 4096 };

typedef struct scored_term {
    const text_clause *clause;
    uint32_t slot;     /* Its place among the terms of its column. */
    float bound_scale; /* See bm25.h; for the current part. */
    uint32_t mark;     /* The block that a phrase comes back to for positions. */
    position_run run;
    posting_cursor cursor;
} scored_term;

/* The rows that a bound holds for. */
typedef enum { OVER_PART, OVER_WINDOW } bound_range;

typedef struct scorer {
    const text_clause *clause;
    clause_kind kind;
    clause_role role;
    /* Required ones, rarest first; optional ones, highest `best` first; excluded ones. */
    struct scorer *children;
    uint32_t child_count;
    uint32_t depth;     /* The groups above it. */
    scored_term *terms; /* A term's one, or a phrase's in its order. */
    bm25 curve;
    float weight;
    float best;    /* No row of any table scores higher. */
    uint64_t rows; /* At least as many as match. */
    /* By bound_range: its highest score, 0 if nothing matches, and that of its later siblings. */
    float bound[2], later[2];
} scorer;

typedef struct row_scores {
    uint32_t rows[WINDOW_ROWS];
    float scores[WINDOW_ROWS];
} row_scores;

/* Working memory for one term or phrase. */
typedef struct leaf_buffers {
    uint32_t rows[WINDOW_ROWS], frequencies[WINDOW_ROWS];
    uint32_t which[WINDOW_ROWS], other_frequencies[WINDOW_ROWS];
} leaf_buffers;

/* Working memory for the groups at one depth. */
typedef struct group_buffers {
    row_scores child;
    uint32_t rows[WINDOW_ROWS];
    float sums[WINDOW_ROWS]; /* All 0 between uses, once `cleared`. */
    bool cleared;
} group_buffers;

typedef struct scorer_window {
    uint32_t from, to;  /* At most WINDOW_ROWS apart, or as far as scorer_reach allows. */
    bound_range bounds; /* Which of them to prune by. */
    const row_mask *mask;
    leaf_buffers *leaf;
    group_buffers *groups; /* By depth. */
} scorer_window;

/* Sets the bounds over the current part, or with a window over that, and returns the scorer's. */
float scorer_bound(scorer *s, const scorer_window *window);
/* No row from `from` up to the result reaches the threshold. Needs the bounds over the part. */
uint32_t scorer_next(scorer *s, uint32_t from, float threshold);
/* Where a window may end and have at most `count` candidates, if it has this threshold and prunes
 * by the bounds over the part. Perhaps just `from`. */
uint32_t scorer_reach(scorer *s, uint32_t from, float threshold, uint32_t count);
/* The window's matches that the mask admits, in order. */
size_t scorer_collect(scorer *s, const scorer_window *window, float threshold, row_scores *out);
/* Tests rising rows. Gives the index of each match in out->rows, and its score. */
size_t scorer_match(scorer *s, const scorer_window *window, const uint32_t *rows, size_t count,
                    row_scores *out);

#endif
