/* Parses chunks on several threads, a bounded way ahead of the one that commits them. */
#ifndef UPW_CLI_PIPELINE_H
#define UPW_CLI_PIPELINE_H

#include "input/parse.h"

typedef struct pipeline pipeline;

/* The reader is the pipeline's until it stops. */
STATUS pipeline_start(record_reader *reader, const parse_plan *plan, pipeline **out,
                      upw_error *err);
/* The next chunk, in the order of the input. Not to be called after the end or a failure. */
STATUS pipeline_next(pipeline *p, parsed *out, bool *ended, upw_error *err);
void pipeline_stop(pipeline *p);

#endif
