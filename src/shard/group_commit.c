#include "shard/group_commit.h"

#include "base/interrupt.h"
#include "shard/append.h"
#include "shard/apply_writes.h"
#include "shard/shard_set.h"

enum { MAX_GROUP_BYTES = 64 << 20, MAX_QUEUED_BYTES = 16 << 20 };
#define GATHER_NS (3 * NS_PER_MS)

void queued_write_free(queued_write *w) {
    if (!w) return;
    catalog_unref(w->catalog);
    array_unref(w->deletions);
    array_unref(w->upserts);
    batch_indexes_free(w->indexes);
    mem_free(w);
}

/* With the lock held. An entry has one schema, so a group ends where the catalog changes. It
 * also ends before the first write that waits, which can still be refused and tried again. */
static queued_write *take_group(shard_writer *sh) {
    queued_write *group = sh->first, *last = group;
    size_t size = group->bytes;
    while (last->next && last->next->catalog == group->catalog &&
           last->next->no_wait == group->no_wait && !group->read_up_to && !last->next->read_up_to &&
           size + last->next->bytes <= MAX_GROUP_BYTES) {
        last = last->next;
        size += last->bytes;
    }
    if (!(sh->first = last->next)) sh->last = NULL;
    last->next = NULL;
    sh->queued_bytes -= size;
    return group;
}

/* `outcome` comes in as the shard's failure, if it has one, and then nothing is logged (Q2). */
static void log_group(shard_writer *sh, queued_write *group, upw_error *outcome) {
    shard_set *set = sh->set;
    if (outcome->code == UPW_OK) outcome->code = shard_append(sh, group, outcome);
    bool lost_writes = outcome->code != UPW_OK && group->no_wait;
    for (queued_write *w = group; w; w = w->next) {
        w->status = outcome->code == UPW_OK ? UPW_OK : error_copy(&w->error, outcome);
        if (w->status == UPW_OK && !w->no_wait)
            indexer_note_rows(set->indexer, w->catalog, w->rows);
        if (w->status != UPW_OK && w->no_wait) shards_note_loss(set, w->ticket, outcome);
    }

    if (lost_writes || outcome->code == UPW_FENCED || outcome->code == UPW_OUTCOME_UNKNOWN)
        shard_fail(sh, outcome, lost_writes);
    if (lost_writes)
        log_message(set->res, UPW_LOG_ERROR, "writes that did not wait are lost: %s",
                    outcome->message);
}

/* With the lock held. Say that eight threads write in a loop, and an entry takes a round trip. The
 * first to come back would log alone, and the other seven would wait for that. So it gives them a
 * moment to join. */
static void gather(shard_writer *sh) {
    const resources *res = sh->set->res;
    if (!store_is_remote(res->store) || sh->first->no_wait || sh->first->read_up_to) return;
    int64_t end_ns = steady_now(res) + GATHER_NS;
    for (int64_t left_ns = GATHER_NS; sh->submitted - sh->finished < sh->crowd && left_ns > 0;
         left_ns = end_ns - steady_now(res))
        condition_wait_ns(&sh->joined, &sh->lock, left_ns);
}

/* With the lock held. Returns once `count` writes have finished, logging if nobody else is. */
static void wait_for(shard_writer *sh, uint64_t count) {
    while (sh->finished < count) {
        if (sh->logging) {
            condition_wait(&sh->progressed, &sh->lock);
            continue;
        }
        sh->logging = true;
        gather(sh);
        upw_error outcome;
        outcome.code = shard_failure_locked(sh, &outcome);
        queued_write *group = take_group(sh);
        mutex_unlock(&sh->lock);
        /* The writes are not all the caller's. */
        upw_interrupt suspended = interrupt_swap((upw_interrupt){0});
        log_group(sh, group, &outcome);
        interrupt_swap(suspended);
        mutex_lock(&sh->lock);
        sh->crowd = group->no_wait ? 0 : sh->submitted - sh->finished;
        for (queued_write *w = group, *next; w; w = next, sh->finished++) {
            next = w->next;
            if (w->no_wait) queued_write_free(w);
        }
        sh->logging = false;
        condition_wake_all(&sh->progressed);
    }
}

void shard_drain(shard_writer *sh) {
    mutex_lock(&sh->lock);
    wait_for(sh, sh->submitted);
    mutex_unlock(&sh->lock);
}

/* Q1 and Q4. Clears `no_wait` if the write cannot be applied ahead of its entry. */
static upw_status apply_unlogged(shard_writer *sh, queued_write *w, upw_error *err) {
    shard_set *set = sh->set;
    mutex_lock(&sh->lock);
    wait_for(sh, sh->queued_bytes > MAX_QUEUED_BYTES ? sh->submitted : sh->last_waiting);
    mutex_unlock(&sh->lock);
    const board *b = set->res->store->board;
    if (b && UNLIKELY(board_has_news_of(b, &set->follower->news, shard_board_slot(sh->id))) &&
        !shard_is_shared(sh))
        TRY(follower_follow_log(set->follower, sh->index, false, err));

    checked_lock(&set->current->change_lock);
    w->no_wait = shard_can_apply_unlogged(sh);
    upw_status rc = w->no_wait ? shard_apply_unlogged(sh, w, err) : UPW_OK;
    checked_unlock(&set->current->change_lock);
    if (rc == UPW_OK && w->no_wait) indexer_note_rows(set->indexer, w->catalog, w->rows);
    return rc;
}

upw_status shard_submit(shard_writer *sh, queued_write **write, upw_error *err) {
    ASSERT(shard_is_gated(sh) && shard_state_of(sh) != SHARD_UNCLAIMED);
    queued_write *w = *write;
    if (w->no_wait) TRY(apply_unlogged(sh, w, err));
    bool no_wait = w->no_wait;
    if (no_wait) *write = NULL;

    mutex_lock(&sh->lock);
    *(sh->last ? &sh->last->next : &sh->first) = w;
    sh->last = w;
    w->next = NULL;
    sh->queued_bytes += w->bytes;
    w->number = ++sh->submitted;
    if (!no_wait) sh->last_waiting = w->number;
    mutex_unlock(&sh->lock);
    condition_wake_one(&sh->joined);
    if (no_wait) wake_job(sh->set->res, JOB_LOG);
    return UPW_OK;
}

upw_status shard_await(shard_writer *sh, queued_write *w, upw_error *err) {
    mutex_lock(&sh->lock);
    wait_for(sh, w->number);
    mutex_unlock(&sh->lock);
    return w->status == UPW_OK ? UPW_OK : error_copy(err, &w->error);
}
