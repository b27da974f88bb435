/* One run of the command: its arguments, and what it holds until it ends. */
#ifndef UPW_CLI_ARGUMENTS_H
#define UPW_CLI_ARGUMENTS_H

#include "catalog.h"

enum { EXIT_USAGE = 2, EXIT_DATA_LOST = 3 };

struct invocation {
    const command *command;
    text_list operands;
    text_list values[FLAG_LIMIT_OF_IDS]; /* "" for a flag that takes none. */
    text_list items[FLAG_LIMIT_OF_IDS];  /* The values, cut up by flag_items or flag_settings. */
    upw_setting *settings, *storage;     /* The latter has one for each --storage. */
    upw_value *parameters;
    struct json_t *lists; /* Holds the text in those that are lists. */
    upw_schema *types;
    /* The table, once it is open. */
    upw_table *table;
    upw_schema *schema;
    bool has_written;
    int exit_status; /* If the command does not fail. */
};

/* Wrong usage ends the process, here and below. */
const command *find_command(const char *name);
void parse_arguments(invocation *call, char **arguments);
__attribute__((noreturn))
PRINTF(2, 3) void usage_error(const invocation *call, const char *format, ...);
void invocation_free(invocation *call);

bool has_flag(const invocation *call, flag_id id);
/* NULL if it is absent. */
const char *flag_text(const invocation *call, flag_id id);
/* The place among its choices, or -1 if it is absent. */
int flag_choice(const invocation *call, flag_id id);
/* These give 0 if it is absent. */
uint64_t flag_number(const invocation *call, flag_id id, uint64_t least, uint64_t most);
double flag_real(const invocation *call, flag_id id);
double flag_share(const invocation *call, flag_id id); /* Above 0, and at most 1. */
uint64_t flag_bytes(const invocation *call, flag_id id);
/* In `units_per_second`, and -1 for no time at all, as the library takes it. */
int32_t flag_time(const invocation *call, flag_id id, int units_per_second);
/* What lies between the commas. */
const text_list *flag_items(invocation *call, flag_id id);
/* NAME=VALUE pairs. A run may ask for those of one flag. */
const upw_setting *flag_settings(invocation *call, flag_id id, size_t *count);
/* Each --param as an integer, a float, a boolean, null, a list in JSON, or text. */
const upw_value *flag_parameters(invocation *call, size_t *count);

void refuse_together(const invocation *call, flag_id a, flag_id b);
void refuse_without(const invocation *call, flag_id given, flag_id needed);

#endif
