/* Rows on standard output. */
#ifndef UPW_CLI_PRINTER_H
#define UPW_CLI_PRINTER_H

#include "output/grid.h"

#define OUTPUT_FORMATS "table|jsonl|csv|arrow|json"
typedef enum { OUTPUT_TABLE, OUTPUT_JSONL, OUTPUT_CSV, OUTPUT_ARROW, OUTPUT_JSON } output_format;

/* Zeroed is safe to free. It must not move. */
typedef struct printer {
    output_format format;
    const upw_field *columns;
    size_t column_count;
    uint64_t rows;
    buffer text, room;
    text_list labels;          /* What comes before each column's value in JSON. */
    text_list unwritten_names; /* CSV's header, until the first rows go out. */
    grid grid;
    upw_ipc_writer *arrow;
    upw_error write_error;
} printer;

/* The schema is borrowed until the printer is freed. */
STATUS printer_start(printer *p, output_format format, const upw_schema *schema, upw_error *err);
STATUS printer_write(printer *p, const upw_batch *rows, upw_error *err);
STATUS printer_finish(printer *p, upw_error *err);
void printer_free(printer *p);

/* All four, for one batch. */
STATUS print_batch(output_format format, const upw_batch *rows, upw_error *err);

#endif
