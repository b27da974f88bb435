/* Random filters on lists, the fields of structs and paths in JSON, all indexed. The model is a
 * second table with the same rows and no index. */
#include "query/narrow.h"
#include "support/inner_indexes.h"

static void index_everything(upw_table *t) {
    static const char *const indexes[][2] = {{"n"},
                                             {"tags"},
                                             {"sizes"},
                                             {"meta.tenant"},
                                             {"meta.`a.b`.k"},
                                             {"meta.`a.b`.codes"},
                                             {"meta.`a.b`.j", "v"},
                                             {"body", "$.v"},
                                             {"body", "$.\"u \\\"1\".w"},
                                             {"body", "$.l[1]"}};
    for (size_t i = 0; i < COUNT_OF(indexes); i++) OK(try_index(t, indexes[i][0], indexes[i][1]));
}

/* ---- Random rows ---- */

#define PICK(state, choices) (choices)[random_below(state, COUNT_OF(choices))]

static const char *const words[] = {"", "a", "ab", "abc", "b", "7", "true", "é"};

static json_t *or_null(uint64_t *state, json_t *value) {
    if (random_below(state, 6)) return value;
    json_decref(value);
    return json_null();
}

static json_t *random_word(uint64_t *state) {
    return or_null(state, json_string(PICK(state, words)));
}

static json_t *random_integer(uint64_t *state) {
    return or_null(state, json_integer((json_int_t)random_below(state, 9) - 1));
}

static json_t *random_real(uint64_t *state) {
    static const double reals[] = {-0.0, 0, 0.1, 1, 2.5, 7};
    return or_null(state, json_real(PICK(state, reals)));
}

static json_t *random_list(uint64_t *state, size_t count, json_t *(*item)(uint64_t *)) {
    json_t *list = json_array();
    while (count--) json_array_append_new(list, item(state));
    return or_null(state, list);
}

static json_t *random_document(uint64_t *state) {
    static const char *const values[] = {"null",
                                         "true",
                                         "false",
                                         "0",
                                         "-0.0",
                                         "1",
                                         "2.5",
                                         "7",
                                         "7.0",
                                         "1e30",
                                         "9007199254740993",
                                         "\"7\"",
                                         "\"2.5\"",
                                         "\"a\"",
                                         "\"ab\"",
                                         "\"\"",
                                         "\"yes\"",
                                         "\"NaN\"",
                                         "[1]",
                                         "{\"v\":1}"};
    static const char *const shapes[] = {"{\"v\":%s,\"u \\\"1\":{\"w\":%s},\"l\":[0,%s]}",
                                         "{\"v\":%s,\"l\":{\"1\":%s},\"w\":%s}",
                                         "{\"v\":%s,\"u \\\"1\":%s,\"l\":[%s]}", "[%s,%s,%s]"};
    const char *a = PICK(state, values), *b = PICK(state, values), *c = PICK(state, values);
    return or_null(state, json_sprintf(PICK(state, shapes), a, b, c));
}

static json_t *random_row(uint64_t *state, uint64_t id) {
    json_t *row = json_pack("[I]", (json_int_t)id), *inner = json_array(), *meta = json_array();
    json_array_append_new(inner, random_integer(state));
    json_array_append_new(inner, random_list(state, 2, random_integer));
    json_array_append_new(inner, random_document(state));
    json_array_append_new(meta, random_word(state));
    json_array_append_new(meta, or_null(state, inner));
    json_array_append_new(row, random_integer(state));
    json_array_append_new(row, random_list(state, random_below(state, 4), random_word));
    json_array_append_new(row, random_list(state, random_below(state, 3), random_real));
    json_array_append_new(row, or_null(state, meta));
    json_array_append_new(row, random_document(state));
    return row;
}

static upw_batch *random_batch(uint64_t *state, uint64_t first, uint64_t count) {
    upw_schema *columns;
    json_t *rows = json_array();
    for (uint64_t i = 0; i < count; i++) json_array_append_new(rows, random_row(state, first + i));
    OK(upw_schema_parse(COLUMNS, &columns, &test_err));
    upw_batch *batch = json_rows_to_batch(columns, rows);
    upw_schema_free(columns);
    json_decref(rows);
    return batch;
}

/* ---- Random filters ---- */

typedef struct generator {
    uint64_t *state;
    bytes text;
} generator;

#define SAY(g, ...) OK(bytes_format(&(g)->text, &test_err, __VA_ARGS__))

typedef enum { TEXT, NUMBER, FLAG } sort;

