#include "wal/receipt.h"

/* Beyond this a receipt forgets its earliest. Only a writer that is stopped in the middle of its
 * put, while so many others come, is then left in doubt. */
enum { MAX_AUTHORS = 256 };

upw_status receipt_add(flush_receipt *r, last_entry entry, upw_error *err) {
    size_t count = r->entries.count, end = count;
    while (end && r->entries.at[end - 1].author != entry.author) end--;
    if (!end && count < MAX_AUTHORS) return VEC_PUSH(r->entries, entry, err);
    if (!end) r->after = r->entries.at[end++].position;
    memmove(r->entries.at + end - 1, r->entries.at + end, (count - end) * sizeof entry);
    r->entries.at[count - 1] = entry;
    return UPW_OK;
}

upw_status receipt_copy(const flush_receipt *from, flush_receipt *to, upw_error *err) {
    to->after = from->after;
    for (size_t i = 0; i < from->entries.count; i++)
        TRY(VEC_PUSH(to->entries, from->entries.at[i], err));
    return UPW_OK;
}

upw_status wal_probe_manifest(wal_writer *w, upw_error *err) {
    env *e = w->res->env;
    clock_pair started = clock_pair_now(e);
    bool changed;
    TRY(shard_manifest_probe(w->res->store, w->address, w->manifest_version, &changed, err));
    if (changed ||
        !clock_pair_is_within(w->manifest_read, clock_pair_now(e), SHARD_MANIFEST_TRUST_NS))
        w->manifest_has_changed = true;
    else
        w->manifest_confirmed = started;
    return UPW_OK;
}

typedef enum { NOT_FLUSHED, TAKEN_IN, PASSED_OVER, NO_RECEIPT } flush_verdict;

/* `m` has passed the entry. Replaces it by the first version that did. */
static upw_status find_flush(const wal_writer *w, shard_manifest *m, upw_error *err) {
    for (uint64_t version = w->manifest_version + 1; version < m->version; version++) {
        shard_manifest earlier;
        TRY(shard_manifest_load(w->res->store, w->address, version, &earlier, err));
        bool has_passed = earlier.replay_after >= w->at.next_position;
        shard_manifest_free(has_passed ? m : &earlier);
        if (has_passed) *m = earlier;
    }
    return UPW_OK;
}

static upw_status ask_the_flush(const wal_writer *w, flush_verdict *out, upw_error *err) {
    shard_manifest m;
    TRY(shard_manifest_load_latest(w->res->store, w->address, &m, err));
    upw_status rc = UPW_OK;
    *out = NOT_FLUSHED;
    if (m.replay_after >= w->at.next_position) {
        bool known, taken_in;
        CHECK(find_flush(w, &m, err));
        CHECK(shard_manifest_read_receipt(&m, (last_entry){w->author, w->at.next_position}, &known,
                                          &taken_in, err));
        *out = !known ? NO_RECEIPT : taken_in ? TAKEN_IN : PASSED_OVER;
    }
done:
    shard_manifest_free(&m);
    return rc;
}

static bool is_within_grace(const wal_writer *w, clock_pair since) {
    return clock_pair_is_within(since, clock_pair_now(w->res->env), WAL_GRACE_NS / 2);
}

upw_status wal_confirm_entry(wal_writer *w, upw_status reply, clock_pair started, upw_error *err) {
    if (reply != UPW_OK && reply != UPW_EXISTS && reply != UPW_OUTCOME_UNKNOWN) return reply;
    bool remote = store_is_remote(w->res->store);
    /* A remote store repeats requests, and the first may have landed and gone again since. */
    if (reply == UPW_EXISTS && (!remote || is_within_grace(w, started))) return reply;
    if (reply == UPW_OK && remote && is_within_grace(w, w->manifest_confirmed)) return reply;

    flush_verdict verdict = NOT_FLUSHED;
    upw_status rc = w->manifest_has_changed ? UPW_OK : wal_probe_manifest(w, err);
    if (rc == UPW_OK && w->manifest_has_changed) rc = ask_the_flush(w, &verdict, err);
    if (rc != UPW_OK) return wal_fail_in_doubt(w, err);
    switch (verdict) {
    case NOT_FLUSHED: return reply;
    case TAKEN_IN: return UPW_OK;
    case PASSED_OVER:
        if (reply == UPW_OK) (void)!store_remove(w->res->store, w->path.text, NULL);
        return UPW_EXISTS;
    case NO_RECEIPT: break;
    }
    error_set(err, UPW_OUTCOME_UNKNOWN,
              "another writer flushed the log while this one was held up");
    return wal_fail_in_doubt(w, err);
}
