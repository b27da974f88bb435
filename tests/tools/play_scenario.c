/* Plays one scenario of tests/scenarios, from standard input, on the table at the argument. It uses
 * only upwell.h, and exits with a failure at the first step that goes wrong. */
#include <stdlib.h>
#include <string.h>

#include "support/check.h"
#include "support/json_rows.h"

typedef struct player {
    const char *uri;
    upw_table *table;
    const json_t *step;
    upw_schema *schema; /* These three last for one step. */
    upw_batch *rows;
    upw_index *index;
} player;

static const char *text_of(const player *p, const char *name) {
    return json_string_value(json_object_get(p->step, name));
}

static bool is(const player *p, const char *name, const char *value) {
    return text_of(p, name) && strcmp(text_of(p, name), value) == 0;
}

/* What an object leaves out is left out of the builder too. */
static void append(upw_builder *b, const upw_field *f, json_t *value) {
    const char *name;
    json_t *item;
    size_t place;
    json_object_foreach(value, name, item) {
        OK(upw_field_find(f, name, &place, &test_err));
        append(upw_builder_child(b, place), upw_field_child(f, place), item);
    }
    json_array_foreach(value, place, item)
        append(upw_builder_child(b, 0), upw_field_child(f, 0), item);
    if (json_is_object(value) || json_is_array(value))
        OK(upw_builder_end(b, &test_err));
    else
        OK(upw_builder_append(b, json_scalar(value), &test_err));
}

static const upw_batch *rows_of(player *p) {
    upw_builder *b;
    const json_t *rows = json_object_get(p->step, "rows");
    if (!p->schema) OK(upw_table_schema(p->table, &p->schema, &test_err));
    OK(upw_builder_new(p->schema, &b, &test_err));
    for (size_t i = 0; i < json_array_size(rows); i++)
        append(b, upw_schema_root(p->schema), json_array_get(rows, i));
    OK(upw_builder_finish(b, &p->rows, &test_err));
    upw_builder_free(b);
    return p->rows;
}

static upw_status create(player *p) {
    const char *key = text_of(p, "key");
    OK(upw_schema_parse(text_of(p, "schema"), &p->schema, &test_err));
    upw_create_options options = {sizeof options,
                                  &key,
                                  key != NULL,
                                  .rows = rows_of(p),
                                  .overwrite = is(p, "mode", "overwrite"),
                                  .exist_ok = is(p, "mode", "exist_ok")};
    upw_table *made;
    TRY(upw_create(p->uri, p->schema, &options, NULL, &made, &test_err));
    OK(upw_close(p->table, &test_err));
    p->table = made;
    return UPW_OK;
}

static upw_status merge(player *p) {
    const char *on = "id";
    upw_merge clauses = {sizeof clauses,
                         &on,
                         1,
                         .update_matched = json_is_true(json_object_get(p->step, "update")),
                         .insert_unmatched = json_is_true(json_object_get(p->step, "insert")),
                         .update_if = text_of(p, "update_if")};
    return upw_merge_insert(p->table, rows_of(p), &clauses, NULL, NULL, &test_err);
}

enum { MAX_ITEMS = 16 };

static upw_status update(player *p) {
    upw_setting settings[MAX_ITEMS];
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(p->step, "set"), name, value) {
        assert_true(count < MAX_ITEMS);
        settings[count++] = (upw_setting){name, json_string_value(value)};
    }
    return upw_update(p->table, text_of(p, "where"), settings, count, NULL, NULL, &test_err);
}

static upw_status create_index(player *p) {
    static const char *const names[] = {"column",       "index_type",        "language",
                                        "stem",         "remove_stop_words", "lower_case",
                                        "ascii_folding"};
    upw_value items[2 * COUNT_OF(names)], options = {UPW_MAP, .as.list = {items, COUNT_OF(items)}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        items[2 * i] = upw_text(names[i]);
        items[2 * i + 1] = json_scalar(json_object_get(p->step, names[i]));
    }
    TRY(upw_options_read("upw_index", &options, (void **)&p->index, &test_err));
    return upw_create_index(p->table, p->index, &test_err);
}

