/* A condition on one column's values, in the forms that a compressed page can use without decoding
 * its rows. Each page uses the form that suits its encoding:
 *
 *   a dictionary               `evaluate`, once for each entry; the rows' indices are then looked
 * up bit-packing, run lengths   `ranges`, which are compared with the packed bits or with each run
 *   FSST                       `substring`, which is searched for in the codes */
#ifndef UPW_LANCE_FILE_VALUE_TEST_H
#define UPW_LANCE_FILE_VALUE_TEST_H

#include "arrow/array.h"

enum { MAX_NUMBER_RANGES = 6 };

/* Unsigned numbers, from `least` up to and including `greatest`. */
typedef struct number_ranges {
    size_t count;
    struct number_range {
        uint64_t least, greatest;
    } at[MAX_NUMBER_RANGES];
} number_ranges;

typedef struct value_test {
    /* Writes a bit for each value, which says whether it passes. It may be given values that no row
     * has, so an error of UPW_INVALID or UPW_LIMIT only makes the page give up. */
    upw_status (*evaluate)(const void *filter, array *values, uint64_t *passing, upw_error *err);
    const void *filter;
    struct verdict_memo *memo; /* verdicts.h */
    /* If it has ranges: the values that pass are just those whose bits lie in one, and no null. */
    bool has_ranges;
    number_ranges ranges;
    slice substring; /* If not empty: every value that passes contains it. */
} value_test;

/* What a page made of a test. */
typedef enum {
    ROWS_UNTESTED,
    ROWS_SCREENED, /* Those that it ruled out do fail, but others may too. */
    ROWS_DECIDED,
} test_outcome;

#endif
