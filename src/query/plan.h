/* A query, checked and bound to one snapshot.
 *
 * Inputs are numbered: first the table's columns, then the extra ones that the query adds, such as
 * `_distance`. Computed columns, the order and a postfilter may all use them. */
#ifndef UPW_QUERY_PLAN_H
#define UPW_QUERY_PLAN_H

#include "expr/expr.h"
#include "query/rows.h"

typedef enum {
    EXTRA_DISTANCE,
    EXTRA_SCORE,
    EXTRA_RELEVANCE,
    EXTRA_QUERY_INDEX,
    EXTRA_ROW_OFFSET,
    EXTRA_ROW_ID,
    EXTRA_PART_TAG,
    EXTRA_KINDS
} extra_kind;

enum { PART_TAG_BYTES = 32 };

/* The last two make a part (parts.h): of a scan, and of a search. */
typedef enum { GIVES_RESULT, GIVES_ROWS, GIVES_HITS } plan_gives;

/* An expression, or else an input. */
typedef struct operand {
    const expr *computed;
    size_t input;
    bool descending, nulls_first; /* In an order. */
} operand;
typedef VEC(operand) operands;

/* Zeroed is safe to free. */
typedef struct plan {
    snapshot *snapshot;
    extra_kind extras[EXTRA_KINDS];
    size_t extra_count;
    schema *inputs; /* Made only if an expression needs it. */
    VEC(expr *) computed;

    schema *schema; /* Of the result. */
    operands outputs, order;
    expr *filter, *postfilter;
    uint64_t offset, limit; /* UINT64_MAX is no limit. */
    uint32_t batch_rows;
    plan_gives gives;
} plan;

/* Takes its own reference to the snapshot, and keeps nothing of the query. With `by_offset` the
 * rows will be taken by their offsets, so `_rowoffset` may be selected. */
STATUS plan_init(plan *p, const snapshot *s, const upw_query *query, env *clock, bool by_offset,
                 upw_error *err);
void plan_free(plan *p);

static inline size_t plan_input_count(const plan *p) {
    return catalog_column_count(p->snapshot->catalog) + p->extra_count;
}

const field *extra_field(extra_kind kind);
const field *plan_input_field(const plan *p, size_t input);
const field *plan_operand_field(const plan *p, const operand *o);

/* The rows up to the end of the page. */
static inline uint64_t plan_page_end(const plan *p) {
    return p->limit > UINT64_MAX - p->offset ? UINT64_MAX : p->offset + p->limit;
}

/* ---- Shared with lookups and searches ---- */

/* Refuses a NULL list that is said to have items. */
STATUS require_list(const void *list, size_t count, const char *name, upw_error *err);
STATUS resolve_column(const catalog *c, const char *name, size_t *position, upw_error *err);
/* Without columns, but with the table's metadata. */
STATUS result_schema_new(const catalog *c, schema **out, upw_error *err);
/* Adds a copy of the field, under `name` if that is not NULL. Refuses a name that is taken. */
STATUS result_schema_add(schema *s, const field *f, const char *name, upw_error *err);

#endif
