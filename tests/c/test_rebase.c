/* Long work beside other commits. Each test lets a rival commit while a merge, a compaction or a
 * column change is writing its data file. The work must take no lock that the rival needs, and be
 * kept. */
#include <string.h>

#include "indexing/builds.h"
#include "support/model.h"
#include "support/pairs.h"
#include "table/table.h"

typedef struct race {
    pairs pairs;
    upw_table *worker, *rival; /* They may be one handle. */
    void (*rival_step)(upw_table *t);
    unsigned
        steps_left; /* The first is at the worker's data file, and the others at its manifests. */
    bool has_begun, in_step;
    unsigned data_files; /* That the worker wrote. */
} race;

static void before_call(void *context, sim_call call, const char *path) {
    race *r = context;
    if (r->in_step || call != SIM_PUT) return;
    bool is_data = strncmp(path, "data/", 5) == 0;
    r->data_files += is_data;
    if (!r->steps_left || (r->has_begun ? strncmp(path, "_versions/1", 11) != 0 : !is_data)) return;
    r->has_begun = r->in_step = true;
    r->steps_left--;
    r->rival_step(r->rival);
    r->in_step = false;
}

static void checkpoint_pairs(upw_table *t, int64_t first, int64_t last) {
    for (int64_t id = first; id <= last; id++) OK(put_pair(t, id, id * 10));
    OK(upw_checkpoint(t, &test_err));
}

/* Two fragments, with the keys 1 to 2 and 3 to 4. */
static void race_start(race *r, void (*step)(upw_table *), bool same_handle) {
    *r = (race){.rival_step = step, .steps_left = 1};
    pairs_init(&r->pairs, NULL, 1);
    r->worker = r->pairs.writer.table;
    checkpoint_pairs(r->worker, 1, 2);
    checkpoint_pairs(r->worker, 3, 4);
    OK(upw_close_writers(r->worker, &test_err));
    r->rival = same_handle ? r->worker : pairs_open_other(&r->pairs, (upw_open_options){0});
}

static void race_arm(race *r) {
    r->worker->committer.quick_merge_bytes = 0;
    sim_set_hook(r->pairs.writer.store, before_call, r);
}

static size_t fragment_count(upw_table *t) {
    snapshot *s;
    OK(table_snapshot(t, &s, &test_err));
    size_t count = s->base_count;
    snapshot_unref(s);
    return count;
}

/* A new handle has only what was committed. */
static void race_end(race *r, const char *rows, unsigned data_files) {
    assert_int_equal(r->steps_left, 0);
    assert_int_equal(r->data_files, data_files);
    sim_set_hook(r->pairs.writer.store, NULL, NULL);
    OK(table_check(r->worker, &test_err));
    expect_pairs(r->worker, rows);
    OK(pairs_restart(&r->pairs));
    expect_pairs_in(r->pairs.writer.table, UPW_TIERS_BASE, rows);
    pairs_free(&r->pairs);
}

/* ---- The rivals ---- */

static void replace_and_delete(upw_table *t) {
    OK(put_pair(t, 2, 21));
    OK(delete_pair(t, 3));
    OK(upw_checkpoint(t, &test_err));
}

static void empty_a_fragment(upw_table *t) {
    OK(upw_delete_where(t, "id <= 2", NULL, NULL, &test_err));
    OK(upw_checkpoint(t, &test_err));
}

static void add_computed(upw_table *t) {
    OK(upw_add_computed_columns(t, &(upw_setting){"w", "v + 1"}, 1, &test_err));
}

static void add_null_column(upw_table *t, const char *text) {
    upw_schema *added;
    OK(upw_schema_parse(text, &added, &test_err));
    OK(upw_add_columns(t, NULL, added, &test_err));
    upw_schema_free(added);
}

static void rename_and_add(upw_table *t) {
    OK(upw_alter_column(t, "v", &(upw_column_change){sizeof(upw_column_change), "u"}, &test_err));
    add_null_column(t, "w int64");
}

static void drop_and_add_again(upw_table *t) {
    OK(upw_drop_column(t, "v", &test_err));
    add_null_column(t, "v int64");
}

static void drop_and_compute_again(upw_table *t) {
    OK(upw_drop_column(t, "v", &test_err));
    OK(upw_add_computed_columns(t, &(upw_setting){"v", "id + 5"}, 1, &test_err));
}

