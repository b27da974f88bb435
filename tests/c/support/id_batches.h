/* Batches of many rows whose values follow from their ids. */
#ifndef UPW_TESTS_ID_BATCHES_H
#define UPW_TESTS_ID_BATCHES_H

#include "support/check.h"

typedef bool id_test(int64_t id);
bool never(int64_t id);

/* The first column holds the ids from `first` on. Other integers hold the id too, and a vector's
 * item i is the id plus i; but they are null where `has_values`, unless that is NULL, is false. */
upw_batch *id_batch(const char *columns, int64_t first, size_t count, id_test *has_values);
/* Fails the test unless the row of that id has the vector that id_batch gave it. */
void expect_id_vector(upw_table *t, const char *column_name, int64_t id);
uint64_t count_where(upw_table *t, const char *where);

#endif
