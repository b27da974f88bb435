/* A page of version 2.0, whose buffers are close to Arrow's.
 *
 * Values of one width lie flat, with a bitmap for each depth of fixed list that has nulls. Strings
 * and lists have a u64 end for each row, to which a null adds a number above every true end. A
 * dictionary page has indices and entries, each stored in one of those ways. */
#ifndef UPW_LANCE_FILE_PAGE_V20_H
#define UPW_LANCE_FILE_PAGE_V20_H

#include "lance/file/codec.h"
#include "lance/file/page.h"

typedef struct buffer_v20 {
    bool present;
    uint8_t index; /* Among the page's buffers. */
    uint8_t scheme;
} buffer_v20;

typedef struct array_v20 {
    const field *field;
    buffer_v20 validity[MAX_LIST_DEPTH + 1]; /* Of the values, their items, and so on. */
    int null_depth;                          /* The depth at which everything is null, or -1. */
    buffer_v20 values, ends;
    uint64_t null_shift;
    fsst_table *symbols;
} array_v20;

typedef struct page_v20 {
    page base;
    array_v20 rows; /* The indices, if there is a dictionary. */
    array_v20 dictionary;
    uint32_t dictionary_size;
    codec packed;                    /* For a packed struct. */
    uint64_t first_item, item_count; /* For a list. */
} page_v20;

/* Fills in all but `base`, which is set, and checks the description against the leaf's type. */
STATUS page_v20_parse(page_v20 *p, const Pb__V20__Array *m, upw_error *err);

#endif
