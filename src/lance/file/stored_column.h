/* One column of a data file: a run of pages that hold one leaf. Immutable and thread-safe. */
#ifndef UPW_LANCE_FILE_STORED_COLUMN_H
#define UPW_LANCE_FILE_STORED_COLUMN_H

#include "arrow/builder.h"
#include "lance/file/page.h"

typedef struct stored_column {
    const char *file_name;
    leaf leaf;      /* What reading gives. */
    leaf page_leaf; /* What the pages hold: the same, except that in 2.0 it has no parents. */
    /* In 2.0, for each list on the path, the column with its offsets; else NULL. Borrowed. */
    const struct stored_column **lists;
    uint64_t stored_bytes; /* Of its pages' buffers. */
    bool has_coded_cells;  /* Some page has. */
    size_t page_count;
    page **pages;
    size_t *starts; /* Each page's first row, and then the total. */
    /* For each run of 2^lookup_shift rows, the page of its first; and then the last page. */
    uint32_t *page_lookup;
    unsigned lookup_shift;
} stored_column;

/* `path` leads to a leaf, or in 2.0 also to a list. It, the container, the name and the cache must
 * outlive the column. In 2.0 the caller then fills in `lists`. */
STATUS stored_column_open(const container *file, const char *file_name, page_cache *cache,
                          uint32_t index, const field *const *path, unsigned depth,
                          stored_column **out, upw_error *err);
void stored_column_free(stored_column *c);

/* The rows of the top-level column. Callers stay below it. */
size_t stored_column_rows(const stored_column *c);

/* The page with that row, which then counts from the page's start. */
static inline page *stored_column_page(const stored_column *c, size_t *row) {
    const uint32_t *near = &c->page_lookup[*row >> c->lookup_shift];
    size_t low = near[0];
    for (size_t left = near[1] - low + 1; left > 1; left -= left / 2)
        low += c->starts[low + left / 2] <= *row ? left / 2 : 0;
    *row -= c->starts[low];
    return c->pages[low];
}

/* These give path arrays, and name the file and the column in errors. */

/* Lowers `*count` to the number of rows from `start` that are best read together. */
STATUS stored_column_span(const stored_column *c, size_t start, size_t *count, upw_error *err);
/* Exactly `count` rows, which is at most the span. */
STATUS stored_column_read(const stored_column *c, size_t start, size_t count, array **out,
                          upw_error *err);
/* Some rows that include `row`, as cheaply as they come; `first` is the first of them. */
STATUS stored_column_read_around(const stored_column *c, size_t row, size_t *first, array **out,
                                 upw_error *err);
/* As column_peek, for a leaf without parents. */
STATUS stored_column_peek(const stored_column *c, uint32_t row, slice *out, upw_error *err);
/* Starts a search for a row's value (cell.h), likewise. */
STATUS stored_column_seek(const stored_column *c, size_t row, cell_search *s, upw_error *err);
/* For a leaf without parents. `words` has a bit for each row, and loses some or all of those that
 * fail the test. The outcome is the least that any of the pages came to. */
STATUS stored_column_select(const stored_column *c, const value_test *t, size_t start, size_t count,
                            uint64_t *words, test_outcome *outcome, upw_error *err);
STATUS stored_column_list_pages(const stored_column *c, blob_ranges *list, upw_error *err);
STATUS stored_column_describe(const stored_column *c, bytes *out, upw_error *err);

/* Names the file and the column in a page's error, and gives `rc`. */
STATUS stored_column_blame(const stored_column *c, upw_status rc, upw_error *err);

#endif