static void say_constant(generator *g, sort of) {
    static const char *const texts[] = {"''",      "'a'",    "'ab'",  "'b'", "'7'", "'true'",
                                        "'\"a\"'", "'null'", "'[1]'", "'z'", "NULL"};
    static const char *const numbers[] = {
        "0", "1", "3", "7", "-1", "0.1", "2.5", "1000", "1e30", "9007199254740993", "NULL"};
    static const char *const flags[] = {"TRUE", "FALSE", "NULL"};
    SAY(g, "%s",
        of == TEXT     ? PICK(g->state, texts)
        : of == NUMBER ? PICK(g->state, numbers)
                       : PICK(g->state, flags));
}

static void say_constants(generator *g, sort of, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i) SAY(g, ", ");
        say_constant(g, of);
    }
}

static void say_list_test(generator *g, size_t which) {
    static const char *const lists[] = {"tags", "sizes", "meta.`a.b`.codes"};
    static const char *const of_one[] = {"array_has", "array_contains", "list_has"};
    static const char *const of_several[] = {"array_has_any", "arrays_overlap", "array_has_all",
                                             "list_has_all"};
    uint64_t choice = random_below(g->state, 10);
    bool several = choice > 4;
    if (choice < 2) {
        SAY(g, choice ? "%s IS NULL" : "array_length(%s) = 2", lists[which]);
        return;
    }
    SAY(g, "%s(%s, %s", several ? PICK(g->state, of_several) : PICK(g->state, of_one), lists[which],
        several ? "[" : "");
    say_constants(g, which ? NUMBER : TEXT, several ? random_below(g->state, 4) : 1);
    SAY(g, several ? "])" : ")");
}

/* The last few have no index, but look much like some that do. */
static const struct {
    const char *text;
    sort of;
} operands[] = {
    {"n", NUMBER},
    {"meta.tenant", TEXT},
    {"meta['a.b'].k", NUMBER},
    {"json_get_int(meta.`a.b`.j, 'v')", NUMBER},
    {"json_get_string(body, 'v')", TEXT},
    {"json_get_int(body, 'v')", NUMBER},
    {"json_get_float(body, 'v')", NUMBER},
    {"json_get_bool(body, 'v')", FLAG},
    {"json_extract(body, 'v')", TEXT},
    {"json_get_float(json_get(body, 'u \"1'), 'w')", NUMBER},
    {"json_extract(body, '$[\"u \\\"1\"].w')", TEXT},
    {"json_get_int(json_get(body, 'l'), 1)", NUMBER},
    {"json_extract(body, '$.l[1]')", TEXT},
    {"json_extract(body, '$.l.\"1\"')", TEXT},
    {"json_get_int(body, 'w')", NUMBER},
    {"json_get_int(json_get(body, 'v'), 'v')", NUMBER},
    {"json_array_length(body, 'v')", NUMBER},
};
enum { LISTS = 3, SUBJECTS = LISTS + COUNT_OF(operands) };

static void say_test(generator *g, size_t subject) {
    static const char *const operators[] = {"=", "!=", "<", "<=", ">", ">=", "IS DISTINCT FROM"};
    static const char *const patterns[] = {"a%", "\"a%", "%", "%b", "%a%", "a_", "7"};
    if (subject < LISTS) {
        say_list_test(g, subject);
        return;
    }
    const char *text = operands[subject - LISTS].text;
    sort of = operands[subject - LISTS].of;
    uint64_t choice = random_below(g->state, 8);
    if (choice == 0) {
        SAY(g, "%s IS NULL", text);
    } else if (choice == 1) {
        SAY(g, "%s IN (", text);
        say_constants(g, of, 1 + random_below(g->state, 4));
        SAY(g, ")");
    } else if (choice == 2) {
        SAY(g, "%s BETWEEN ", text);
        say_constant(g, of);
        SAY(g, " AND ");
        say_constant(g, of);
    } else if (choice < 5 && of != NUMBER) {
        SAY(g, of == TEXT ? "%s LIKE '%s'" : "%s", text, PICK(g->state, patterns));
    } else if (choice == 5) {
        say_constant(g, of);
        SAY(g, " %s %s", PICK(g->state, operators), text);
    } else {
        SAY(g, "%s %s ", text, PICK(g->state, operators));
        say_constant(g, of);
    }
}

/* Most tests are of the one subject, so that they combine. */
static void say_condition(generator *g, unsigned depth, size_t subject) {
    enum { TEST, NOT, IS, AND, OR } choice = depth ? random_below(g->state, 5) : TEST;
    SAY(g, choice == NOT ? "(NOT " : "(");
    if (choice == TEST)
        say_test(g, random_below(g->state, 4) ? subject : random_below(g->state, SUBJECTS));
    else
        say_condition(g, depth - 1, subject);
    static const char *const suffixes[] = {" IS TRUE", " IS NOT TRUE", " IS FALSE", " IS NULL"};
    if (choice == IS) SAY(g, "%s", PICK(g->state, suffixes));
    if (choice >= AND) {
        SAY(g, choice == AND ? " AND " : " OR ");
        say_condition(g, depth - 1, subject);
    }
    SAY(g, ")");
}

