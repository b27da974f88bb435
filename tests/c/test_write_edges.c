/* Writes that meet a limit, a rival or another tool at an awkward moment. */
#include <stdio.h>
#include <string.h>

#include "lance/commit.h"
#include "support/actor.h"
#include "support/placed_table.h"
#include "table/table.h"

#define PAIR "id int64, n int64"

static void commit_as_another_tool(store *st, change c) {
    manifest *m;
    OK(manifest_load_latest(st, "", &m, &test_err));
    /* Lance gives a dropped column's id to the next one. */
    if (c.kind == CHANGE_ADD_COLUMNS) m->next_field_id--;
    OK(commit_change(st, env_system(), "", m, &c, true, NULL, &test_err));
    manifest_unref(m);
}

/* Rows `first` to `end`, each printed with its number twice. The text lasts until the next call. */
static const char *numbered_rows(const char *before, const char *between, const char *after,
                                 int first, int end) {
    static char text[16384];
    size_t size = 0;
    for (int i = first; i < end; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%s%d%s%d%s",
                                 i > first ? ", " : "", before, i, between, i, after);
    assert_true(size < sizeof text);
    return text;
}

static int64_t count_exported_rows(upw_table *t, upw_query query) {
    upw_cursor *cursor;
    struct ArrowArrayStream stream;
    query.struct_size = sizeof query;
    OK(upw_run(t, &query, &cursor, &test_err));
    upw_cursor_export(cursor, &stream);
    int64_t rows = 0;
    for (;;) {
        struct ArrowArray batch;
        assert_int_equal(stream.get_next(&stream, &batch), 0);
        if (!batch.release) break;
        rows += batch.length;
        batch.release(&batch);
    }
    stream.release(&stream);
    return rows;
}

static void more_values_than_a_dictionary_can_number(void **state) {
    (void)state;
    static const struct {
        const char *stored, *given, *between, *after;
    } shapes[] = {
        {"id int64 primary key, d dictionary<int8, string>", "id int64, d string", ", 'v", "']"},
        {"id int64 primary key, d list<dictionary<int8, string>>", "id int64, d list<string>",
         ", ['x', 'v", "']]"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes) * ROW_LOCATIONS; i++) {
        size_t shape = i / ROW_LOCATIONS;
        const char *between = shapes[shape].between, *after = shapes[shape].after;
        placed_table p = placed_create(shapes[shape].stored, NULL);
        for (int first = 0; first < 100; first += 10)
            PUT(p.t, shapes[shape].given, numbered_rows("[", between, after, first, first + 10));
        OK(upw_upsert(p.t,
                      json_batch(shapes[shape].given, numbered_rows("[", between, after, 100, 400)),
                      WRITE_OPTIONS(UPW_DURABILITY_ASYNC), NULL, &test_err));
        placed_move(&p, i % ROW_LOCATIONS);
        OK(upw_update(p.t, "id >= 200", &(upw_setting){"id", "id"}, 1, NULL, NULL, &test_err));
        EXPECT_ROWS(p.other, numbered_rows("[", between, after, 0, 400));
        assert_int_equal(count_exported_rows(p.t, (upw_query){0}), 400);
        upw_query ordered = {.order_by = &(upw_order){"id", true}, .order_by_count = 1};
        assert_int_equal(count_exported_rows(p.t, ordered), 400);
        OK(upw_optimize(p.t, &test_err));
        EXPECT_ROWS(p.other, numbered_rows("[", between, after, 0, 400));
        placed_close(&p);
    }
}

static void one_row_outgrows_the_declared_dictionary_indices(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, d list<dictionary<int8, string>>", NULL);
    char rows[4096];
    snprintf(rows, sizeof rows, "[1, []], [2, [%.4000s]]", numbered_rows("'", "", "'", 0, 129));
    OK(upw_upsert(p.t, json_batch("id int64, d list<string>", rows),
                  WRITE_OPTIONS(UPW_DURABILITY_ASYNC), NULL, &test_err));
    OK(upw_checkpoint(p.t, &test_err));
    EXPECT_ROWS(p.other, rows);
    placed_close(&p);
}

