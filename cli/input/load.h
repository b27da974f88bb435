/* Writes a feed's rows to a table. */
#ifndef UPW_CLI_LOAD_H
#define UPW_CLI_LOAD_H

#include "input/feed.h"
#include "input/keys.h"

typedef enum { LOAD_UPSERT, LOAD_APPEND, LOAD_MERGE, LOAD_DELETE } load_action;

typedef struct load {
    upw_table *table;
    const input_options *input;
    load_action action;
    upw_write_options write;
    upw_merge merge;
    bool ack; /* Print `rows` after each commit. */

    upw_creation *creation; /* If the table is yet to be made, this takes the rows. */

    uint64_t rows, skipped;     /* So far, over all files. */
    uint64_t inserted, updated; /* By a merge. */
    uint64_t deleted;           /* Counted only if a summary will be shown. */
    uint64_t repeated;          /* Rows that had the key of an earlier row of their file. */
    bool may_repeat_more;       /* There were too many keys to tell. */

    /* While a file's keys are being watched, the table's schema and what was found. */
    const upw_schema *keyed;
    repeats repeats;
} load;

/* Commits each batch as it comes. */
STATUS load_as_read(load *l, feed *f, upw_error *err);
/* Standard input is committed as it comes. Any other file is checked whole first. */
STATUS load_file(load *l, const char *path, const upw_schema *schema, upw_error *err);

/* After load_as_read into a new table of this schema, which has `l->repeated` rows fewer than were
 * written: reads the file again to find the first of those, and warns. */
void load_tell_repeats(const load *l, feed *f, const upw_schema *schema);

#endif
