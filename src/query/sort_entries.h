/* A stable merge sort of rows, by an order's values.
 *
 * Most comparisons are settled by a prefix: 64 bits of the first value, whose order never
 * contradicts that of the rows. */
#ifndef UPW_QUERY_SORT_ENTRIES_H
#define UPW_QUERY_SORT_ENTRIES_H

#include "query/plan.h"

enum { COMPARISON_COST = 16 }; /* For interrupt_pace. */

typedef struct sort_block {
    array *values;  /* A column for each operand of the order. */
    uint32_t first; /* Its first row's number among all the blocks'. */
} sort_block;

typedef struct sort_entry {
    uint64_t prefix;
    uint32_t block, row;
} sort_entry;

/* What entries are compared by. Each thread needs a copy. */
typedef struct entry_order {
    const operands *order;
    const sort_block *blocks;
    size_t row_bytes; /* For what a comparison may cost. */
    size_t work;      /* For interrupt_pace. */
} entry_order;

/* The prefixes of `count` rows from `start`. */
void rows_prefixes(const operands *order, const array *values, size_t start, size_t count,
                   uint64_t *out);
bool row_precedes(const operands *order, const array *a, size_t i, const array *b, size_t j);

static inline bool entry_precedes(entry_order *o, sort_entry a, sort_entry b) {
    if (a.prefix != b.prefix) return a.prefix < b.prefix;
    o->work += o->row_bytes + COMPARISON_COST * 4;
    return row_precedes(o->order, o->blocks[a.block].values, a.row, o->blocks[b.block].values,
                        b.row);
}

/* `spare` has room for half of them. */
STATUS entries_sort(entry_order *o, sort_entry *entries, size_t count, sort_entry *spare,
                    upw_error *err);
/* The same on several threads, for which `spare` has room for them all. The result is in one of
 * the two, to which it points `*sorted`. */
STATUS entries_sort_in_parallel(const entry_order *o, unsigned threads, sort_entry *entries,
                                size_t count, sort_entry *spare, sort_entry **sorted,
                                upw_error *err);

#endif