/* ---- Comparing ---- */

enum { MAX_ID = 1024 };

static upw_status find_ids(upw_table *t, const char *where, uint64_t *ids) {
    upw_query query = {sizeof query, .where = where, .select = (const char *[]){"id"},
                       .select_count = 1};
    upw_cursor *cursor;
    upw_batch *rows;
    TRY(upw_run(t, &query, &cursor, &test_err));
    upw_status rc = upw_cursor_collect(cursor, &rows, &test_err);
    upw_cursor_free(cursor);
    TRY(rc);
    json_t *found = json_rows_of_batch(rows);
    for (size_t i = 0; i < json_array_size(found); i++)
        bit_set(ids, (size_t)json_integer_value(json_object_get(json_array_get(found, i), "id")));
    json_decref(found);
    upw_batch_free(rows);
    return UPW_OK;
}

/* Checks narrow_count against each view's selection, and gives how many used an index. */
static size_t check_counts(upw_table *t, const char *where) {
    snapshot *s;
    expr *filter;
    scan *sc;
    size_t indexed = 0;
    OK(table_snapshot(t, &s, &test_err));
    OK(expr_compile_filter(&(expr_input){where, .schema = s->catalog->schema}, &filter, &test_err));
    OK(scan_new(s, filter, &sc, &test_err));
    for (uint32_t i = 0; i < s->views.count; i++) {
        selection sel;
        uint32_t most, rows = s->views.at[i].rows;
        OK(scan_view(sc, i, &sel, &test_err));
        OK(narrow_count(s, filter, &s->views.at[i], &most, &test_err));
        assert_in_range(most, sel.count, rows);
        if (sel.words) assert_int_equal(sel.count, bits_count(sel.words, 0, rows));
        indexed += sel.method == SCAN_SCALAR_INDEX;
        selection_free(&sel);
    }
    scan_free(sc);
    expr_free(filter);
    snapshot_unref(s);
    return indexed;
}

static void compare_filters(uint64_t *state, upw_table *t, upw_table *plain, size_t *indexed) {
    generator g = {state};
    for (uint64_t round = test_setting("UPWELL_ROUNDS", 240); round; round--) {
        size_t subject = round % SUBJECTS;
        uint64_t got[MAX_ID / 64] = {0}, wanted[MAX_ID / 64] = {0};
        g.text.size = 0;
        say_condition(&g, (unsigned)random_below(state, 4), subject);
        const char *where = (char *)g.text.data;
        upw_status rc = find_ids(plain, where, wanted);
        if (find_ids(t, where, got) != rc || memcmp(got, wanted, sizeof got) != 0)
            fail_msg("the indexes change the answer to %s", where);
        if (rc == UPW_OK) indexed[subject] += check_counts(t, where);
    }
    bytes_free(&g.text);
}

static void indexes_change_no_answer(void **state) {
    (void)state;
    uint64_t random = test_setting("UPWELL_SEED", 1);
    const char *path = test_directory();
    upw_table *t = new_table(path, COLUMNS), *plain = new_table(test_directory(), COLUMNS);
    size_t indexed[SUBJECTS] = {0};
    upw_status (*const steps[])(upw_table *, upw_error *) = {upw_checkpoint, upw_flush,
                                                             upw_checkpoint, upw_optimize};
    for (size_t step = 0; step < COUNT_OF(steps); step++) {
        upw_batch *rows = random_batch(&random, 130 * step, 200);
        OK(upw_upsert(t, rows, NULL, NULL, &test_err));
        OK(upw_upsert(plain, rows, NULL, NULL, &test_err));
        upw_batch_free(rows);
        OK(steps[step](t, &test_err));
        if (step == 0) index_everything(t);
        if (step == 2) { /* From here on they come from sidecars. */
            OK(upw_close(t, &test_err));
            OK(upw_open(path, &manual, &t, &test_err));
        }
        check_indexes(t);
        compare_filters(&random, t, plain, indexed);
    }
    for (size_t i = 0; i < SUBJECTS - 4; i++) assert_true(indexed[i] > 0);
    OK(upw_close(t, &test_err));
    OK(upw_close(plain, &test_err));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(indexes_change_no_answer)};
    return RUN_TESTS(tests, argc, argv);
}
