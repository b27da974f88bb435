/* Cuts the records of a part's terms into pages, and makes their directory (dictionary.h). */
#ifndef UPW_INDEX_TEXT_DICTIONARY_WRITER_H
#define UPW_INDEX_TEXT_DICTIONARY_WRITER_H

#include "index/text/writer.h"

/* Zeroed is empty. */
typedef struct page_directory {
    VEC(uint64_t) keys;
    VEC(page_entry) entries;
    bytes first_terms;
} page_directory;

/* The bytes that the pages of these terms take. */
static inline uint64_t pages_size(const term_records *terms) {
    return terms->records.size + (uint64_t)terms->offsets.count * TERM_TABLE_BYTES;
}

/* Free `out` after a failure too. */
STATUS page_directory_make(const term_records *terms, page_directory *out, upw_error *err);
/* Writes pages_size bytes. */
STATUS pages_write(const term_records *terms, const page_directory *directory, uint8_t *pages,
                   upw_error *err);
void page_directory_free(page_directory *directory);

#endif
