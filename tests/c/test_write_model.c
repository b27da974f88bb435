/* Random histories of every write operation, on both paths and with rows in every place, against a
 * model that applies one row at a time. */
#include <stdio.h>

#include "support/placed_table.h"

enum { IDS = 24, MAX_ROWS = 8, NONE = -1 };

/* A value of NONE is null. */
typedef struct model_row {
    bool live;
    int64_t a, b;
} model_row;

typedef struct history {
    uint64_t random;
    placed_table table;
    bool has_spec;
    model_row rows[IDS];
    upw_write_options options;
    upw_write_result got, wanted;
} history;

typedef struct source_rows {
    size_t count;
    bool has_b;
    int64_t ids[MAX_ROWS];
    model_row values[MAX_ROWS];
    bool deletes[MAX_ROWS];
    upw_batch *batch;
} source_rows;

static int64_t draw(history *h, int64_t bound) {
    return (int64_t)random_below(&h->random, (uint64_t)bound);
}

static json_t *json_of_row(int64_t id, model_row row) {
    return json_pack("{sIsoso}", "id", (json_int_t)id, "a",
                     row.a == NONE ? json_null() : json_integer(row.a), "b",
                     row.b == NONE ? json_null() : json_integer(row.b));
}

static source_rows draw_source(history *h) {
    source_rows s = {.count = (size_t)draw(h, MAX_ROWS + 1), .has_b = draw(h, 2)};
    int64_t spread = draw(h, 3) ? IDS : 3; /* The narrow one gives many repeats. */
    json_t *rows = json_array();
    for (size_t i = 0; i < s.count; i++) {
        s.ids[i] = draw(h, spread);
        s.values[i] = (model_row){true, draw(h, 10) - 1, s.has_b ? draw(h, 10) - 1 : NONE};
        json_array_append_new(rows, json_of_row(s.ids[i], s.values[i]));
    }
    upw_schema *columns;
    OK(upw_schema_parse(s.has_b ? "b int32, a int64, id int64" : "id int8, a int64", &columns,
                        &test_err));
    s.batch = json_rows_to_batch(columns, rows);
    upw_schema_free(columns);
    json_decref(rows);
    return s;
}

static void model_delete(history *h, int64_t id) {
    h->wanted.deleted += h->rows[id].live;
    h->rows[id].live = false;
}

static void model_merge(history *h, const source_rows *s, const upw_merge *merge) {
    bool matched[IDS] = {0};
    for (size_t i = 0; i < s->count; i++) {
        model_row *row = &h->rows[s->ids[i]], next = s->values[i];
        matched[s->ids[i]] = true;
        if (s->deletes[i]) {
            model_delete(h, s->ids[i]);
        } else if (!row->live && merge->insert_unmatched) {
            *row = next;
            h->wanted.inserted++;
        } else if (row->live && merge->update_matched &&
                   (!merge->update_if || (row->a != NONE && row->a < next.a))) {
            if (!merge->replace_whole_rows && !s->has_b) next.b = row->b;
            *row = next;
            h->wanted.updated++;
        }
    }
    for (int64_t id = 0; id < IDS && merge->delete_unmatched_by_source; id++)
        if (!matched[id] && (!merge->delete_if || h->rows[id].b > 5)) model_delete(h, id);
}

static void write_by_key(history *h) {
    source_rows s = draw_source(h);
    upw_table *t = h->table.t;
    int64_t kind = draw(h, 3);
    for (size_t i = 0; i < s.count; i++) s.deletes[i] = kind == 1 || (kind == 2 && !draw(h, 3));
    if (kind == 0) OK(upw_upsert(t, s.batch, &h->options, &h->got, &test_err));
    if (kind == 1) OK(upw_delete_keys(t, s.batch, &h->options, &h->got, &test_err));
    if (kind == 2) OK(upw_apply(t, s.batch, s.deletes, &h->options, &h->got, &test_err));
    model_merge(h, &s,
                MERGE(.update_matched = true, .insert_unmatched = true,
                      .replace_whole_rows = !h->options.partial));
    bool blind = h->has_spec && h->options.use_lsm != UPW_LSM_BYPASS &&
                 (kind == 1 || s.has_b || !h->options.partial);
    upw_write_result *w = &h->wanted; /* Such a write also logs the deletions of absent keys. */
    if (blind) w->rows = s.count - w->inserted - w->updated - w->deleted;
    upw_batch_free(s.batch);
}

static void merge_insert(history *h) {
    source_rows s = draw_source(h);
    upw_merge merge = {sizeof merge, .update_matched = draw(h, 3), .insert_unmatched = draw(h, 3)};
    merge.delete_unmatched_by_source =
        !draw(h, 8) || (!merge.update_matched && !merge.insert_unmatched);
    merge.replace_whole_rows = draw(h, 2);
    if (merge.update_matched && draw(h, 2)) merge.update_if = "target.a < source.a";
    if (merge.delete_unmatched_by_source && draw(h, 4)) merge.delete_if = "b > 5";
    OK(upw_merge_insert(h->table.t, s.batch, &merge, &h->options, &h->got, &test_err));
    model_merge(h, &s, &merge);
    upw_batch_free(s.batch);
}

