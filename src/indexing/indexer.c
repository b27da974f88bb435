#include "indexing/indexer.h"

#include "indexing/builds.h"

enum { ROWS_WORTH_INDEXING = 512 };

void indexer_note_rows(indexer *x, const catalog *c, size_t rows) {
    if (!c->indexes.count || atomic_fetch_add(&x->new_rows, rows) + rows < ROWS_WORTH_INDEXING)
        return;
    x->new_rows = 0;
    wake_job(x->res, JOB_INDEX);
}

upw_status indexer_run(indexer *x, bool thorough, upw_error *err) {
    build_control control = {x->res->options.threads};
    upw_status rc = UPW_OK;
    for (bool worked = true; worked && rc == UPW_OK && !x->res->closing;) {
        snapshot *s = current_get(x->current);
        worked = thorough || !x->holds;
        if (worked) rc = indexes_step(s, thorough, &control, &worked, err);
        snapshot_unref(s);
    }
    return rc;
}

upw_status indexer_finish(indexer *x, const snapshot *s, upw_error *err) {
    build_control control = {x->res->options.threads};
    for (bool worked = true; worked;) TRY(indexes_step(s, true, &control, &worked, err));
    return UPW_OK;
}

void indexer_hold(indexer *x, bool hold) {
    if (hold)
        x->holds++;
    else
        x->holds--;
}
