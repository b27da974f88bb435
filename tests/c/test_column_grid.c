/* Every column change, at every depth of every kind of nesting, with rows in every place, seen
 * through every kind of read. The model is the rows as JSON, edited as each change should. */
#include <stdio.h>
#include <string.h>

#include "support/placed_table.h"

/* A layer's type around an inner one, and what it adds to a path. */
typedef struct layer {
    const char *before, *after, *path;
} layer;

static const layer layers[] = {
    {"struct<beside int64, inside ", ">", ".inside"},
    {"list<", ">", ""},
    {"large_list<", ">", ""},
    {"fixed_list<", ", 2>", ""},
    {"map<int64, ", ">", ".value"},
};
enum { STRUCT_LAYER = 0, FIXED_LIST_LAYER = 3 };

/* The changes act on these, which no other struct has fields named like. */
#define LEAVES "x int64, y int64 not null"

typedef struct grid {
    placed_table table;
    char holder[64]; /* The path of the struct of leaves; empty if they are top-level. */
    uint64_t random;
    int64_t next_value;
    json_t *rows; /* By id, with null for a deleted row. */
} grid;

static json_t *random_value(grid *g, const upw_field *f, bool may_be_null) {
    if (may_be_null && upw_field_nullable(f) && random_below(&g->random, 6) == 0)
        return json_null();
    upw_type type = upw_field_type(f);
    if (type == UPW_TYPE_STRUCT) {
        json_t *object = json_object();
        for (size_t i = 0; i < upw_field_child_count(f); i++) {
            const upw_field *child = upw_field_child(f, i);
            json_object_set_new(object, upw_field_name(child), random_value(g, child, true));
        }
        return object;
    }
    if (!upw_field_child_count(f)) return json_integer(g->next_value++);
    json_t *list = json_array();
    size_t count = type == UPW_TYPE_FIXED_LIST ? upw_field_width(f) : random_below(&g->random, 3);
    while (count--) json_array_append_new(list, random_value(g, upw_field_child(f, 0), true));
    return list;
}

/* Adds three rows, overwrites an old one and deletes another. */
static void write_rows(grid *g) {
    upw_schema *columns;
    OK(upw_table_schema(g->table.t, &columns, &test_err));
    json_t *written = json_array();
    size_t old = json_array_size(g->rows);
    for (size_t id = old ? old - 1 : 0; id < old + 4; id++) {
        json_t *row = random_value(g, upw_schema_root(columns), false);
        json_object_set_new(row, "id", json_integer((json_int_t)id));
        json_object_set_new(row, "title", json_string("word"));
        json_object_set_new(row, "v", json_pack("[ff]", (double)id, 1.0));
        if (id >= old) json_array_append_new(g->rows, json_null());
        json_array_set(g->rows, id, row);
        json_array_append_new(written, row);
    }
    upw_batch *batch = json_rows_to_batch(columns, written);
    OK(upw_upsert(g->table.t, batch, NULL, NULL, &test_err));
    if (old) {
        char key[32];
        snprintf(key, sizeof key, "[%zu]", old - 2);
        DELETE_IDS(g->table.t, key);
        json_array_set_new(g->rows, old - 2, json_null());
    }
    upw_batch_free(batch);
    json_decref(written);
    upw_schema_free(columns);
}

/* In each object that has `from`: copies it, or a null, to `to`, and perhaps removes it. */
typedef struct model_edit {
    const char *from, *to;
    bool copy, remove;
} model_edit;

static void edit_model(json_t *value, model_edit edit) {
    json_t *found = json_object_get(value, edit.from);
    if (found) {
        if (edit.to) json_object_set(value, edit.to, edit.copy ? found : json_null());
        if (edit.remove) json_object_del(value, edit.from);
        return;
    }
    for (size_t i = 0; i < json_array_size(value); i++) edit_model(json_array_get(value, i), edit);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        edit_model(json_object_iter_value(at), edit);
}

static store_path path_of(const grid *g, const char *name) {
    return store_join("", "%s%s%s", g->holder, *g->holder ? "." : "", name);
}

static void add_field(grid *g, const char *beside, const char *name, const char *type) {
    OK(add_columns_text(g->table.t, *g->holder ? g->holder : NULL,
                        store_join("", "%s %s", name, type).text));
    edit_model(g->rows, (model_edit){beside, name});
}

static void drop_field(grid *g, const char *name) {
    OK(upw_drop_column(g->table.t, path_of(g, name).text, &test_err));
    edit_model(g->rows, (model_edit){name, .remove = true});
}

static void rename_field(grid *g, const char *from, const char *to) {
    OK(upw_alter_column(g->table.t, path_of(g, from).text, COLUMN_CHANGE(to), &test_err));
    edit_model(g->rows, (model_edit){from, to, true, true});
}

typedef enum {
    ADD,
    ADD_NESTED,
    DROP,
    RENAME,
    EXCHANGE,
    ADD_AGAIN,
    REPLACE_ALL,
    RELAX,
    CHANGES
} change_id;

static void change_columns(grid *g, change_id which) {
    if (which == ADD || which == REPLACE_ALL) add_field(g, "y", "z", "int64");
    if (which == ADD_NESTED) add_field(g, "y", "z", "struct<p int64 not null, q struct<r int64>>");
    if (which == DROP || which == ADD_AGAIN || which == REPLACE_ALL) drop_field(g, "x");
    if (which == ADD_AGAIN) add_field(g, "y", "x", "int64");
    if (which == REPLACE_ALL) drop_field(g, "y");
    if (which == RENAME || which == EXCHANGE) rename_field(g, "x", "z");
    if (which == EXCHANGE) {
        rename_field(g, "y", "x");
        rename_field(g, "z", "y");
    }
    if (which == RELAX)
        OK(upw_alter_column(g->table.t, path_of(g, "y").text, COLUMN_CHANGE(.make_nullable = true),
                            &test_err));
}

