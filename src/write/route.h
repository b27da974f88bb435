/* Sending a write down the LSM path or to the base table. */
#ifndef UPW_WRITE_ROUTE_H
#define UPW_WRITE_ROUTE_H

#include "expr/expr.h"
#include "write/resolution.h"
#include "write/write.h"

/* One try at a write, on the path that `c` calls for. */
typedef upw_status write_attempt(write_call *call, const catalog *c, const void *request,
                                 upw_error *err);
/* Gives `attempt` the current catalog, and a newer one if the write spec changes beneath it. */
STATUS route_write(write_call *call, write_attempt *attempt, const void *request, upw_error *err);

static inline bool route_takes_lsm(const write_call *call, const catalog *c) {
    return c->has_spec && call->options.use_lsm != UPW_LSM_BYPASS;
}

static inline commit_options route_commit_options(const write_call *call) {
    return (commit_options){call->options.durability, call->options.no_wait};
}

/* For compiling the call's expressions, one after another. */
static inline expr_input route_expr_input(const write_call *call, const catalog *c,
                                          expr_series *series) {
    return (expr_input){.params = call->options.parameters,
                        .param_count = call->options.parameter_count,
                        .schema = c->schema,
                        .clock = table_env(call->table),
                        .series = series};
}

/* Works out what a write does to `out->snapshot`, whose catalog may be newer than the attempt's. */
typedef upw_status resolver(const write_call *call, const void *request, resolution *out,
                            upw_error *err);
/* What is known of a write before it is resolved. Either batch may be NULL. */
typedef struct write_extent {
    const array *scope; /* It reads and writes only the shards that these rows route to. */
    const array *given; /* The caller's batch. */
    bool replaces_all;  /* So it is a new version of the base table, even if it changes nothing. */
} write_extent;

/* Resolves a write and commits it, with no other write in between. One that is too large for the
 * log is resolved again, and committed to the base table. */
STATUS route_resolved(write_call *call, const catalog *c, write_extent extent, resolver *resolve,
                      const void *request, upw_error *err);

#endif
