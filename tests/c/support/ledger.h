/* What a crash may leave of the model: for each shard, the states that it has been through since
 * it was last durable. The table must come back in one of them, which is to say that each shard's
 * part of a write is whole or absent, and that only a suffix of the writes is lost. */
#ifndef UPW_TESTS_LEDGER_H
#define UPW_TESTS_LEDGER_H

#include "support/model.h"

enum { LEDGER_SHARDS = 8, LEDGER_STATES = 64 };

typedef struct ledger {
    uint16_t shard_of[MODEL_KEYS];
    struct shard_ledger {
        /* State 0 survives power loss, `logged` survives the process, and `last` is the model. */
        size_t logged, last;
        size_t synced_by_wait; /* Becomes state 0 once the no-wait writes are waited for. */
    } shards[LEDGER_SHARDS];
    /* Each key's row in each state of its shard. */
    model_row states[LEDGER_STATES][MODEL_KEYS];
} ledger;

/* Whether no more can be recorded before ledger_sync. */
bool ledger_is_full(const ledger *l);
bool ledger_has_unlogged(const ledger *l);
/* Notes the model's rows after a write. One whose outcome is unknown counts as async. */
void ledger_record(ledger *l, const model *m, upw_durability durability, bool no_wait);
/* Every write so far has been waited for. */
void ledger_wait(ledger *l);
/* Every write so far survives power loss. */
void ledger_sync(ledger *l);
void ledger_clear_slot(ledger *l, model_slot slot);
/* Fails the test unless the table is in a state that is allowed, and takes the model back to it. */
void ledger_recover(ledger *l, model *m, upw_table *t, bool power_lost);

#endif
