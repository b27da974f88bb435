/* Turns a chunk of records into batches. */
#ifndef UPW_CLI_PARSE_H
#define UPW_CLI_PARSE_H

#include "input/convert.h"
#include "input/dialect.h"
#include "input/pieces.h"

/* Threads share it. Zeroed is safe to free. */
typedef struct parse_plan {
    const input_options *options;
    const dialect *dialect;
    const upw_schema *schema;
    converter row;
    size_t *targets; /* The column that each delimited field goes to. */
} parse_plan;

/* It borrows all but the survey. An error is about the header. */
STATUS parse_plan_init(parse_plan *plan, const upw_schema *schema, const dialect *d,
                       const survey *s, bool tentative, upw_error *err);
void parse_plan_free(parse_plan *plan);

/* Zeroed is empty. */
typedef struct parsed {
    piece_queue pieces;
    text_list skipped; /* Why each bad row was. */
} parsed;

/* Messages start with the line. */
STATUS parse_chunk(const parse_plan *plan, const chunk *c, parsed *out, upw_error *err);
void parsed_free(parsed *p);

#endif
