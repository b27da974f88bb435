/* Arrow IPC as batches. Its columns are left for the library to cast. */
#ifndef UPW_CLI_ARROW_INPUT_H
#define UPW_CLI_ARROW_INPUT_H

#include "input/options.h"
#include "input/parse.h"

/* Zeroed is safe to close. It must not move while it is open. */
typedef struct arrow_input {
    source *source;
    const input_options *options;
    upw_ipc_reader *reader;
    upw_error read_error;
    char first_byte;
    bool started, ran_out;    /* Some bytes came; a read found no more. */
    bool is_cut_off;          /* The stream has no end marker. */
    text_list names;          /* Of its columns, as a table can have them. */
    buffer renamed;           /* Those that had to change, as a list for a message. */
    upw_schema *schema;       /* With those names. */
    size_t *kept, kept_count; /* The columns that go to the table. */
    size_t operation;         /* Its column, or NO_COLUMN. */
    uint64_t rows;
} arrow_input;

/* `columns` are the table's, or NULL for a new table. */
STATUS arrow_input_open(arrow_input *a, source *s, const input_options *options,
                        const upw_field *columns, upw_error *err);
/* The schema for a new table. */
STATUS arrow_input_schema(const arrow_input *a, upw_schema **out, upw_error *err);
STATUS arrow_input_next(arrow_input *a, parsed *out, bool *ended, upw_error *err);
void arrow_input_close(arrow_input *a);

#endif
