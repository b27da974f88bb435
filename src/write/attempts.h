/* Trying a write again when the write spec changes beneath it:
 *
 *     write_attempt a = {call};
 *     upw_status rc = UPW_OK;
 *     while (attempt_next(&a, &rc, err)) rc = write_with(call, a.catalog, ...); */
#ifndef UPW_WRITE_ATTEMPTS_H
#define UPW_WRITE_ATTEMPTS_H

#include "shard/row_changes.h"
#include "write/write.h"

typedef struct write_attempt {
    write_call *call;
    catalog *catalog; /* The current one. */
    int count;
} write_attempt;

/* `*rc` is the outcome of the last attempt. True if another is wanted. */
bool attempt_next(write_attempt *a, upw_status *rc, upw_error *err);

static inline bool call_uses_log(const write_call *call, const catalog *c) {
    return c->has_spec && call->options.use_lsm != UPW_LSM_BYPASS;
}

static inline log_options call_log_options(write_call *call) {
    return (log_options){call->options.durability, call->options.no_wait,
                         .is_partly_written = &call->is_partly_written};
}

/* For compiling the call's expressions, one after another. */
static inline expr_input call_expr_input(const write_call *call, const catalog *c,
                                         expr_series *series) {
    return (expr_input){.params = call->options.parameters,
                        .param_count = call->options.parameter_count,
                        .schema = c->schema,
                        .clock = table_env(call->table),
                        .series = series};
}

#endif
