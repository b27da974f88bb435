/* One page of a column, whatever its layout. A page is thread-safe. Rows count from the page's
 * start, and callers stay within it. What a page gives is a path array of its leaf (leaf.h). */
#ifndef UPW_LANCE_FILE_PAGE_H
#define UPW_LANCE_FILE_PAGE_H

#include "lance/file/cell.h"
#include "lance/file/container.h"
#include "lance/file/leaf.h"
#include "lance/file/page_cache.h"
#include "lance/file/value_test.h"
#include "page.pb-c.h"
#include "page_v20.pb-c.h"

/* What one read decodes at most, unless a single row is larger. */
enum { READ_ROWS = 1 << 16, READ_BYTES = 2 << 20 };
/* Two for the values and one for each bitmap of version 2.0. */
enum { MAX_PAGE_BUFFERS = MAX_LIST_DEPTH + 4 };

/* Where a row's parts lie in the file, within its page's buffers. None is ready to read yet. */
typedef struct cell_place {
    uint64_t level_at; /* A u16 that is not 0 for a null; or 0 if there is none. */
    /* A value of fixed width; or else two u32 offsets, which have yet to be checked, into the
     * `strings`. */
    uint64_t item_at;
    extent strings;
} cell_place;

typedef struct wanted_bytes wanted_bytes; /* wanted_bytes.h */
/* A bit for each of some rows. */
typedef struct row_bits {
    size_t start, count;
    uint64_t *words;
    size_t first_bit;
} row_bits;

typedef struct page page;

typedef struct page_ops {
    /* How many rows from `start` are best read together: at least 1. */
    upw_status (*span)(page *p, size_t start, size_t *count, upw_error *err);
    /* Exactly `count` rows, which is at most the span. */
    upw_status (*read)(page *p, size_t start, size_t count, array **out, upw_error *err);
    /* Only for a leaf without parents. `out` starts as CELL_ENCODED, and stays so unless the value
     * lies in place. Its bytes last as long as the page. */
    upw_status (*peek_cell)(page *p, size_t row, stored_cell *out, upw_error *err);
    /* Some rows that include `row`, from the cache; `first` is the first of them. May be NULL. */
    upw_status (*read_around)(page *p, size_t row, size_t *first, array **out, upw_error *err);
    upw_status (*describe)(page *p, bytes *out, upw_error *err);
    void (*destroy)(page *p);
    /* A quicker start to peek_cell, which reads no value. False if it does not apply. May be NULL.
     */
    bool (*place_cell)(page *p, size_t row, cell_place *out);
    /* Makes no request. May be NULL. */
    upw_status (*list_wanted)(page *p, size_t row, wanted_bytes *to, upw_error *err);
    /* The first step of a search, in a page that `has_coded_cells`. */
    upw_status (*seek_cell)(page *p, size_t row, cell_search *s, upw_error *err);
    /* Clears the bits of rows that fail the test, as far as that needs no decoding. May be NULL. */
    upw_status (*select)(page *p, const value_test *t, row_bits rows, test_outcome *outcome,
                         upw_error *err);
} page_ops;

/* Each layout's struct begins with this. All is borrowed from the page's column and file. */
struct page {
    const page_ops *ops;
    blob *file;
    bool sealed;          /* We wrote it, and checksums vouch for what was checked then. */
    bool has_coded_cells; /* They are not in place, but each can be decoded alone (cell.h). */
    /* If not 0, the first buffer is a plain C array of values with this size, and none is null. */
    uint32_t dense_bytes;
    const leaf *leaf;
    size_t rows;
    page_cache *cache;
    uint64_t cache_key;
    unsigned buffer_count;
    extent buffers[MAX_PAGE_BUFFERS]; /* They lie within the file. */
};

/* `common` has all but the ops. Whatever is put in `*out` must be destroyed, even on failure. */
STATUS mini_block_open(const page *common, const Pb__Page__MiniBlock *m, page **out,
                       upw_error *err);
STATUS full_zip_open(const page *common, const Pb__Page__FullZip *m, page **out, upw_error *err);
STATUS constant_open(const page *common, const Pb__Page__Constant *m, page **out, upw_error *err);
/* In version 2.0 a leaf has no parents. A list's own column reads as large lists of nulls, whose
 * offsets count the rows of its child's columns; `*items` runs on from page to page. */
STATUS page_v20_open(const page *common, const Pb__V20__Array *m, uint64_t *items, page **out,
                     upw_error *err);

/* Part of one of the page's buffers, checked and ready to read. */
static inline STATUS page_bytes(const page *p, unsigned index, uint64_t offset, uint64_t size,
                                slice *out, upw_error *err) {
    extent whole = p->buffers[index];
    if (UNLIKELY(!range_fits(offset, size, whole.size)))
        return FAIL(err, UPW_CORRUPT, "a page points outside its buffer");
    TRY(blob_need(p->file, whole.offset + offset, size, err));
    *out = slice_of(p->file->bytes.data + whole.offset + offset, size);
    return UPW_OK;
}

static inline STATUS page_buffer(const page *p, unsigned index, slice *out, upw_error *err) {
    return page_bytes(p, index, 0, p->buffers[index].size, out, err);
}

/* How many rows of that size one read may make. */
static inline size_t rows_per_read(size_t row_bytes) {
    return MAX(MIN(READ_BYTES / MAX(row_bytes, 1), (size_t)READ_ROWS), 1);
}

/* For values that take no room in the file, so that its size does not bound them. */
static inline STATUS check_expansion(size_t count, size_t value_bytes, upw_error *err) {
    if (count <= INT32_MAX / MAX(value_bytes, 1)) return UPW_OK;
    return FAIL(err, UPW_LIMIT, "the rows read at once hold more than 2 GiB");
}

/* An array of `count` values of one width, without nulls, over bytes that `owner` keeps alive. They
 * are copied if they are misaligned. Booleans start at bit `first_bit`. */
STATUS values_in_place(const field *f, size_t count, const uint8_t *data, size_t first_bit,
                       buffer *owner, array **out, upw_error *err);

/* Unless the page is sealed: fails if a string that is not null is not UTF-8. */
STATUS page_check_text(const page *p, const array *values, upw_error *err);
/* Makes a cell of a value in place, checking it likewise. */
STATUS page_make_cell(const page *p, slice value, stored_cell *out, upw_error *err);

/* Gives the array that the cache has under `part`, or else the one that `decode` makes. The cache
 * keeps a copy, which holds neither spare room nor the file. */
typedef upw_status page_decode(page *p, uint64_t part, array **out, upw_error *err);
STATUS page_cached_rows(page *p, uint64_t part, const field *type, page_decode *decode, array **out,
                        upw_error *err);

/* Looks unsigned `indices` up in a dictionary of type `f`. Only one of the two may have nulls. */
STATUS dictionary_expand(const field *f, const array *dictionary, const array *indices, array **out,
                         upw_error *err);

#endif