static void updates_keep_to_the_memory_budget(void **state) {
    (void)state;
    const upw_setting small[] = {{"max_memtable_size", "4096"},
                                 {"max_unflushed_memtable_bytes", "16384"}};
    placed_table p =
        placed_create("id int64 primary key, n int64", WRITE_SPEC(.defaults = small, 2));
    PUT(p.t, PAIR, numbered_rows("[", ", ", "]", 0, 100));
    for (int i = 0; i < 40; i++)
        OK(upw_update(p.t, NULL, &(upw_setting){"n", "n + 1"}, 1, NULL, NULL, &test_err));
    table_status status;
    table_get_status(p.t, &status);
    assert_in_range(status.memory_bytes, 1, 32768);
    EXPECT_QUERY(p.t, (upw_query){.where = "id = 2"}, "[2, 42]");
    placed_close(&p);
}

static void a_wal_only_writer_reads_its_own_rows(void **state) {
    (void)state;
    placed_table p =
        placed_create("id int64 primary key, n int64",
                      WRITE_SPEC(.defaults = &(upw_setting){"enable_memtable", "false"}, 1));
    upw_open_options lazy = *MANUAL;
    lazy.read_consistency_ms = 3600000;
    upw_table *t;
    OK(upw_open(p.uri, &lazy, &t, &test_err));
    PUT(t, PAIR, "[1, 1]");
    OK(upw_close_writers(t, &test_err));
    /* This looks for a new base version, and follows no WAL. */
    OK(upw_upsert(t, json_batch(PAIR, "[2, 2]"), WRITE_OPTIONS(.check_only = true), NULL,
                  &test_err));
    EXPECT_ROWS(t, "[1, 1]");
    OK(upw_close(t, &test_err));
    placed_close(&p);
}

static void a_new_spec_disowns_an_old_wal(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, n int64", NULL);
    PUT(p.t, PAIR, "[1, 1], [2, 1]");
    placed_move(&p, IN_WAL);
    commit_as_another_tool(p.store, (change){CHANGE_UNSET_MEM_WAL});
    PUT(p.t, PAIR, "[1, 2]");
    OK(upw_set_write_spec(p.t, NULL, &test_err));
    PUT(p.t, PAIR, "[3, 3]");
    EXPECT_ROWS(p.t, "[1, 2], [3, 3]");
    placed_move(&p, IN_BASE);
    EXPECT_ROWS(p.other, "[1, 2], [3, 3]");
    placed_close(&p);
}

static uint64_t count_hits(upw_table *t, const char *words) {
    uint64_t hits;
    upw_text_search text = {sizeof text, words};
    OK(upw_count(t, &(upw_query){sizeof(upw_query), .text = &text}, &hits, &test_err));
    return hits;
}

static void a_reused_id_inherits_no_index(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, secret string", NULL);
    upw_schema *before;
    OK(upw_table_schema(p.t, &before, &test_err));
    PUT(p.t, "id int64, secret string", "[1, 'swordfish']");
    assert_int_equal(count_hits(p.other, "swordfish"), 1);
    OK(upw_drop_column(p.t, "secret", &test_err));
    EXPECT_ROWS(p.other, "[1]");
    commit_as_another_tool(p.store, (change){CHANGE_ADD_COLUMNS, (const schema *)before});
    EXPECT_ROWS(p.other, "[1, null]");
    assert_int_equal(count_hits(p.other, "swordfish"), 0);
    upw_schema_free(before);
    placed_close(&p);
}

static void an_unreadable_index_stops_searches_until_it_is_dropped(void **state) {
    (void)state;
    placed_table p = placed_create("id int64 primary key, title string", NULL);
    PUT(p.t, "id int64, title string", "[1, 'red']");
    setting unreadable = {INDEX_CONFIG_PREFIX "words", "{\"type\": \"text\"}"};
    commit_as_another_tool(p.store,
                           (change){CHANGE_CONFIG, .config = &unreadable, .config_count = 1});
    uint64_t hits;
    upw_text_search text = {sizeof text, "red"};
    FAILS(upw_count(p.other, &(upw_query){sizeof(upw_query), .text = &text}, &hits, &test_err),
          UPW_UNSUPPORTED, "'words'");
    EXPECT_ROWS(p.other, "[1, 'red']");
    OK(upw_drop_index(p.other, "words", &test_err));
    assert_int_equal(count_hits(p.other, "red"), 1);
    placed_close(&p);
}

