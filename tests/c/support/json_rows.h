/* Rows as JSON, through the public API. Text may use ' for ", so that it reads well in C.
 *
 * A struct is an object, or on the way in an array of its children. A map is an array of entries.
 */
#ifndef UPW_TESTS_JSON_ROWS_H
#define UPW_TESTS_JSON_ROWS_H

#include <jansson.h>

#include "upwell.h"

/* The array of the comma-separated values in `text`. */
json_t *json_rows_parse(const char *text);
/* Null for an array, an object or NULL. */
upw_value json_scalar(const json_t *value);
upw_batch *json_rows_to_batch(const upw_schema *columns, const json_t *rows);
/* An array of objects. */
json_t *json_rows_of_batch(const upw_batch *batch);
json_t *json_rows_of_query(upw_table *t, upw_query query);

/* A batch such as rows("id int64, a string", "[1, 'x'], [2, null]"). It belongs to this file, and
 * lasts until the fourth call after it. */
const upw_batch *json_batch(const char *columns, const char *rows);

/* These fail the test, showing both sides. The first takes over `got`; the second compares the rows
 * of a query, as arrays and in the order of their first column, with the text. */
#define EXPECT_JSON(got, wanted) expect_json(got, wanted, __FILE__, __LINE__)
#define EXPECT_QUERY(t, query, wanted) expect_query(t, query, wanted, __FILE__, __LINE__)
#define EXPECT_ROWS(t, wanted) EXPECT_QUERY(t, (upw_query){0}, wanted)
void expect_json(json_t *got, const json_t *wanted, const char *file, int line);
void expect_query(upw_table *t, upw_query query, const char *wanted, const char *file, int line);

#endif