static bool has_cells(const json_t *row, const char *const *select, const json_t *cells) {
    for (size_t i = 0; i < json_array_size(cells); i++)
        if (!json_equal(json_object_get(row, select[i]), json_array_get(cells, i))) return false;
    return true;
}

static upw_status query(player *p) {
    const json_t *names = json_object_get(p->step, "select"),
                 *vector = json_object_get(p->step, "near");
    const char *select[MAX_ITEMS] = {0};
    float items[MAX_ITEMS];
    assert_true(json_array_size(names) <= MAX_ITEMS && json_array_size(vector) <= MAX_ITEMS);
    for (size_t i = 0; i < MAX_ITEMS; i++) {
        select[i] = json_string_value(json_array_get(names, i));
        items[i] = (float)json_number_value(json_array_get(vector, i));
    }
    upw_vector_search near = {sizeof near, .vectors = items, .dimension = json_array_size(vector)};
    upw_text_search text = {sizeof text, text_of(p, "text")};
    json_t *found = json_rows_of_query(p->table, (upw_query){.where = text_of(p, "where"),
                                                             .select = select,
                                                             .select_count = json_array_size(names),
                                                             .limit = (uint64_t)json_integer_value(
                                                                 json_object_get(p->step, "limit")),
                                                             .near = vector ? &near : NULL,
                                                             .text = text.words ? &text : NULL});
    const json_t *expected = json_object_get(p->step, "expect");
    size_t matches = 0;
    for (size_t i = 0; i < json_array_size(expected); i++)
        for (size_t row = 0; row < json_array_size(found); row++)
            matches += has_cells(json_array_get(found, row), select, json_array_get(expected, i));
    if (matches != json_array_size(expected) || matches != json_array_size(found))
        fail_msg("%s gave %s", json_dumps(p->step, 0), json_dumps(found, 0));
    json_decref(found);
    return UPW_OK;
}

static upw_status play(player *p) {
    if (is(p, "do", "create")) return create(p);
    if (is(p, "do", "add")) return upw_add(p->table, rows_of(p), NULL, NULL, &test_err);
    if (is(p, "do", "merge")) return merge(p);
    if (is(p, "do", "update")) return update(p);
    if (is(p, "do", "delete"))
        return upw_delete_where(p->table, text_of(p, "where"), NULL, NULL, &test_err);
    if (is(p, "do", "index")) return create_index(p);
    if (is(p, "do", "query")) return query(p);
    if (is(p, "do", "restore"))
        return upw_restore(p->table, 0, text_of(p, "tag"), 0, NULL, &test_err);
    uint64_t version;
    TRY(upw_table_version(p->table, &version, &test_err));
    if (is(p, "do", "tag")) return upw_create_tag(p->table, text_of(p, "name"), version, &test_err);
    assert_string_equal(text_of(p, "do"), "version");
    assert_int_equal(version, json_integer_value(json_object_get(p->step, "expect")));
    return UPW_OK;
}

int main(int argc, char **argv) {
    json_t *scenario = json_loadf(stdin, 0, NULL), *steps = json_object_get(scenario, "steps");
    if (argc != 2 || !json_array_size(steps)) return 2;
    setenv("CMOCKA_TEST_ABORT", "1", true); /* Outside a test, that is what prints a failure. */
    player p = {argv[1]};
    for (size_t i = 0; (p.step = json_array_get(steps, i)); i++) {
        upw_status rc = play(&p);
        const char *refusal = text_of(&p, "refused");
        if (refusal ? rc == UPW_OK || !strstr(test_err.message, refusal) : rc != UPW_OK)
            fail_msg("%s: %s", json_dumps(p.step, 0), rc == UPW_OK ? "no error" : test_err.message);
        upw_options_free(p.index);
        upw_batch_free(p.rows);
        upw_schema_free(p.schema);
        p = (player){p.uri, p.table};
    }
    OK(upw_close(p.table, &test_err));
    json_decref(scenario);
    return 0;
}
