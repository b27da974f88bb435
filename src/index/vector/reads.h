/* Reading a stored index, whose blocks are fetched and verified as searches need them.
 *
 * Its head (index.h) is ready from the start. An index that is on this machine is searched as any
 * other, with a test before each list and code. For a remote one each read is a request, and a
 * search would read a thousand scattered codes. So it fetches lists in rounds, and has the rows
 * that they propose measured without their codes (proposals.h). Once searches have fetched about
 * half as much as the index has, it is *hot*, and worth loading whole. */
#ifndef UPW_INDEX_VECTOR_READS_H
#define UPW_INDEX_VECTOR_READS_H

#include "index/vector/index.h"

typedef enum { INDEX_LOADED, INDEX_LOCAL, INDEX_REMOTE } index_residence;

/* A search begins with this. */
index_residence index_begin_reads(const vector_index *x);
/* Counts the requests that a search of a remote index would make on an empty cache. */
void index_note_requests(const vector_index *x, size_t count);

/* These are for an index that is not loaded. The pointers lead into it. */
static inline STATUS index_need(const vector_index *x, const void *start, size_t size,
                                upw_error *err) {
    return blob_need(x->source, (size_t)((const uint8_t *)start - x->source->bytes.data), size,
                     err);
}
STATUS index_want(const vector_index *x, const void *start, size_t size, blob_ranges *wanted,
                  upw_error *err);
STATUS index_need_codes(const vector_index *x, const uint32_t *ids, size_t count, upw_error *err);
/* The ids ascend. */
STATUS index_want_codes(const vector_index *x, const uint32_t *ids, size_t count,
                        blob_ranges *wanted, upw_error *err);
STATUS index_need_duplicates(const vector_index *x, upw_error *err);

#endif
