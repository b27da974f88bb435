#include "shard/lending.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "shard/claim.h"

#define REQUEST_PATH "_upwell/shards-wanted"
#define PAUSE_NS (10 * NS_PER_MS)
/* After this a lender's writes go on, and wait for the shards as they would for any writer's. */
#define MAX_LOAN_NS (60 * NS_PER_SECOND)

static store_path note_path(const shard_writer *sh, uint64_t epoch) {
    return store_join(shard_directory(sh->log.address).text, "upwell_borrowed_%" PRIu64, epoch);
}

void shards_begin_borrowing(shard_set *set) {
    ASSERT(shards_are_excluded(set));
    set->borrowing = true;
}

upw_status shards_ask_to_borrow(shard_set *set, upw_error *err) {
    if (!set->borrowing || set->has_asked_for_shards) return UPW_OK;
    TRY(advisory_lock_within(set->res, BORROWER_LOCK_NAME, set->res->options.busy_timeout_ms,
                             &set->has_asked_for_shards, err));
    if (!set->has_asked_for_shards) return UPW_OK;
    return error_as_not_done(store_put(set->res->store, REQUEST_PATH, NULL, 0, 0, err), err);
}

static upw_status give_back(shard_writer *sh, upw_error *err) {
    store *st = sh->set->res->store;
    uint64_t epoch = shard_state_of(sh) == SHARD_UNCLAIMED ? 0 : sh->log.epoch;
    TRY(shard_release(sh, err));
    if (!epoch || !store_is_remote(st)) return UPW_OK;
    return store_put(st, note_path(sh, epoch).text, NULL, 0, 0, err);
}

/* The call has had its effect by now, so a failure here is not its own. */
void shards_end_borrowing(shard_set *set) {
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    upw_error problem;
    shard_writer *sh;
    for (size_t i = 0; (sh = shards_at(set, i)); i++) {
        shard_enter(sh);
        if (sh->borrowed && give_back(sh, &problem) != UPW_OK)
            log_message(set->res, UPW_LOG_WARNING, "a borrowed shard was not given back: %s",
                        problem.message);
        sh->borrowed = false;
        shard_leave(sh);
    }
    if (set->has_asked_for_shards) {
        /* If this fails, the file means nothing without the lock. */
        (void)!store_remove(set->res->store, REQUEST_PATH, NULL);
        store_unlock(set->res->store, BORROWER_LOCK_NAME);
    }
    set->borrowing = set->has_asked_for_shards = false;
    interrupt_swap(suspended);
}

/* With writes excluded, so this handle is not the borrower. */
static upw_status is_asked(shard_set *set, bool *asked, upw_error *err) {
    bool acquired;
    TRY(store_lock(set->res->store, BORROWER_LOCK_NAME, &acquired, err));
    *asked = !acquired;
    if (!acquired) return UPW_OK;
    upw_status rc = store_remove(set->res->store, REQUEST_PATH, err); /* Its borrower has died. */
    store_unlock(set->res->store, BORROWER_LOCK_NAME);
    return rc;
}

static upw_status lend(shard_set *set, upw_error *err) {
    bool asked;
    TRY(is_asked(set, &asked, err));
    if (asked) TRY(shards_release(set, err));
    for (int64_t left_ns = MAX_LOAN_NS; asked && left_ns > 0 && !set->res->closing;
         left_ns -= PAUSE_NS) {
        set->res->env->sleep_ns(set->res->env, PAUSE_NS);
        TRY(is_asked(set, &asked, err));
    }
    return UPW_OK;
}

upw_status shards_lend(shard_set *set, upw_error *err) {
    if (!set->current->claimed_shards || store_is_remote(set->res->store)) return UPW_OK;
    bool wanted;
    TRY(store_exists(set->res->store, REQUEST_PATH, &wanted, err));
    if (!wanted) return UPW_OK;
    TRY(shards_exclude_writes(set, err));
    upw_status rc = lend(set, err);
    shards_admit_writes(set);
    return rc;
}

upw_status shard_was_only_borrowed(const shard_writer *sh, bool *out, upw_error *err) {
    const shard_set *set = sh->set;
    *out = false;
    if (!store_is_remote(set->res->store)) return UPW_OK;
    shard_manifest m;
    TRY(shard_manifest_load_latest(set->res->store, sh->log.address, &m, err));
    uint64_t latest = m.writer_epoch;
    shard_manifest_free(&m);
    *out = latest > sh->log.epoch;
    for (uint64_t epoch = latest; *out && epoch > sh->log.epoch; epoch--)
        TRY(store_exists(set->res->store, note_path(sh, epoch).text, out, err));
    return UPW_OK;
}
