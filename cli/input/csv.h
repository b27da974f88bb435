/* The syntax of CSV and TSV.
 *
 * A field is quoted if it starts with a quote whose partner is followed by a delimiter or a line
 * break, padding aside. Any other quote is an ordinary character. */
#ifndef UPW_CLI_CSV_H
#define UPW_CLI_CSV_H

#include "input/cell.h"

/* As a delimiter it makes each record one field, since only quotes can keep it inside a record. */
enum { NO_DELIMITER = '\n' };

/* Where the record at the start of `text` ends, before its line break, or NULL if that takes more
 * text to tell. `*quoted` is set if it has a quoted field. */
const char *csv_record_end(span text, char delimiter, bool at_end, bool *quoted);

/* Zeroed is empty. The cells last until the next split. */
typedef struct csv_fields {
    cell *cells;
    size_t count, capacity;
    buffer unescaped;
} csv_fields;

enum {
    CSV_BRACKETS = 1, /* The delimiters inside an unquoted [list] belong to it. */
    CSV_UNQUOTED = 2, /* Every quote is an ordinary character. */
};

STATUS csv_split(span record, char delimiter, unsigned syntax, csv_fields *out, upw_error *err);
/* How many fields have any text. */
size_t csv_filled(const csv_fields *fields);
void csv_fields_free(csv_fields *fields);

#endif
