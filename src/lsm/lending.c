#include "lsm/lending.h"

#include <inttypes.h>

#include "base/interrupt.h"

#define REQUEST_PATH "_upwell/shards-wanted"
#define PAUSE_NS (10 * NS_PER_MS)
/* After this a lender's writes go on, and wait for the shards as they would for any writer's. */
#define LONGEST_LOAN_NS (60 * NS_PER_SECOND)

static store_path note_path(const shard *sh, uint64_t epoch) {
    return store_join(shard_directory(sh->address).text, "upwell_borrowed_%" PRIu64, epoch);
}

void table_begin_borrowing(table *t) {
    t->borrowing = true;
}

upw_status table_ask_for_shards(table *t, upw_error *err) {
    if (!t->borrowing || t->has_asked_for_shards) return UPW_OK;
    TRY(table_wait_for_lock(t, BORROWER_LOCK_NAME, t->options.busy_timeout_ms,
                            &t->has_asked_for_shards, err));
    if (!t->has_asked_for_shards) return UPW_OK;
    return error_as_not_done(store_put(t->store, REQUEST_PATH, NULL, 0, 0, err), err);
}

static upw_status give_back(table *t, shard *sh, upw_error *err) {
    uint64_t epoch = sh->epoch;
    TRY(shard_release(t, sh, err));
    if (!epoch || !store_is_remote(t->store)) return UPW_OK;
    return store_put(t->store, note_path(sh, epoch).text, NULL, 0, 0, err);
}

/* The call has had its effect by now, so a failure here is not its own. */
void table_end_borrowing(table *t) {
    upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
    upw_error problem;
    shard *sh;
    for (size_t i = 0; (sh = table_shard(t, i)); i++) {
        shard_enter(sh);
        if (sh->borrowed && give_back(t, sh, &problem) != UPW_OK)
            table_log(t, UPW_LOG_WARNING, "a borrowed shard was not given back: %s",
                      problem.message);
        sh->borrowed = false;
        shard_leave(sh);
    }
    if (t->has_asked_for_shards) {
        (void)!store_remove(t->store, REQUEST_PATH, NULL); /* Without the lock it means nothing. */
        store_unlock(t->store, BORROWER_LOCK_NAME);
    }
    t->borrowing = t->has_asked_for_shards = false;
    interrupt_swap(suspended);
}

/* With write_gate held exclusively, so this handle is not the borrower. */
static upw_status is_asked(table *t, bool *asked, upw_error *err) {
    bool acquired;
    TRY(store_lock(t->store, BORROWER_LOCK_NAME, &acquired, err));
    *asked = !acquired;
    if (!acquired) return UPW_OK;
    upw_status rc = store_remove(t->store, REQUEST_PATH, err); /* Its borrower has died. */
    store_unlock(t->store, BORROWER_LOCK_NAME);
    return rc;
}

/* A shard that has failed keeps its claim, so that its writer still hears of the failure. */
static upw_status release_sound_shards(table *t, upw_error *err) {
    table_drain(t);
    shard *sh;
    for (size_t i = 0; (sh = table_shard(t, i)); i++) {
        shard_enter(sh);
        upw_status rc = UPW_OK;
        if (!sh->lost_writes && shard_failure(sh, NULL) != UPW_FENCED)
            rc = shard_release(t, sh, err);
        shard_leave(sh);
        TRY(rc);
    }
    return UPW_OK;
}

static upw_status lend(table *t, upw_error *err) {
    bool asked;
    TRY(is_asked(t, &asked, err));
    if (asked) TRY(release_sound_shards(t, err));
    for (int64_t left_ns = LONGEST_LOAN_NS; asked && left_ns > 0 && !t->closing;
         left_ns -= PAUSE_NS) {
        t->env->sleep_ns(t->env, PAUSE_NS);
        TRY(is_asked(t, &asked, err));
    }
    return UPW_OK;
}

upw_status table_lend_shards(table *t, upw_error *err) {
    if (!t->owned_shards || store_is_remote(t->store)) return UPW_OK;
    bool wanted;
    TRY(store_exists(t->store, REQUEST_PATH, &wanted, err));
    if (!wanted) return UPW_OK;
    TRY(table_exclude_writes(t, err));
    upw_status rc = lend(t, err);
    table_admit_writes(t);
    return rc;
}

upw_status shard_was_only_borrowed(table *t, const shard *sh, bool *out, upw_error *err) {
    *out = false;
    if (!store_is_remote(t->store)) return UPW_OK;
    shard_manifest m;
    TRY(shard_manifest_load_latest(t->store, sh->address, &m, err));
    uint64_t latest = m.writer_epoch;
    shard_manifest_free(&m);
    *out = latest > sh->epoch;
    for (uint64_t epoch = latest; *out && epoch > sh->epoch; epoch--)
        TRY(store_exists(t->store, note_path(sh, epoch).text, out, err));
    return UPW_OK;
}
