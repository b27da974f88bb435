/* A query in parts, one for each scope of a divided table.
 *
 * A part holds every row of its scope that could reach the page, as the table's own columns: the
 * key, and those that the result, the order or a postfilter reads. A search's part has a row for
 * each hit of each half. Combining makes a snapshot of the parts' rows and runs the query on that,
 * so fusion, order and paging are the ordinary code.
 *
 * A last column holds each row's tag, which says where it lies in the table. That tells which hits
 * are the same row, and settles ties as a handle on the whole table does. */
#ifndef UPW_QUERY_PARTS_H
#define UPW_QUERY_PARTS_H

#include "index/hits.h"
#include "query/plan.h"

/* A search's halves: list 0 is the text's, and list i + 1 that of vector i. */
enum { TEXT_LIST = 0, FIRST_VECTOR_LIST = 1 };

/* The first three are in the order of a snapshot's rows. */
typedef struct part_tag {
    uint64_t shard;   /* 0 for the base table; else the top bit, and the start of the shard's id. */
    uint64_t segment; /* Its number. */
    uint32_t row;
    uint32_t list;
    float cost;
    uint32_t of_search;
} part_tag;

/* Makes the plan give a part rather than the result. */
STATUS plan_make_part(plan *p, const upw_query *query, upw_error *err);
/* A hit has its cost as `score`, and its list as `query`. */
part_tag part_tag_of(const plan *p, row_ref ref);

typedef struct tagged_row {
    part_tag tag;
    uint32_t view, row; /* In the snapshot of the parts. */
    uint32_t rank;      /* In `rows`. */
} tagged_row;

/* Zeroed is empty, and safe to free. */
typedef struct gathered_parts {
    snapshot *snapshot;
    VEC(tagged_row) tagged; /* Once finished, in order of list. */
    row_refs rows;          /* Once finished, the distinct rows in the table's order. */
} gathered_parts;

/* Shares the batch's memory. */
STATUS parts_add(gathered_parts *g, const upw_query *query, const schema *s, const array *batch,
                 upw_error *err);
STATUS parts_finish(gathered_parts *g, upw_error *err);
/* Fills the empty `top` with a list's hits, and sorts it. A hit's `row` is its place in `rows`. */
STATUS parts_find(const gathered_parts *g, uint32_t list, top_hits *top, upw_error *err);
void parts_free(gathered_parts *g);

#endif
