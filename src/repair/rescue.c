
#include "repair/rescue.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "commit/compact.h"
#include "commit/transaction.h"
#include "follow/base_views.h"
#include "follow/follow_shard.h"
#include "follow/foreign_writes.h"
#include "follow/read_ahead.h"
#include "follow/stray.h"
#include "lance/manifest_file.h"
#include "lance/publish.h"
#include "segment/key_index.h"
#include "shard/unlist.h"
#include "snapshot/draft.h"
#include "snapshot/key_search.h"

#define RESCUED_KEY "upwell.rescued"

/* One MemWAL's rows over the base table. */
typedef struct log_rows {
    snapshot *rows;
    row_dates dates;
} log_rows;

typedef struct rescue {
    table *table;
    bool dry_run;
    stray_survey survey;
    VEC(shard_end) ends; /* Those of the table's own MemWAL come first. */
    VEC(shard_generation) compacted;
    VEC(log_rows) logs;
    uint64_t rows;
    char version[24], fingerprint[24];
    setting config[3];
} rescue;

static void rescue_reset(rescue *r) {
    for (size_t i = 0; i < r->logs.count; i++) {
        snapshot_unref(r->logs.at[i].rows);
        mem_free(r->logs.at[i].dates.runs.at);
    }
    mem_free(r->logs.at);
    mem_free(r->ends.at);
    mem_free(r->compacted.at);
    stray_survey_free(&r->survey);
    *r = (rescue){r->table, r->dry_run};
}

static upw_status add_ends(rescue *r, const shard_list *shards, uint64_t *fingerprint,
                           upw_error *err) {
    for (size_t i = 0; i < shards->count; i++) {
        shard_end end;
        TRY(shard_find_end(table_store(r->table), shards->at[i], &end, err));
        TRY(VEC_PUSH(r->ends, end, err));
        *fingerprint = hash_u64(hash_u64(*fingerprint + end.position) + end.generation);
    }
    return UPW_OK;
}

static upw_status find_ends(rescue *r, const catalog *c, uint64_t *fingerprint, upw_error *err) {
    r->ends.count = *fingerprint = 0;
    shard_list own = {0};
    if (c->has_spec)
        TRY(list_shards(table_store(r->table), c->manifest->mem_wal->directory, &own, err));
    upw_status rc = add_ends(r, &own, fingerprint, err);
    mem_free(own.at);
    for (size_t i = 0; i < r->survey.found.count && rc == UPW_OK; i++)
        rc = add_ends(r, &r->survey.found.at[i].shards, fingerprint, err);
    return rc;
}

/* The commit compacts every SSTable of the table's own MemWAL. */
static upw_status list_compacted(rescue *r, const catalog *c, upw_error *err) {
    for (const shard_end *end = r->ends.at; c->has_spec && end < END_OF(r->ends.at, r->ends.count);
         end++) {
        if (!mem_wal_directory_equal(&end->shard.directory, &c->manifest->mem_wal->directory))
            break;
        uint64_t recorded = r->survey.misplaced_progress
                                ? 0
                                : manifest_compacted_generation(c->manifest, end->shard.id);
        if (end->generation > recorded)
            TRY(VEC_PUSH(r->compacted, ((shard_generation){end->shard.id, end->generation}), err));
    }
    return UPW_OK;
}

/* `record` has its compaction progress, and may be NULL. */
static upw_status read_log(rescue *r, const catalog *c, mem_wal_directory directory,
                           const manifest *record, upw_error *err) {
    table *t = r->table;
    TRY(VEC_PUSH(r->logs, ((log_rows){.dates.timed = true}), err));
    log_rows *log = &r->logs.at[r->logs.count - 1];
    TRY(draft_new(c, &log->rows, err));
    snapshot *d = log->rows;
    d->mem_wal = directory;
    d->budget = budget_ref(t->res.memory.budget);
    follow_pass result = {&log->dates, true, record ? record->mem_wal->compacted : NULL,
                          record ? record->mem_wal->compacted_count : 0};
    shard_list shards = {0};
    upw_status rc;
    CHECK(draft_load_base(&t->follower, d, err));
    CHECK(list_shards(table_store(t), directory, &shards, err));
    CHECK(draft_add_shards(d, shards.at, shards.count, err));
    for (uint32_t i = 0; i < d->shards.count; i++) {
        read_ahead ahead = {&t->res, d};
        shard_source source;
        rc = read_ahead_source(&ahead, i, &source, err);
        if (rc == UPW_OK) rc = draft_follow(&t->res, d, i, source, &result, err);
        read_ahead_free(&ahead);
        CHECK(rc);
        if (result.needs_base)
            CHECK(FAIL(err, UPW_CONFLICT, "the table changed while its stray rows were read"));
    }
    row_dates_sort(&log->dates);
    rc = draft_apply_foreign_writes(&t->follower, d, NULL, &log->dates, err);
done:
    mem_free(shards.at);
    return rc;
}

/* ---- One key in two MemWALs ---- */

static int64_t written_ns(const log_rows *log, uint32_t at, uint32_t row) {
    uint32_t position = 0;
    while (log->rows->shards.at[position].views.end <= at) position++;
    const dated_run *run =
        row_dates_find(&log->dates, position, log->rows->views.at[at].segment->number, row);
    return run ? run->written_ns : 0;
}

typedef struct contest {
    log_rows *own;
    const log_rows *other;
    uint32_t view, first_row;
} contest;

static upw_status yield_if_earlier(void *context, key_row rival, upw_error *err) {
    const contest *c = context;
    uint32_t row = c->first_row + rival.key;
    if (written_ns(c->own, c->view, row) > written_ns(c->other, rival.view, rival.row))
        return UPW_OK;
    view *v = &c->own->rows->views.at[c->view];
    TRY(row_set_edit_row(&v->deleted, v->rows, row, err));
    TRY(row_set_edit_row(&v->dead, v->rows, row, err));
    row_set_add(v->deleted, row);
    row_set_add(v->dead, row);
    return UPW_OK;
}

