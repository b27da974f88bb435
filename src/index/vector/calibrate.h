/* Measuring an index's stop rule (stop_rule.h), with a sample of its own rows as the queries.
 *
 * Each is searched with far more effort than any user's query gets. Every hit notes the least gain
 * and the least allowance for noise that would have found it, and the rule keeps quantiles of both.
 *
 * A row is an easier query than a new vector if the table has its close relatives, such as other
 * chunks of its document. So the rows that arrived around it are left out, and so are those that
 * are much nearer to it than any centroid is. */
#ifndef UPW_INDEX_VECTOR_CALIBRATE_H
#define UPW_INDEX_VECTOR_CALIBRATE_H

#include "index/vector/index.h"

/* The index is complete but for that, and has the rows of `vectors` from `first_row`. */
STATUS calibrate(const vector_index *x, column *vectors, uint32_t first_row,
                 const point_set *points, const build_control *control, upw_error *err);

#endif
