/* A filter as conditions that are joined by AND, so that each can be tested in the way that suits
 * its columns. Testing them in order, each on the rows that are left, is what the filter does. */
#ifndef UPW_EXPR_CONJUNCTS_H
#define UPW_EXPR_CONJUNCTS_H

#include "expr/expr.h"
#include "lance/file/value_test.h"

/* Neighbours that read the same columns count as one. There is at least one. */
size_t expr_conjunct_count(const expr *filter);
/* A filter that lives as long as the whole does. It is not to be freed. */
const expr *expr_conjunct(const expr *filter, size_t index);

/* False unless the filter depends on nothing but the value of one column. Otherwise it gives the
 * test's ranges and substring, and leaves the rest to the caller. */
bool expr_value_test(const expr *filter, value_test *out);

/* For expr.c, once the rest of a filter is compiled. */
STATUS expr_find_conjuncts(expr *filter, upw_error *err);

#endif