static upw_status contest_keys(void *context, const keys *k, uint32_t first_row, upw_error *err) {
    contest *c = context;
    const snapshot *other = c->other->rows;
    key_search p = {other, k, NULL, k->count, yield_if_earlier, c};
    c->first_row = first_row;
    TRY(ALLOC(p.pending, k->count, err));
    for (uint32_t i = 0; i < k->count; i++) p.pending[i] = i;
    upw_status rc =
        key_search_views(&p, (view_range){other->base_count, (uint32_t)other->views.count}, err);
    mem_free(p.pending);
    return rc;
}

static upw_status yield_to_later_rows(rescue *r, log_rows *own, upw_error *err) {
    snapshot *d = own->rows;
    if (!d->catalog->key_count || r->logs.count == 1) return UPW_OK;
    for (const log_rows *other = r->logs.at; other < END_OF(r->logs.at, r->logs.count); other++)
        for (uint32_t at = d->base_count; other != own && at < d->views.count; at++)
            TRY(view_each_key(&d->views.at[at], d->catalog, contest_keys,
                              &(contest){own, other, at}, err));
    return draft_load_base(&r->table->follower, d, err);
}

/* ---- The commit ---- */

static upw_status add_rows(rescue *r, const snapshot *d, base_edit *edit, upw_error *err) {
    for (size_t at = d->base_count; at < d->views.count; at++)
        r->rows += view_live_rows(&d->views.at[at]);
    if (r->dry_run) return UPW_OK;
    for (uint32_t at = 0; at < d->base_count; at++) {
        const view *v = &d->views.at[at];
        for (uint32_t row = 0; row_set_count(v->dead) > row_set_count(v->deleted) && row < v->rows;
             row++)
            if (row_set_has(v->dead, row) && !row_set_has(v->repeated, row))
                TRY(base_edit_delete(edit, at, row, err));
    }
    return copy_fresh_rows(edit->fragments, d, err);
}

static upw_status read_logs(rescue *r, const catalog *c, upw_error *err) {
    const stray_survey *s = &r->survey;
    for (const stray_mem_wal *w = s->found.at; w < END_OF(s->found.at, s->found.count); w++)
        if (w->has_rows) TRY(read_log(r, c, w->directory, w->record, err));
    if (!c->has_spec) return UPW_OK;
    return read_log(r, c, c->manifest->mem_wal->directory,
                    s->misplaced_progress ? NULL : c->manifest, err);
}

static upw_status plan_rescue(rescue *r, transaction *tx, upw_error *err) {
    const snapshot *s = tx->snapshot;
    const manifest *m = s->catalog->manifest;
    uint64_t fingerprint, again, rescued;
    rescue_reset(r);
    TRY(stray_survey_take(table_store(r->table), m, &r->survey, err));
    TRY(find_ends(r, s->catalog, &fingerprint, err));
    bool committed =
        is_decimal(manifest_config(m, RESCUED_KEY), &rescued) && rescued == fingerprint;
    if ((tx->skip = !r->survey.misplaced_progress && (committed || !r->survey.has_rows)))
        return UPW_OK;

    transaction_unlock(tx);
    TRY(read_logs(r, s->catalog, err));
    TRY(find_ends(r, s->catalog, &again, err));
    if (again != fingerprint)
        return FAIL(err, UPW_CONFLICT, "another process is still writing to the table; stop it");
    for (size_t i = 0; i < r->logs.count; i++) TRY(yield_to_later_rows(r, &r->logs.at[i], err));
    for (size_t i = 0; i < r->logs.count; i++) TRY(add_rows(r, r->logs.at[i].rows, &tx->edit, err));

    TRY(list_compacted(r, s->catalog, err));

    snprintf(r->version, sizeof r->version, "%" PRIu64, m->version + 1);
    snprintf(r->fingerprint, sizeof r->fingerprint, "%" PRIu64, fingerprint);
    r->config[0] = (setting){FOREIGN_VERSION_KEY, r->version};
    r->config[1] = (setting){REPAIRED_KEY, r->version};
    r->config[2] = (setting){RESCUED_KEY, r->fingerprint};
    tx->change = (change){CHANGE_UPDATE,
                          .compacted = r->compacted.at,
                          .compacted_count = r->compacted.count,
                          .forgets_progress = r->survey.misplaced_progress,
                          .config = r->config,
                          .config_count = COUNT_OF(r->config)};
    tx->skip = r->dry_run;
    return UPW_OK;
}

upw_status table_rescue(table *t, bool dry_run, uint64_t *rows, upw_error *err) {
    rescue r = {t, dry_run};
    transaction tx = {&t->committer};
    upw_status rc = UPW_OK;
    if (dry_run) {
        snapshot *s = NULL;
        rc = follower_latest(&t->follower, &s, err);
        if ((tx.snapshot = s)) rc = plan_rescue(&r, &tx, err);
        snapshot_unref(s);
    } else {
        while (transaction_next(&tx, &rc, err)) rc = plan_rescue(&r, &tx, err);
    }
    bool empties = !dry_run && (r.survey.has_rows || r.survey.misplaced_progress);
    for (size_t i = 0; rc == UPW_OK && empties && i < r.ends.count; i++)
        rc = shard_give_up(&t->res, r.ends.at[i], !mem_wal_is_reused(&r.ends.at[i].shard.directory),
                           err);
    if (rows) *rows = r.rows;
    rescue_reset(&r);
    return rc;
}