static void restore_the_first_fragment(upw_table *t) {
    OK(upw_restore(t, 2, NULL, 0, NULL, &test_err));
}

static void merge_eagerly(upw_table *t) {
    OK(upw_merge_fragments(t, true, &test_err));
}

static void declare_index(upw_table *t) {
    OK(upw_create_index(t, &(upw_index){sizeof(upw_index), .column = "v"}, &test_err));
}

/* ---- Merges ---- */

static void merge_small_fragments(race *r) {
    checkpoint_pairs(r->worker, 5, 5);
    checkpoint_pairs(r->worker, 6, 6);
    OK(upw_close_writers(r->worker, &test_err));
    race_arm(r);
    OK(upw_merge_fragments(r->worker, true, &test_err));
}

static void a_merge_is_rebased_on_any_commit(void **state) {
    (void)state;
    const struct {
        void (*rival)(upw_table *);
        const char *rows;
        unsigned data_files;
        size_t fragments;
    } races[] = {
        {replace_and_delete, "1=10 2=21 4=40 5=50 6=60", 1, 2},
        {empty_a_fragment, "3=30 4=40 5=50 6=60", 1, 1},
        {add_computed, "1=10,11 2=20,21 3=30,31 4=40,41 5=50,51 6=60,61", 2, 1},
        {rename_and_add, "1=10,null 2=20,null 3=30,null 4=40,null 5=50,null 6=60,null", 1, 1},
        {drop_and_add_again, "1=null 2=null 3=null 4=null 5=null 6=null", 1, 1},
        {drop_and_compute_again, "1=6 2=7 3=8 4=9 5=10 6=11", 2, 1},
        {restore_the_first_fragment, "1=10 2=20", 1, 1},
        {merge_eagerly, "1=10 2=20 3=30 4=40 5=50 6=60", 1, 1},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(races); i++) {
        bool same_handle = i % 2;
        if (same_handle && races[i / 2].rival == merge_eagerly) continue; /* One merge at a time. */
        race r;
        race_start(&r, races[i / 2].rival, same_handle);
        merge_small_fragments(&r);
        assert_int_equal(fragment_count(r.worker), races[i / 2].fragments);
        race_end(&r, races[i / 2].rows, races[i / 2].data_files);
    }
}

static void rewrite_one_key(upw_table *t) {
    OK(put_pair(t, 1, 11));
    OK(upw_checkpoint(t, &test_err));
}

static void a_merge_outlasts_a_rival_that_wins_race_after_race(void **state) {
    (void)state;
    race r;
    race_start(&r, rewrite_one_key, false);
    r.steps_left = 60;
    merge_small_fragments(&r);
    assert_int_equal(fragment_count(r.worker), 2);
    race_end(&r, "1=11 2=20 3=30 4=40 5=50 6=60", 1);
}

static void a_merged_fragment_gets_an_index_that_was_declared_meanwhile(void **state) {
    (void)state;
    race r;
    race_start(&r, declare_index, false);
    merge_small_fragments(&r);
    snapshot *s;
    OK(table_snapshot(r.worker, &s, &test_err));
    assert_int_equal(indexes_coverage(&s->views.at[0], &s->catalog->indexes.at[0]), 6);
    snapshot_unref(s);
    race_end(&r, "1=10 2=20 3=30 4=40 5=50 6=60", 1);
}

static void add_key_seven(upw_table *t) {
    checkpoint_pairs(t, 7, 7);
}

static void merged_rows_stay_ahead_of_those_that_came_meanwhile(void **state) {
    (void)state;
    race r;
    race_start(&r, add_key_seven, false);
    merge_small_fragments(&r);
    upw_batch *rows = collect_rows(r.worker, &(upw_query){sizeof(upw_query)});
    for (size_t row = 0; row < 7; row++)
        assert_int_equal(upw_array_value(upw_batch_column(rows, 0), row).as.integer, row + 1);
    upw_batch_free(rows);
    race_end(&r, "1=10 2=20 3=30 4=40 5=50 6=60 7=70", 1);
}

/* ---- Compactions ---- */

static void compact_too(upw_table *t) {
    OK(upw_compact(t, &test_err));
}