/* ---- A rival that acts in the middle of a call ---- */

typedef struct race {
    sim_disk *disk;
    actor first, rival;
    sim_call call;
    const char *path; /* Part of it. */
    void (*act)(upw_table *rival);
} race;

static race race_begin(const char *columns, const upw_write_spec *spec) {
    race r = {sim_disk_new(1)};
    upw_schema *s;
    OK(upw_schema_parse(columns, &s, &test_err));
    OK(sim_create_table(r.disk, s,
                        &(upw_create_options){sizeof(upw_create_options), .spec = spec}));
    upw_schema_free(s);
    OK(actor_open(r.disk, *MANUAL, &r.first));
    OK(actor_open(r.disk, *MANUAL, &r.rival));
    return r;
}

static void act_once(void *context, sim_call call, const char *path) {
    race *r = context;
    if (!r->act || call != r->call || !strstr(path, r->path)) return;
    r->act(r->rival.table);
    r->act = NULL;
    OK(upw_close_writers(r->rival.table, &test_err));
}

static void race_at(race *r, sim_call call, const char *path, void (*act)(upw_table *)) {
    r->call = call;
    r->path = path;
    r->act = act;
    sim_set_hook(r->first.store, act_once, r);
}

static void race_end(race *r) {
    assert_null(r->act);
    OK(actor_close(&r->first));
    OK(actor_close(&r->rival));
    sim_disk_free(r->disk);
}

static void put_second_row(upw_table *t) {
    PUT(t, PAIR, "[2, 2]");
}

static void unsetting_the_spec_keeps_a_shard_that_appears_meanwhile(void **state) {
    (void)state;
    race r = race_begin("id int64 primary key, n int64", WRITE_SPEC(UPW_SHARD_IDENTITY, "id"));
    PUT(r.first.table, PAIR, "[1, 1]");
    race_at(&r, SIM_PUT, "_versions/", put_second_row);
    OK(upw_unset_write_spec(r.first.table, &test_err));
    EXPECT_ROWS(r.first.table, "[1, 1], [2, 2]");
    race_end(&r);
}

/* With no rows to compact, the first commit is the last. The rival outwaits it, so it must lose. */
static void a_row_that_is_logged_during_the_commit_that_unsets_the_spec_is_kept(void **state) {
    (void)state;
    race r = race_begin("id int64 primary key, n int64", WRITE_SPEC(UPW_SHARD_IDENTITY, "id"));
    race_at(&r, SIM_PUT, "_versions/", put_second_row);
    OK(upw_unset_write_spec(r.first.table, &test_err));
    EXPECT_QUERY(r.first.table, (upw_query){.tiers = UPW_TIERS_BASE}, "[2, 2]");
    EXPECT_ROWS(r.rival.table, "[2, 2]");
    race_end(&r);
}

static void a_shard_that_appears_just_before_that_commit_is_kept(void **state) {
    (void)state;
    race r = race_begin("id int64 primary key, n int64", WRITE_SPEC(UPW_SHARD_IDENTITY, "id"));
    race_at(&r, SIM_PUT, "_upwell/bars", put_second_row);
    OK(upw_unset_write_spec(r.first.table, &test_err));
    EXPECT_ROWS(r.first.table, "[2, 2]");
    race_end(&r);
}

static void insert_if_absent_sees_a_shard_that_appears_meanwhile(void **state) {
    (void)state;
    race r = race_begin("id int64 primary key, n int64", WRITE_SPEC(UPW_SHARD_IDENTITY, "id"));
    race_at(&r, SIM_LOCK, "", put_second_row);
    OK(upw_merge_insert(r.first.table, json_batch(PAIR, "[2, 1]"),
                        MERGE(.insert_unmatched = true, .delete_unmatched_by_source = true), NULL,
                        NULL, &test_err));
    EXPECT_ROWS(r.first.table, "[2, 2]");
    race_end(&r);
}

