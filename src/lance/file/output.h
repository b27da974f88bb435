/* Writes a data file's outer structure (container.h). Small pieces are gathered before they go to
 * the store, and large ones go straight from where they lie. */
#ifndef UPW_LANCE_FILE_OUTPUT_H
#define UPW_LANCE_FILE_OUTPUT_H

#include "lance/file/page.h"
#include "store/store.h"

/* Zeroed is safe to free, which abandons the file unless it was finished. */
typedef struct file_output {
    upload *upload;
    file_version version;
    uint64_t position;
    bytes staged;
    block_sums sums;
    size_t column_count;
    bytes *columns;              /* Each one's Column message so far. */
    VEC(extent) globals;         /* From number 1. */
    VEC(uint64_t) starts, sizes; /* The buffers of the page being written. */
} file_output;

/* Where a page belongs. */
typedef struct page_place {
    size_t column;
    uint64_t first_row; /* Of the top-level column, counted as the page's length is. */
} page_place;

STATUS output_begin(file_output *o, store *st, const char *path, file_version version,
                    size_t column_count, upw_error *err);
void output_free(file_output *o);

/* Starts the next buffer of a page, which the following writes fill. */
STATUS output_begin_buffer(file_output *o, upw_error *err);
STATUS output_write(file_output *o, slice data, upw_error *err);
/* Adds zeros up to a multiple of `alignment`, which is at most BUFFER_ALIGNMENT. */
STATUS output_pad(file_output *o, size_t alignment, upw_error *err);
/* A whole buffer. */
STATUS output_buffer(file_output *o, slice data, upw_error *err);
/* Makes a page of the buffers since the last one. `layout` is a Layout, or in 2.0 an Array. */
STATUS output_end_page(file_output *o, page_place place, uint64_t length,
                       const ProtobufCMessage *layout, upw_error *err);

STATUS output_global_buffer(file_output *o, slice data, upw_error *err);
/* Writes the rest, and publishes the file. `position` is then its size. */
STATUS output_finish(file_output *o, slice descriptor, unsigned flags, upw_error *err);

#endif
