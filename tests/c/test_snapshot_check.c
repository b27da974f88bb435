/* The slow check that the simulator relies on must itself be able to fail. */
#include "snapshot/check.h"
#include "snapshot/draft.h"
#include "support/pairs.h"
#include "table/table.h"

enum { BASE, SSTABLE, MEMTABLE };

static void revive_base_row(snapshot *d) {
    OK(view_forget_kills(&d->views.at[BASE], &test_err));
}

static void revive_sstable_row(snapshot *d) {
    OK(view_forget_kills(&d->views.at[SSTABLE], &test_err));
}

static void revive_tombstone(snapshot *d) {
    row_set_unref(d->views.at[MEMTABLE].dead);
    d->views.at[MEMTABLE].dead = NULL;
}

static void miscount(snapshot *d) {
    OK(row_set_edit(&d->views.at[BASE].dead, d->views.at[BASE].rows, &test_err));
    d->views.at[BASE].dead->count++;
}

static void swap_generations(snapshot *d) {
    view older = d->views.at[SSTABLE];
    d->views.at[SSTABLE] = d->views.at[MEMTABLE];
    d->views.at[MEMTABLE] = older;
}

static void lose_a_view(snapshot *d) {
    d->shards.at[0].views.end--;
}

static void each_kind_of_damage_is_found(void **state) {
    upw_table *t = ((pairs *)*state)->writer.table;
    OK(put_pair(t, 1, 10));
    OK(upw_checkpoint(t, &test_err));
    OK(put_pair(t, 1, 11));
    OK(put_pair(t, 2, 20));
    OK(upw_flush(t, &test_err));
    OK(delete_pair(t, 2));
    snapshot *sound = current_get(&t->current), *d;
    OK(snapshot_check(sound, &test_err));
    void (*const damages[])(snapshot *) = {revive_base_row, revive_sstable_row, revive_tombstone,
                                           miscount,        swap_generations,   lose_a_view};
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        OK(draft_copy(sound, &d, &test_err));
        damages[i](d);
        FAILS(snapshot_check(d, &test_err), UPW_CORRUPT, "breaks the rule");
        snapshot_unref(d);
    }
    snapshot_unref(sound);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {WITH_PAIRS(each_kind_of_damage_is_found)};
    return RUN_TESTS(tests, argc, argv);
}
