/* The library's JSON reports, on their way to standard output. */
#ifndef UPW_CLI_REPORTS_H
#define UPW_CLI_REPORTS_H

#include <jansson.h>

#include "output/printer.h"

/* Parses the text and frees it. */
STATUS report_parse(char *text, json_t **out, upw_error *err);
/* A member that is absent or of another kind gives 0 or "". */
uint64_t report_number(const json_t *object, const char *name);
const char *report_text(const json_t *object, const char *name);

/* On one line, or indented on a terminal. */
STATUS print_report(const json_t *report, upw_error *err);
/* An array of objects, as rows with the columns that `schema` declares. */
STATUS print_report_rows(output_format format, const json_t *rows, const char *schema,
                         upw_error *err);

static inline bool is_json(output_format format) {
    return format == OUTPUT_JSONL || format == OUTPUT_JSON;
}

#endif
