/* Writes pages. From version 2.1 on, a leaf's layout is the first of these that applies:
 *
 *   no values, or only nulls        constant
 *   a dictionary, or booleans       mini-block, the only layout in which Lance reads them
 *   compressed (encoded_values.h)   mini-block; but full-zip for values that zstd compressed alone
 *   hinted at                       as the hint says
 *   in a list                       full-zip: a row is one lookup of its offset
 *   of one width, without nulls     full-zip: a plain array
 *   anything else                   mini-block, whose chunks are Arrow's buffers and whose rows are
 *                                   found by a shift; full-zip if two values overflow a chunk
 *
 * In 2.1, values in a list go in a mini-block page too, even if all are null: Lance 0.38 misreads
 * null lists in the other layouts. */
#ifndef UPW_LANCE_FILE_PAGE_WRITER_H
#define UPW_LANCE_FILE_PAGE_WRITER_H

#include "lance/file/codec_writer.h"
#include "lance/file/output.h"
#include "lance/file/shred.h"

/* Writes the rows, as one page if it can. `arrays` is as for shred. */
STATUS write_leaf_pages(file_output *o, page_place place, const leaf *l, leaf_encoder *e,
                        const array *const *arrays, size_t start, size_t count, upw_error *err);
/* Whether the rows of a leaf without parents lie end to end as a full-zip page would have them. */
bool rows_are_dense(const leaf *l, const array *rows);
/* One page from several such arrays. */
STATUS write_dense_page(file_output *o, page_place place, const leaf *l, array *const *parts,
                        size_t part_count, upw_error *err);
/* Version 2.0: the pages of a field and all beneath it, whose columns follow place.column.
 * A struct's column must be a single page, so its rows are only added to struct_rows[column].
 * `encoders` too has one for each column of the file. */
STATUS write_pages_v20(file_output *o, page_place place, const field *f, const array *rows,
                       leaf_encoder *encoders, uint64_t *struct_rows, upw_error *err);
STATUS write_struct_page_v20(file_output *o, size_t column, uint64_t rows, upw_error *err);

/* For the layouts. */

/* Appends `count` bits from `start`, padded with zeros to whole bytes. */
STATUS append_bit_range(bytes *to, const uint8_t *bits, size_t start, size_t count, upw_error *err);

/* Writes nothing, and clears `*fits`, if the entries cannot be cut into chunks. */
STATUS write_mini_block(file_output *o, page_place place, const shredded *s,
                        const encoded_values *encoded, bool *fits, upw_error *err);
/* Where the encodings need chunks, it writes the values as they are. */
STATUS write_full_zip(file_output *o, page_place place, const shredded *s,
                      const encoded_values *encoded, upw_error *err);

#endif
