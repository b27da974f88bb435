/* Tables on a simulated disk. Errors are in test_err. */
#ifndef UPW_TESTS_ACTOR_H
#define UPW_TESTS_ACTOR_H

#include "support/check.h"
#include "support/sim_store.h"

/* A handle and the opening of the disk that it uses, as one process has. Zeroed is closed. */
typedef struct actor {
    store *store;
    upw_table *table;
} actor;

upw_status sim_create_table(sim_disk *disk, const upw_schema *columns,
                            const upw_create_options *options);
upw_status actor_open(sim_disk *disk, upw_open_options options, actor *out);
upw_status actor_close(actor *a);
/* Kills its process, so that closing writes nothing. */
void actor_kill(actor *a);

void sim_advance(sim_disk *disk, int64_t ns);
/* upw_gc without a retention period. */
upw_status collect_all_garbage(upw_table *t, upw_error *err);

/* Makes a table without rows in any store, and leaves it closed. */
STATUS table_create(store *st, env *e, const schema *columns, const upw_create_options *options,
                    upw_error *err);

#endif
