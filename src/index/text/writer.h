/* Writes a part: first every row's length, then the terms in byte order. */
#ifndef UPW_INDEX_TEXT_WRITER_H
#define UPW_INDEX_TEXT_WRITER_H

#include "index/text/part.h"

/* In place of the length of a null row. */
#define NO_DOCUMENT UINT32_MAX

/* Zeroed is safe to free. */
typedef struct text_part_writer {
    text_part_header header;
    float pivot;
    bytes rows; /* The lengths and the present bits. */
    bytes records, positions;
    VEC(uint32_t) offsets;
    VEC(uint64_t) hashes;
} text_part_writer;

/* UPW_LIMIT if a part cannot have that many rows. */
STATUS text_part_check_rows(uint64_t rows, upw_error *err);
STATUS text_part_writer_start(text_part_writer *w, uint64_t fingerprint, const uint32_t *lengths,
                              uint32_t rows, upw_error *err);
/* A term without postings is left out. */
STATUS text_part_writer_add(text_part_writer *w, slice term, const postings *p, upw_error *err);
STATUS text_part_writer_finish(text_part_writer *w, text_part **out, upw_error *err);
void text_part_writer_free(text_part_writer *w);

/* Reports progress to an optional control; UPW_CANCELLED if it says to stop. */
STATUS text_part_report_progress(const build_control *control, size_t rows, upw_error *err);

#endif
