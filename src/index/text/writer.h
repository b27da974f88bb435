/* Writes a part: first every row's length, then the terms in byte order. */
#ifndef UPW_INDEX_TEXT_WRITER_H
#define UPW_INDEX_TEXT_WRITER_H

#include "index/text/dictionary.h"

/* In place of the length of a null row. */
#define NO_DOCUMENT UINT32_MAX

/* The records and positions of a run of terms, as if they were the first of their part. Zeroed is
 * empty. */
typedef struct term_records {
    bytes records, positions;
    VEC(uint32_t) offsets;
    VEC(uint64_t) hashes;
    uint32_t counters;
} term_records;

/* Zeroed is safe to free. */
typedef struct text_part_writer {
    text_part_header header;
    float pivot;
    bytes rows; /* The lengths and the present bits. */
    term_records terms;
} text_part_writer;

/* UPW_LIMIT if a part cannot have that many rows. */
STATUS text_part_check_rows(uint64_t rows, upw_error *err);
STATUS text_part_writer_start(text_part_writer *w, uint64_t fingerprint, const uint32_t *lengths,
                              uint32_t rows, upw_error *err);
STATUS text_part_writer_finish(text_part_writer *w, text_part **out, upw_error *err);
void text_part_writer_free(text_part_writer *w);

/* Adds a term of the writer's part, to its own `terms` or to a piece that is moved there later.
 * A term without postings is left out. */
STATUS term_records_add(term_records *to, const text_part_writer *w, slice term, const postings *p,
                        upw_error *err);
/* Appends the piece, and leaves it empty. */
STATUS term_records_move(term_records *to, term_records *piece, upw_error *err);
void term_records_free(term_records *r);

/* Reports progress to an optional control; UPW_CANCELLED if it says to stop. */
STATUS text_part_report_progress(const build_control *control, size_t rows, upw_error *err);

#endif
