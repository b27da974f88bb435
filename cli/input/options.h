#ifndef UPW_CLI_INPUT_OPTIONS_H
#define UPW_CLI_INPUT_OPTIONS_H

#include "input/dates.h"

#define INPUT_FORMATS "csv|tsv|jsonl|json|arrow"
typedef enum {
    FORMAT_DETECT = -1,
    FORMAT_CSV,
    FORMAT_TSV,
    FORMAT_JSONL,
    FORMAT_JSON,
    FORMAT_ARROW,
} input_format;

#define QUOTINGS "csv|none"
typedef enum { QUOTING_DETECT, QUOTING_CSV, QUOTING_NONE } quoting;

/* The failure of a row that needs a flag to settle it. Such a row is never skipped. */
#define AMBIGUOUS UPW_UNSUPPORTED

/* How to read a file. What is zero, NULL or unsettled here is detected. */
typedef struct input_options {
    input_format format;
    const char *encoding;
    char delimiter;
    quoting quoting;
    uint64_t header_line;
    bool no_header;
    convention decimal_mark, date_order;
    epoch_unit epoch;
    const char *null_word;
    const char *op_column;
    const char *const *new_key; /* The key's columns, if the table is yet to be made. */
    size_t new_key_count;
    upw_schema *types; /* Columns whose types are not to be inferred. */
    size_t batch_rows;
    bool skip_bad_rows, ignore_unknown_columns;
    bool partial;   /* What a row leaves out keeps its stored value. */
    bool keys_only; /* A list of keys, which needs no header. */
} input_options;

#endif