static void write_where(history *h) {
    bool on_id = draw(h, 2);
    upw_value bounds[] = {upw_int(draw(h, on_id ? IDS : 9)), upw_int(draw(h, on_id ? IDS : 9))};
    const char *where = on_id ? "id IN (?, ?)" : "a IN (?, ?)";
    h->options.parameters = bounds;
    h->options.parameter_count = 2;
    static const upw_setting exchange[] = {{"a", "b"}, {"b", "a"}}, move = {"id", "(id + 1) % 24"};
    enum { DELETE, EXCHANGE, MOVE } kind = draw(h, 3);
    bool chosen[IDS], collides = false;
    for (int64_t id = 0; id < IDS; id++) {
        int64_t value = on_id ? id : h->rows[id].a;
        chosen[id] =
            h->rows[id].live && (value == bounds[0].as.integer || value == bounds[1].as.integer);
    }
    for (int64_t id = 0; kind == MOVE && id < IDS; id++)
        collides |= chosen[id] && h->rows[(id + 1) % IDS].live && !chosen[(id + 1) % IDS];
    upw_status rc = kind == DELETE
                        ? upw_delete_where(h->table.t, where, &h->options, &h->got, &test_err)
                        : upw_update(h->table.t, where, kind == MOVE ? &move : exchange,
                                     kind == MOVE ? 1 : 2, &h->options, &h->got, &test_err);
    if (collides) {
        FAILS(rc, UPW_INVALID, "two rows would have the key");
        h->got.version = h->has_spec && h->options.use_lsm != UPW_LSM_BYPASS
                             ? 0
                             : placed_version(&h->table); /* A refusal fills in no result. */
        return;
    }
    OK(rc);
    model_row moved[IDS] = {0};
    for (int64_t id = 0; id < IDS; id++) {
        model_row row = h->rows[id];
        if (!chosen[id]) continue;
        *(kind == DELETE ? &h->wanted.deleted : &h->wanted.updated) += 1;
        h->rows[id] = (model_row){kind == EXCHANGE, row.b, row.a};
        if (kind == MOVE) moved[(id + 1) % IDS] = row;
    }
    for (int64_t id = 0; id < IDS; id++)
        if (moved[id].live) h->rows[id] = moved[id];
}

static void write_something(history *h) {
    static void (*const writes[])(history *) = {write_by_key, write_by_key, merge_insert,
                                                merge_insert, write_where};
    h->options = (upw_write_options){sizeof h->options, .partial = draw(h, 2),
                                     .use_lsm = draw(h, 10) ? UPW_LSM_AUTO : UPW_LSM_BYPASS};
    h->got = (upw_write_result){sizeof h->got};
    h->wanted = (upw_write_result){0};
    writes[draw(h, COUNT_OF(writes))](h);
    upw_write_result *w = &h->wanted;
    assert_int_equal(h->got.inserted, w->inserted);
    assert_int_equal(h->got.updated, w->updated);
    assert_int_equal(h->got.deleted, w->deleted);
    assert_int_equal(h->got.rows, w->rows + w->inserted + w->updated + w->deleted);
    bool logged = h->has_spec && h->options.use_lsm != UPW_LSM_BYPASS;
    assert_int_equal(h->got.version, logged ? 0 : placed_version(&h->table));
}

static void toggle_spec(history *h) {
    const upw_write_spec *specs[] = {
        WRITE_SPEC(UPW_UNSHARDED), WRITE_SPEC(UPW_SHARD_BUCKET, "id", 2),
        WRITE_SPEC(UPW_SHARD_BUCKET, "id", 5), WRITE_SPEC(UPW_SHARD_IDENTITY, "id")};
    if (h->has_spec)
        OK(upw_unset_write_spec(h->table.t, &test_err));
    else
        OK(upw_set_write_spec(h->table.t, specs[draw(h, COUNT_OF(specs))], &test_err));
    h->has_spec = !h->has_spec;
}

static void expect_model(const history *h, upw_table *t) {
    json_t *wanted = json_array();
    for (int64_t id = 0; id < IDS; id++)
        if (h->rows[id].live) json_array_append_new(wanted, json_of_row(id, h->rows[id]));
    upw_query all = {.order_by = &(upw_order){"id"}, .order_by_count = 1};
    EXPECT_JSON(json_rows_of_query(t, all), wanted);
    json_decref(wanted);
}

static void run_history(uint64_t seed) {
    history h = {seed,
                 placed_create("id int64 primary key, a int64, b int64",
                               seed % 2 ? WRITE_SPEC(UPW_SHARD_BUCKET, "id", 3) : NULL),
                 .has_spec = true};
    for (int step = 0; step < 80; step++) {
        int64_t choice = draw(&h, 40);
        if (choice == 0 || (!h.has_spec && choice < 5))
            toggle_spec(&h);
        else if (choice == 5)
            OK(upw_optimize(h.table.t, &test_err));
        else if (choice < 14)
            placed_move(&h.table, (row_location)draw(&h, ROW_LOCATIONS));
        else
            write_something(&h);
        expect_model(&h, h.table.t);
        if (!draw(&h, 4)) expect_model(&h, h.table.other);
    }
    placed_close(&h.table);
}

static uint64_t current_seed;

static void histories_match_the_model(void **state) {
    (void)state;
    uint64_t first = test_setting("UPWELL_SEED", 1), count = test_setting("UPWELL_RUNS", 16);
    for (current_seed = first; current_seed < first + count; current_seed++)
        run_history(current_seed);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(histories_match_the_model)};
    int failed = RUN_TESTS(tests, argc, argv);
    if (failed) fprintf(stderr, "Replay with UPWELL_SEED=%llu\n", (unsigned long long)current_seed);
    return failed;
}
