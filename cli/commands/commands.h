#ifndef UPW_CLI_COMMANDS_H
#define UPW_CLI_COMMANDS_H

#include "arguments.h"

typedef upw_status command_function(invocation *call, upw_error *err);

command_function run_create, run_enable, run_spec;
command_function run_upsert, run_update, run_delete;
command_function run_get, run_query;
command_function run_index, run_alter, run_schema;
command_function run_flush, run_compact, run_checkpoint, run_optimize, run_gc, run_verify,
    run_repair, run_inspect, run_prewarm;
command_function run_versions, run_tag, run_restore;
command_function run_stats;
command_function run_serve;
command_function run_help, run_manual, run_completion;

void put_overview(buffer *to);
/* The overview if `c` is NULL. */
STATUS print_help(const command *c, upw_error *err);

#endif
