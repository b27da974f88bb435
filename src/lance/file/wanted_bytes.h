/* How a page's layout tells prefetch.c which of its bytes a row needs. */
#ifndef UPW_LANCE_FILE_WANTED_BYTES_H
#define UPW_LANCE_FILE_WANTED_BYTES_H

#include "lance/file/page.h"

/* Gathers the ranges of a remote file that a row needs and that are not yet at hand. */
struct wanted_bytes {
    blob_ranges *ranges, *guesses;
    uint64_t margin; /* If not 0, ranges are guesses, and are widened by this on each side. */
    bool has_more;   /* Once these ranges are at hand, they will lead to others. */
};

/* Whether page_bytes would give that part without more ado. */
static inline bool page_has(const page *p, unsigned index, extent part) {
    extent whole = p->buffers[index];
    return range_fits(part.offset, part.size, whole.size) &&
           blob_has(p->file, whole.offset + part.offset, part.size);
}

/* Adds as much of the part as lies within that buffer. */
STATUS wanted_bytes_add(wanted_bytes *m, const page *p, unsigned index, extent part,
                        upw_error *err);

/* Where a row would lie if all the rows had one size. */
static inline extent share_of(extent whole, size_t row, size_t rows) {
    double row_bytes = (double)whole.size / (double)rows;
    return (extent){whole.offset + (uint64_t)((double)row * row_bytes), (uint64_t)row_bytes + 2};
}

/* How far off that may well be, if sizes vary by about their mean: they add up to a random walk. */
static inline uint64_t likely_error(uint64_t size, size_t rows) {
    return BLOB_BLOCK_BYTES + (uint64_t)((double)size / __builtin_sqrt((double)rows));
}

#endif