static json_t *look_up_all(upw_table *t, size_t count) {
    char keys[256] = "[-1]";
    for (size_t id = 0; id < count; id++) sprintf(keys + strlen(keys), ",[%zu]", id);
    upw_batch *batch;
    OK(upw_get_many(t, json_batch("id int64", keys), NULL, &batch, NULL, &test_err));
    json_t *rows = json_rows_of_batch(batch);
    upw_batch_free(batch);
    return rows;
}

static void expect_model(const grid *g, upw_table *t) {
    json_t *live = json_array();
    for (size_t i = 0; i < json_array_size(g->rows); i++)
        if (!json_is_null(json_array_get(g->rows, i)))
            json_array_append(live, json_array_get(g->rows, i));
    upw_query queries[] = {
        {0},
        {.where = "id >= 0"},
        {.near = &(upw_vector_search){sizeof(upw_vector_search), 0, (float[]){0, 1}, 2}},
        {.text = &(upw_text_search){sizeof(upw_text_search), "word"}},
    };
    for (size_t q = 0; q < COUNT_OF(queries); q++) {
        queries[q].limit = 100;
        queries[q].order_by = &(upw_order){"id"};
        queries[q].order_by_count = 1;
        json_t *got = json_rows_of_query(t, queries[q]);
        edit_model(got, (model_edit){queries[q].near ? "_distance" : "_score", .remove = true});
        EXPECT_JSON(got, live);
    }
    EXPECT_JSON(look_up_all(t, json_array_size(g->rows)), live);
    json_decref(live);
}

/* `nesting` runs from the outside in. With a depth of -1 the leaves are top-level columns. */
static void run_case(const size_t *nesting, int depth, change_id which, uint64_t seed) {
    grid g = {.random = seed, .rows = json_array()};
    char columns[256] = "id int64 primary key, title string, v vector(2), ",
         *end = strchr(columns, 0);
    char *path_end = stpcpy(g.holder, depth < 0 ? "" : "c");
    end = stpcpy(end, depth < 0 ? LEAVES : "c ");
    for (int i = 0; i < depth; i++) {
        end = stpcpy(end, layers[nesting[i]].before);
        path_end = stpcpy(path_end, layers[nesting[i]].path);
    }
    if (depth >= 0) end = stpcpy(end, "struct<" LEAVES ">");
    for (int i = depth; i-- > 0;) end = stpcpy(end, layers[nesting[i]].after);
    if (test_setting("UPWELL_VERBOSE", 0)) print_message("%s: change %d\n", columns, which);

    g.table = placed_create(columns, NULL);
    static const row_location tiers[] = {IN_BASE, IN_SSTABLE, IN_MEMTABLE};
    for (size_t i = 0; i < COUNT_OF(tiers); i++) {
        write_rows(&g);
        placed_move(&g.table, tiers[i]);
    }
    /* The other handle meets the rows before the change, or only after it. */
    if (seed % 2) EXPECT_QUERY(g.table.other, (upw_query){.where = "id < 0"}, "");
    change_columns(&g, which);
    expect_model(&g, g.table.t);
    write_rows(&g);
    expect_model(&g, g.table.other);
    /* What is flushed was written by this handle, or replayed by a new one. */
    if (seed / 2 % 2) placed_move(&g.table, IN_WAL);
    expect_model(&g, g.table.t);
    placed_move(&g.table, IN_SSTABLE);
    expect_model(&g, g.table.other);
    placed_move(&g.table, IN_BASE);
    expect_model(&g, g.table.t);
    OK(upw_optimize(g.table.t, &test_err));
    expect_model(&g, g.table.other);
    placed_close(&g.table);
    json_decref(g.rows);
}

static void run_changes(const size_t *nesting, int depth, uint64_t variants) {
    static uint64_t runs;
    uint64_t seed = test_setting("UPWELL_SEED", 0) + runs++;
    for (change_id which = 0; which < CHANGES; which++)
        for (uint64_t i = 0; i < variants; i++) run_case(nesting, depth, which, seed + which + i);
}

static void columns_and_a_struct(void **state) {
    (void)state;
    run_changes(NULL, -1, 4);
    run_changes(NULL, 0, 2);
}

static void one_layer_deep(void **state) {
    (void)state;
    for (size_t outer = 0; outer < COUNT_OF(layers); outer++) run_changes(&outer, 1, 1);
}

/* Lance stores a fixed list of structs only among structs. */
static void two_layers_deep(void **state) {
    (void)state;
    for (size_t outer = 0; outer < COUNT_OF(layers); outer++)
        for (size_t inner = 0; inner < COUNT_OF(layers); inner++)
            if (outer == STRUCT_LAYER || inner == STRUCT_LAYER ||
                (outer != FIXED_LIST_LAYER && inner != FIXED_LIST_LAYER))
                run_changes((size_t[]){outer, inner}, 2, 1);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_and_a_struct),
        cmocka_unit_test(one_layer_deep),
        cmocka_unit_test(two_layers_deep),
    };
    return RUN_TESTS(tests, argc, argv);
}
