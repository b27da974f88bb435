/* Parses chunks on several threads, a bounded way ahead of the one that commits them. */
#ifndef UPW_CLI_PIPELINE_H
#define UPW_CLI_PIPELINE_H

#include "input/parse.h"

typedef struct pipeline pipeline;

/* The reader is the pipeline's until it stops. */
STATUS pipeline_start(record_reader *reader, const parse_plan *plan, pipeline **out,
                      upw_error *err);
/* Waits for the next chunk of a streamed reader, and gives its `reads`, or 0 if it has no rows. */
uint64_t pipeline_wait(pipeline *p);
/* The next chunk, in the order of the input. Not to be called after the end or a failure. With a
 * streamed reader the plan may change; every plan must last until the pipeline stops. */
STATUS pipeline_next(pipeline *p, const parse_plan *plan, parsed *out, bool *ended, upw_error *err);
void pipeline_stop(pipeline *p);

#endif
