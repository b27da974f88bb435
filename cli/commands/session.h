/* What several commands share: the table, keys, and flags that become options. */
#ifndef UPW_CLI_SESSION_H
#define UPW_CLI_SESSION_H

#include "arguments.h"
#include "input/load.h"
#include "output/printer.h"

typedef enum {
    TO_READ,
    TO_ADMINISTER, /* Does what was asked and no more. */
    TO_WRITE,      /* Does its share of flushing, compaction and clean-up too. */
} purpose;

static inline const char *table_path(const invocation *call) {
    return call->operands.items[0];
}

upw_open_options open_options(const invocation *call, purpose why);
/* Sets `table` and `schema`. */
STATUS open_table(invocation *call, purpose why, upw_error *err);
/* Closes the table if one is open. Returns `rc` or, if that is UPW_OK, how the closing went. */
STATUS close_table(invocation *call, upw_status rc, upw_error *err);

/* The operands after the table, as a batch of keys. */
STATUS parse_keys(invocation *call, upw_batch **out, upw_error *err);

output_format chosen_output(const invocation *call);
input_options chosen_input(const invocation *call);
upw_write_options chosen_write_options(invocation *call);
void summarize_deletion(uint64_t deleted, uint64_t keys);
/* Tells how a load went, and adds to the message of one that failed how far it got. */
STATUS conclude_load(const load *l, const char *verb, double started, upw_status rc,
                     upw_error *err);

#endif
