/* Tells from the start of a text how it is laid out: JSON or delimited, by what, and where the
 * header is. */
#ifndef UPW_CLI_DIALECT_H
#define UPW_CLI_DIALECT_H

#include "input/csv.h"
#include "input/options.h"
#include "input/records.h"

/* Zeroed is safe to free. */
typedef struct dialect {
    splitter start; /* Before the first row of data. */
    /* The rest is for delimited text. */
    text_list names; /* One for each field. A field with an empty name must be empty. */
    uint64_t header_line;
    size_t header_width; /* Its fields, with the empty ones at its end. */
    bool lists_keys;     /* The rows are the keys of a table whose key is one column. */
    bool own_export;     /* The command wrote it, so guards come off (output/csv_text.h). */
    bool
        doubts_quotes; /* Files with this delimiter are often written with no thought of quoting. */
    bool has_preamble; /* Lines above the header were passed over on a guess. */
    bool quotes_all;   /* Quotes are on every field, so "" is no more than an empty one. */
    bool numbered;     /* The first row starts with a number, and so none starts with "Total". */
} dialect;

/* `columns` are the table's, or NULL if they are to be inferred. */
STATUS dialect_detect(span head, bool at_end, const char *path, const input_options *options,
                      const upw_field *columns, dialect *out, upw_error *err);
void dialect_free(dialect *d);

/* Splits a row of data into a field for each name. A blank row gives no fields. */
STATUS dialect_split(const dialect *d, span row, csv_fields *out, upw_error *err);

#endif
