/* Turns rows of text into a part, in memory. It records each word as a term's number, analysing
 * only words that it has not met, and at the end sorts that record by term with one counting pass.
 */
#ifndef UPW_INDEX_TEXT_INVERTER_H
#define UPW_INDEX_TEXT_INVERTER_H

#include "index/text/analyzer.h"
#include "index/text/word_table.h"

/* Zeroed is safe to free. */
typedef struct text_inverter {
    text_analyzer analyzer;
    word_table words; /* A word as split, to its token. */
    word_table terms; /* A term to its number. */
    VEC(uint32_t) tokens;
    /* For each word that has several terms: how many tokens it adds, and those tokens. */
    VEC(uint32_t) sequences;
    bytes joined;          /* The items of a list, for Lance's tokenizers. */
    VEC(uint32_t) lengths; /* Of each row, as the writer takes them. */
    size_t work;           /* For interrupt_pace. */
} text_inverter;

STATUS inverter_init(text_inverter *v, const text_options *options, size_t expected_rows,
                     upw_error *err);
void inverter_free(text_inverter *v);
/* A row of an array whose type text_can_index. */
STATUS inverter_add_row(text_inverter *v, const array *values, size_t row, upw_error *err);
STATUS inverter_finish(const text_inverter *v, text_part **out, upw_error *err);

#endif