static void a_compaction_is_rebased_unless_a_rival_has_made_it(void **state) {
    (void)state;
    const struct {
        void (*rival)(upw_table *);
        const char *rows;
    } races[] = {
        {merge_eagerly, "1=10 2=22 3=30 4=40 5=50"},
        {declare_index, "1=10 2=22 3=30 4=40 5=50"},
        {rename_and_add, "1=10,null 2=22,null 3=30,null 4=40,null 5=50,null"},
        {drop_and_add_again, "1=null 2=null 3=null 4=null 5=null"},
        {compact_too, "1=10 2=22 3=30 4=40 5=50"},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(races); i++) {
        bool same_handle = i % 2;
        if (same_handle && races[i / 2].rival == compact_too) continue;
        race r;
        race_start(&r, races[i / 2].rival, same_handle);
        OK(put_pair(r.worker, 2, 22));
        OK(put_pair(r.worker, 5, 50));
        OK(upw_flush(r.worker, &test_err));
        race_arm(&r);
        OK(upw_compact(r.worker, &test_err));
        race_end(&r, races[i / 2].rows, 1);
    }
}

/* ---- Users' calls ---- */

static void write_without_a_checkpoint(upw_table *t) {
    OK(put_pair(t, 1, 15));
}

/* The two files that were written ahead stay. The checkpoint adds a fragment, and that gets one. */
static void writes_go_on_while_a_column_is_computed(void **state) {
    (void)state;
    race r;
    race_start(&r, write_without_a_checkpoint, true);
    race_arm(&r);
    add_computed(r.worker);
    race_end(&r, "1=15,16 2=20,21 3=30,31 4=40,41", 4);
}

static void append_seven(upw_table *t) {
    upw_batch *row = one_row("id int64, v int64", (integers){{7, 70}});
    OK(upw_add(t, row, NULL, NULL, &test_err));
    upw_batch_free(row);
}

static void set_v_to_zero(upw_table *t) {
    OK(upw_update(t, NULL, &(upw_setting){"v", "0"}, 1, NULL, NULL, &test_err));
}

static void add_one_to_v(upw_table *t) {
    OK(upw_update(t, NULL, &(upw_setting){"v", "v + 1"}, 1, NULL, NULL, &test_err));
}

static void a_write_to_the_base_is_made_again_only_if_its_rows_changed(void **state) {
    (void)state;
    const struct {
        void (*work)(upw_table *), (*rival)(upw_table *);
        const char *rows;
        unsigned data_files;
    } races[] = {{append_seven, set_v_to_zero, "1=0 7=70", 1},
                 {add_one_to_v, declare_index, "1=11", 1},
                 {add_one_to_v, set_v_to_zero, "1=1", 2},
                 {add_one_to_v, append_seven, "1=11 7=71", 2}};
    for (size_t i = 0; i < COUNT_OF(races); i++) {
        race r = {.pairs = {sim_disk_new(1)}, .rival_step = races[i].rival, .steps_left = 1};
        upw_batch *first = one_row("id int64, v int64", (integers){{1, 10}});
        OK(sim_create_table(r.pairs.disk, upw_batch_schema(first),
                            &(upw_create_options){sizeof(upw_create_options)}));
        OK(pairs_restart(&r.pairs));
        r.worker = r.pairs.writer.table;
        r.rival = pairs_open_other(&r.pairs, (upw_open_options){0});
        OK(upw_add(r.worker, first, NULL, NULL, &test_err));
        upw_batch_free(first);
        race_arm(&r);
        races[i].work(r.worker);
        race_end(&r, races[i].rows, races[i].data_files);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_merge_is_rebased_on_any_commit),
        cmocka_unit_test(a_merge_outlasts_a_rival_that_wins_race_after_race),
        cmocka_unit_test(a_merged_fragment_gets_an_index_that_was_declared_meanwhile),
        cmocka_unit_test(merged_rows_stay_ahead_of_those_that_came_meanwhile),
        cmocka_unit_test(a_compaction_is_rebased_unless_a_rival_has_made_it),
        cmocka_unit_test(writes_go_on_while_a_column_is_computed),
        cmocka_unit_test(a_write_to_the_base_is_made_again_only_if_its_rows_changed),
    };
    return RUN_TESTS(tests, argc, argv);
}
