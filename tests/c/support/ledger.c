#include "support/ledger.h"

#include <string.h>

enum { MAX_WRITES_IN_A_STEP = 8 };

static bool shard_is_in_state(const ledger *l, size_t shard, size_t state, const model_row *rows) {
    for (int key = 0; key < MODEL_KEYS; key++)
        if (l->shard_of[key] == shard &&
            memcmp(&l->states[state][key], &rows[key], sizeof *rows) != 0)
            return false;
    return true;
}

static void set_state(ledger *l, size_t shard, size_t state, const model_row *rows) {
    for (int key = 0; key < MODEL_KEYS; key++)
        if (l->shard_of[key] == shard) l->states[state][key] = rows[key];
}

static void forget_before(ledger *l, size_t shard, size_t state) {
    struct shard_ledger *s = &l->shards[shard];
    for (size_t i = state; state && i <= s->last; i++) set_state(l, shard, i - state, l->states[i]);
    s->last -= state;
    s->logged -= MIN(s->logged, state);
    s->synced_by_wait = 0;
}

bool ledger_is_full(const ledger *l) {
    for (size_t shard = 0; shard < LEDGER_SHARDS; shard++)
        if (l->shards[shard].last + MAX_WRITES_IN_A_STEP >= LEDGER_STATES) return true;
    return false;
}

bool ledger_has_unlogged(const ledger *l) {
    for (size_t shard = 0; shard < LEDGER_SHARDS; shard++)
        if (l->shards[shard].logged < l->shards[shard].last) return true;
    return false;
}

void ledger_record(ledger *l, const model *m, upw_durability durability, bool no_wait) {
    for (size_t shard = 0; shard < LEDGER_SHARDS; shard++) {
        struct shard_ledger *s = &l->shards[shard];
        if (shard_is_in_state(l, shard, s->last, m->rows)) continue;
        set_state(l, shard, ++s->last, m->rows);
        if (durability == UPW_DURABILITY_SYNC) s->synced_by_wait = s->last;
        if (no_wait || durability == UPW_DURABILITY_ASYNC) continue;
        s->logged = s->last;
        forget_before(l, shard, s->synced_by_wait);
    }
}

void ledger_wait(ledger *l) {
    for (size_t shard = 0; shard < LEDGER_SHARDS; shard++) {
        l->shards[shard].logged = l->shards[shard].last;
        forget_before(l, shard, l->shards[shard].synced_by_wait);
    }
}

void ledger_sync(ledger *l) {
    for (size_t shard = 0; shard < LEDGER_SHARDS; shard++)
        forget_before(l, shard, l->shards[shard].last);
}

void ledger_clear_slot(ledger *l, model_slot slot) {
    for (size_t state = 0; state < LEDGER_STATES; state++)
        for (int key = 0; key < MODEL_KEYS; key++)
            if (l->states[state][key].live) l->states[state][key].cells[slot] = NULL_CELL;
}

static void describe_difference(const ledger *l, size_t shard, size_t state,
                                const model_row *rows) {
    for (int key = 0; key < MODEL_KEYS; key++) {
        const model_row *then = &l->states[state][key];
        if (l->shard_of[key] == shard && memcmp(then, &rows[key], sizeof *rows) != 0)
            print_error("state %zu, key %d: the table has (%s), not (%s)\n", state, key,
                        model_row_text(&rows[key]).text, model_row_text(then).text);
    }
}

void ledger_recover(ledger *l, model *m, upw_table *t, bool power_lost) {
    model_read_all(m, t, UPW_TIERS_AUTO, m->rows);
    for (size_t shard = 0; shard < LEDGER_SHARDS; shard++) {
        struct shard_ledger *s = &l->shards[shard];
        size_t oldest = power_lost ? 0 : s->logged, state = s->last;
        while (state > oldest && !shard_is_in_state(l, shard, state, m->rows)) state--;
        if (!shard_is_in_state(l, shard, state, m->rows)) {
            for (state = oldest; state <= s->last; state++)
                describe_difference(l, shard, state, m->rows);
            fail_msg("shard %zu is in none of the states that its writes allow", shard);
        }
        *s = (struct shard_ledger){.logged = state, .last = state};
    }
    if (power_lost) ledger_sync(l);
}
