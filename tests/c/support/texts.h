/* Text columns, parts and searches for tests. */
#ifndef UPW_TESTS_TEXTS_H
#define UPW_TESTS_TEXTS_H

#include "index/text/text.h"
#include "support/page_table.h"

/* A string column in which NULL is a null. It must not move. Zeroed is safe to free. */
typedef struct test_texts {
    field field;
    column *column;
} test_texts;

STATUS texts_init(test_texts *t, const char *const *rows, size_t count, upw_error *err);
/* Rows of a few colours, of which red is the most common; some are null. */
STATUS texts_init_random(test_texts *t, size_t count, uint64_t seed, upw_error *err);
void texts_free(test_texts *t);
STATUS texts_index(const text_options *options, const char *const *rows, size_t count,
                   text_part **out, upw_error *err);

/* Parses, searches and sorts. Free `top->hits.at` whatever the status. */
STATUS texts_search(const char *words, const text_column *columns, size_t column_count,
                    const text_query_options *options, const text_segment *segments,
                    size_t segment_count, text_method method, top_hits *top, upw_error *err);

/* Runs a query of every shape on a part with some dead rows, and merges it without them. Returns
 * the first failure. */
STATUS texts_exercise(text_part *part, upw_error *err);

#endif