static void shard_by_identity(upw_table *t) {
    OK(upw_unset_write_spec(t, &test_err));
    OK(upw_set_write_spec(t, WRITE_SPEC(UPW_SHARD_IDENTITY, "id"), &test_err));
}

static void a_write_is_routed_again_if_the_spec_changes_while_it_claims(void **state) {
    (void)state;
    race r = race_begin("id int64 primary key, n int64", NULL);
    race_at(&r, SIM_LOCK, "", shard_by_identity);
    PUT(r.first.table, PAIR, "[1, 1]");
    PUT(r.first.table, PAIR, "[1, 2]");
    EXPECT_ROWS(r.rival.table, "[1, 2]");
    race_end(&r);
}

static void put_document(upw_table *t, const char *row) {
    PUT(t, "id int64, title string, emb vector(2)", row);
}

static void expect_searches(upw_table *t) {
    upw_text_search text = {sizeof text, "red"};
    upw_vector_search near = {sizeof near, .vectors = (const float[]){0, 0}, 2};
    upw_query ids = {.computed = &(upw_setting){"key", "id"}, .computed_count = 1, .limit = 2};
    ids.near = &near;
    EXPECT_QUERY(t, ids, "[3, 9.0], [4, 16.0]");
    ids.text = &text;
    ids.where = "id < 3";
    ids.rank_constant = 1;
    EXPECT_QUERY(t, ids, "[1, 0.5]");
    assert_int_equal(count_hits(t, "red"), 2);
    assert_int_equal(count_hits(t, "blue"), 1);
}

static void searches_cover_frozen_memtables_and_a_replayed_wal(void **state) {
    (void)state;
    race r = race_begin("id int64 primary key, title string, emb vector(2)",
                        WRITE_SPEC(.defaults = &(upw_setting){"max_memtable_batches", "1"}, 1));
    upw_table *t = r.first.table;
    put_document(t, "[1, 'red', [1, 0]], [2, 'red', [2, 0]], [3, 'red', [3, 0]]");
    put_document(t, "[1, 'blue', [9, 0]], [4, 'red', [4, 0]]");
    DELETE_IDS(t, "[2]");
    expect_searches(t);
    create_index_on(t, UPW_INDEX_TEXT, "title");
    create_index_on(t, UPW_INDEX_VECTOR, "emb");
    expect_searches(t);
    snapshot *s;
    OK(table_snapshot(t, &s, &test_err));
    assert_true(s->views.count == 3 && s->views.at[0].frozen && s->views.at[1].frozen);
    snapshot_unref(s);

    sim_lose_power(r.disk);
    actor_kill(&r.first);
    actor_kill(&r.rival);
    OK(actor_open(r.disk, *MANUAL, &r.first));
    expect_searches(r.first.table);
    OK(upw_maintain(r.first.table, &test_err));
    expect_searches(r.first.table);
    race_end(&r);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_values_than_a_dictionary_can_number),
        cmocka_unit_test(one_row_outgrows_the_declared_dictionary_indices),
        cmocka_unit_test(updates_keep_to_the_memory_budget),
        cmocka_unit_test(a_wal_only_writer_reads_its_own_rows),
        cmocka_unit_test(a_new_spec_disowns_an_old_wal),
        cmocka_unit_test(a_reused_id_inherits_no_index),
        cmocka_unit_test(an_unreadable_index_stops_searches_until_it_is_dropped),
        cmocka_unit_test(unsetting_the_spec_keeps_a_shard_that_appears_meanwhile),
        cmocka_unit_test(a_row_that_is_logged_during_the_commit_that_unsets_the_spec_is_kept),
        cmocka_unit_test(a_shard_that_appears_just_before_that_commit_is_kept),
        cmocka_unit_test(insert_if_absent_sees_a_shard_that_appears_meanwhile),
        cmocka_unit_test(a_write_is_routed_again_if_the_spec_changes_while_it_claims),
        cmocka_unit_test(searches_cover_frozen_memtables_and_a_replayed_wal),
    };
    return RUN_TESTS(tests, argc, argv);
}
