/* Turns a chunk of records into batches. */
#ifndef UPW_CLI_PARSE_H
#define UPW_CLI_PARSE_H

#include "input/batches.h"
#include "input/convert.h"
#include "input/dialect.h"

/* Threads share it. */
typedef struct parse_plan {
    const input_options *options;
    const dialect *dialect;
    const schema_history *history; /* The rows get the columns of its newest schema. */
    converter row;
    size_t *targets;            /* The column that each delimited field goes to. */
    size_t operation_field;     /* In a delimited change stream. */
    struct parse_plan *earlier; /* A plan that a thread may still be using. */
} parse_plan;

/* Puts a new plan at the head of the list, even if it fails. The plan borrows the arguments. An
 * error is about the header. */
STATUS parse_plan_add(parse_plan **plans, const schema_history *history, const dialect *d,
                      const survey *s, bool tentative, upw_error *err);
void parse_plans_free(parse_plan *plans);

/* Zeroed is empty. */
typedef struct parsed {
    batch_queue batches;
    text_list skipped; /* Why each bad row was. */
} parsed;

/* Messages start with the line. */
STATUS parse_chunk(const parse_plan *plan, const chunk *c, parsed *out, upw_error *err);
void parsed_free(parsed *p);

#endif
