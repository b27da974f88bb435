/* Finds the distinct values of a page, and gives up as soon as there are too many. Unlike
 * arrow/dictionary.h it takes only plain values, and is made for trying on every page. */
#ifndef UPW_LANCE_FILE_PAGE_DICTIONARY_H
#define UPW_LANCE_FILE_PAGE_DICTIONARY_H

#include "arrow/array.h"

enum { MAX_DICTIONARY_ENTRIES = UINT16_MAX };

typedef struct dictionary_limits {
    size_t entries, bytes; /* An entry's offset counts among the bytes. */
} dictionary_limits;

/* For values of LAYOUT_FIXED or LAYOUT_VARIABLE. The indices have 8 bits if that is enough, else
 * 16, and no nulls: a null repeats the index before it. Both arrays are NULL if the entries exceed
 * a limit, or if there is none. */
STATUS page_dictionary_build(const array *values, dictionary_limits most, array **indices,
                             array **entries, upw_error *err);

#endif
